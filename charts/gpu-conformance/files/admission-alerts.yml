# Prometheus rules for the metrics of `aliquot nodes admit --watch`.
groups:
  - name: aliquot-admission
    rules:
      # The range keeps this alert and the next firing while the admitter restarts.
      - alert: GpuNodeFailedAdmission
        expr: |
          group by (cluster, pool, node) (
            last_over_time(aliquot_admission_closed_since_timestamp_seconds{reason="ProofFailed"}[5m])
          )
        labels:
          severity: warning
        annotations:
          summary: "Node {{ $labels.node }} of {{ $labels.cluster }} has failed admission, and takes no tenants"
          description: "Its condition GpuSharingProved has the cause and the fix. Mend it or delete it: an autoscaler may keep counting on it for pending pods."
      # A new node may take several minutes to build its driver.
      - alert: GpuNodeAdmissionSlow
        expr: |
          max by (cluster, pool, node) (max_over_time(
            (time() - aliquot_admission_closed_since_timestamp_seconds{reason!~"ProofFailed|Quarantined"})[5m:1m]
          )) > 30 * 60
          unless on (cluster, node) aliquot_admission_closed_since_timestamp_seconds{reason=~"ProofFailed|Quarantined"}
        labels:
          severity: warning
        annotations:
          summary: "Node {{ $labels.node }} of {{ $labels.cluster }} has waited {{ $value | humanizeDuration }} for admission"
          description: "Its condition GpuSharingProved says what it waits for, or why it could not be tried."
      # The long range remembers a cluster whose admitter has gone, in a Prometheus that also has other clusters'.
      - alert: GpuAdmitterDown
        expr: |
          group by (cluster) (last_over_time(aliquot_admission_leader[1d]))
          unless on (cluster) (
            time() - aliquot_admission_last_pass_timestamp_seconds < 5 * 60 and aliquot_admission_leader == 1
          )
          or absent_over_time(aliquot_admission_leader[1d])
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "No admitter is at work{{ with $labels.cluster }} on {{ . }}{{ end }}, so new GPU nodes stay closed"
          description: "Check `kubectl logs -n aliquot-system deployment/aliquot-admitter`, and that Prometheus scrapes it."
      # The delay allows for the time between a run of site.yml and the upgrade of this chart.
      - alert: GpuAdmitterOutdated
        expr: group by (cluster, variable) (last_over_time(aliquot_admission_outdated_variable[5m]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The admitter of {{ $labels.cluster }} has another {{ $labels.variable }} than the cluster, so new GPU nodes may stay closed"
          description: "Its log has what it saw. Copy the variable from the inventory into the chart's admission.variables, and upgrade the release."
