# Prometheus rules for the metrics of `aliquot conform` and of the CronJob.
groups:
  - name: aliquot-conformance
    rules:
      # A night on which the failed check could not be tried does not resolve it.
      # An older runner exports no severity, and then every failure counts as critical.
      - alert: GpuSharingViolated
        expr: |
          count by (cluster) (
            max by (cluster, check) (aliquot_conformance_check_failing)
            unless on (cluster, check) aliquot_conformance_check_severity{severity!="critical"}
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: "A tenant on {{ $labels.cluster }} is, or may be, uncapped or exposed to another"
          description: "Critical checks that failed when last tried: {{ $value }}. The report has the evidence and the next step."
      - alert: GpuSharingDegraded
        expr: count by (cluster) (max by (cluster, check) (aliquot_conformance_check_severity{severity="warning"})) > 0
        labels:
          severity: warning
        annotations:
          summary: "GPU sharing on {{ $labels.cluster }} differs from its inventory, or work may not be scheduled"
          description: "Checks of severity warning that failed when last tried: {{ $value }}. The report has the evidence and the next step."
      - alert: GpuSharingUntested
        expr: max by (cluster) (aliquot_conformance_incomplete_nights) >= 3
        labels:
          severity: warning
        annotations:
          summary: "GPU sharing on {{ $labels.cluster }} has gone untested for {{ $value }} nights running"
          description: "Each run was incomplete. The report says what stood in its way."
      # Three nights, and six hours for the third run to end.
      - alert: GpuSharingNotRun
        expr: time() - max by (cluster) (aliquot_conformance_last_run_timestamp_seconds) > 78 * 3600
        labels:
          severity: warning
        annotations:
          summary: "No conformance run has reported on {{ $labels.cluster }} for three nights"
          description: "Check the CronJob or the workflow, and that it can push its metrics."
      # A Pushgateway without persistence forgets at a restart, and then the rules above see nothing.
      - alert: GpuSharingMetricsMissing
        expr: absent(aliquot_conformance_last_run_timestamp_seconds)
        for: 30h
        labels:
          severity: warning
        annotations:
          summary: "Prometheus has no conformance metrics"
          description: "Check that a run pushes them, and that Prometheus scrapes the Pushgateway."
