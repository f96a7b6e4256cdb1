---
# The make targets of .ci/run, one job each.
name: CI

"on":
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  make:
    name: make ${{ matrix.target }} on Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [lint, docs, test, test-slow]
        python: ["3.11"]
        include:
          - {target: test, python: "3.13"}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # tests/release runs the commit of the last release
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Keep the lab's programs between runs
        uses: actions/cache@v4
        with:
          path: ~/.cache/aliquot
          key: lab-${{ matrix.target }}-${{ hashFiles('src/aliquot_lab/binaries.py') }}
      - name: Get the programs that some tests need
        if: startsWith(matrix.target, 'test')
        run: .ci/tools
      - run: make ${{ matrix.target }}
