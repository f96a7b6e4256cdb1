---
# Copy this to .github/workflows/ in the repository that holds your inventory, and set:
#   variable ALIQUOT_REQUIREMENT  what pip installs, such as "aliquot @ git+https://git.example.com/aliquot@<commit>"
#   secret   KUBECONFIG           a kubeconfig with a context for each cluster
#   secret   PUSHGATEWAY_URL      optional
name: GPU conformance

"on":
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      limit:
        description: An Ansible host pattern
        default: gpu_clusters

permissions:
  contents: read

concurrency:
  group: gpu-conformance

env:
  INVENTORY: inventory/hosts.yml

jobs:
  conform:
    # The runner must reach every cluster's API server.
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install aliquot
        env:
          REQUIREMENT: ${{ vars.ALIQUOT_REQUIREMENT }}
        run: pip install "${REQUIREMENT:?Set the repository variable ALIQUOT_REQUIREMENT}"

      - name: Recall earlier nights
        uses: actions/cache/restore@v4
        with:
          path: reports/history.json
          key: aliquot-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: aliquot-history-

      - name: Test the fleet
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG }}
          ALIQUOT_PUSHGATEWAY: ${{ secrets.PUSHGATEWAY_URL }}
          LIMIT: ${{ inputs.limit || 'gpu_clusters' }}
        # With exec, a cancelled job's signal reaches aliquot, which then removes its pods.
        run: |
          (umask 077 && printf '%s\n' "$KUBECONFIG_TEXT" >"$KUBECONFIG")
          unset KUBECONFIG_TEXT
          exec aliquot conform --inventory="$INVENTORY" --limit="$LIMIT" --report-dir=reports

      - name: Remove the kubeconfig
        if: always()
        run: rm -f "$RUNNER_TEMP/kubeconfig"
      - name: Show the summary
        if: always() && hashFiles('reports/summary.md') != ''
        run: cat reports/summary.md >>"$GITHUB_STEP_SUMMARY"
      - name: Remember this night
        if: always() && hashFiles('reports/summary.md') != ''
        uses: actions/cache/save@v4
        with:
          path: reports/history.json
          key: aliquot-history-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Keep the report
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gpu-conformance-${{ github.run_attempt }}
          path: reports
          retention-days: 30
