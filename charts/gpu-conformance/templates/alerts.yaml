{{- if .Values.alerts.enabled -}}
{{- $name := include "gpu-conformance.name" . -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $ .Values.alerts.labels) }}
spec:
  {{- $groups := (.Files.Get "files/alerts.yml" | fromYaml).groups }}
  {{- if (.Values.admission).enabled }}
  {{- $groups = concat $groups (.Files.Get "files/admission-alerts.yml" | fromYaml).groups }}
  {{- end }}
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
