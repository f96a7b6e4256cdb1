{{- if .Values.nightly.enabled -}}
{{- $name := include "gpu-conformance.name" . -}}
{{- $nightly := .Values.nightly -}}
{{- $gateway := $nightly.pushgateway -}}
{{- range $feature := list "exec" "reclaim" -}}
{{- if and (has $feature $nightly.optIn) (not (get $.Values.optIn $feature)) -}}
{{- fail (printf "nightly.optIn has %s, which needs its rights. Set optIn.%s too." $feature $feature) -}}
{{- end -}}
{{- end -}}
{{- if and $gateway.url $gateway.secret -}}
{{- fail "nightly.pushgateway takes a url or a secret, not both." -}}
{{- end -}}
{{- if and $gateway.url (not (regexMatch "^https?://[^@]+$" $gateway.url)) -}}
{{- fail "nightly.pushgateway.url must be like http://pushgateway.monitoring:9091. One with a login goes in nightly.pushgateway.secret." -}}
{{- end -}}
{{- $quarantine := $nightly.quarantine | default dict -}}
{{- if $quarantine.enabled -}}
{{- include "gpu-conformance.needs-admission" (list "nightly.quarantine.enabled" "nightly" $nightly.variables) -}}
{{- if eq $nightly.profile "read-only" -}}
{{- fail "nightly.quarantine.enabled needs the smoke or the full profile: the read-only one writes nothing." -}}
{{- end -}}
{{- end -}}
# A Secret, since Helm values among the variables may hold one.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-inventory
  namespace: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
data:
  {{- include "gpu-conformance.inventory" (list . "nightly" $nightly) | nindent 2 }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  namespace: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
spec:
  schedule: {{ quote $nightly.schedule }}
  timeZone: {{ quote $nightly.timeZone }}
  suspend: {{ $nightly.suspend }}
  concurrencyPolicy: Forbid
  # A night that was missed is not made up for in working hours.
  startingDeadlineSeconds: 3600
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # A verdict is not retried until it turns green.
      backoffLimit: 0
      activeDeadlineSeconds: {{ add $nightly.timeoutSeconds 900 }}
      template:
        metadata:
          labels:
            app.kubernetes.io/name: {{ $name }}
          annotations: {{ toJson $nightly.podAnnotations }}
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          # Time to remove the probes and keep the report.
          terminationGracePeriodSeconds: 300
          {{- include "gpu-conformance.pod" (list $nightly (printf "%s-inventory" $name)) | nindent 10 }}
          containers:
            - name: suite
              image: {{ required "nightly.image is required: build one from the Containerfile." $nightly.image | quote }}
              args:
                - nightly
                - {{ required "nightly.cluster is required: the cluster's name in the inventory." $nightly.cluster | printf "--cluster=%s" | replace "$" "$$" | quote }}
                - --variables=/inventory/variables.json
                - --report-dir=report
                - --profile={{ $nightly.profile }}
                - --timeout={{ int64 $nightly.timeoutSeconds }}
                {{- range $nightly.checks }}
                - {{ printf "--check=%s" . | quote }}
                {{- end }}
                {{- range $pattern, $reason := $nightly.skip }}
                - {{ printf "--skip=%s=%s" $pattern $reason | replace "$" "$$" | quote }}
                {{- end }}
                {{- range $nightly.optIn }}
                - --opt-in={{ . }}
                {{- end }}
                {{- range $deadline, $seconds := $nightly.waits }}
                - {{ printf "--wait=%s=%d" $deadline (int64 $seconds) | quote }}
                {{- end }}
                {{- if $nightly.noUsage }}
                - --no-usage
                {{- end }}
                {{- if $quarantine.enabled }}
                - --quarantine={{ $quarantine.maxPercent | required "nightly.quarantine.maxPercent is required." | int64 }}
                {{- end }}
              env:
                - {name: HOME, value: /tmp}
                {{- if $gateway.url }}
                - {name: ALIQUOT_PUSHGATEWAY, value: {{ quote $gateway.url }}}
                {{- else if $gateway.secret }}
                - name: ALIQUOT_PUSHGATEWAY
                  valueFrom:
                    secretKeyRef: {name: {{ quote $gateway.secret }}, key: url}
                {{- end }}
              {{- include "gpu-conformance.container" $nightly | nindent 14 }}
{{- end }}
