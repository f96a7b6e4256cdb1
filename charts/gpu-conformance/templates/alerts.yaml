{{- if .Values.alerts.enabled -}}
{{- $name := include "gpu-conformance.name" . -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ $name }}
  labels: {{ toJson .Values.alerts.labels }}
spec:
  {{- .Files.Get "files/alerts.yml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
