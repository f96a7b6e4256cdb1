{{- $name := include "gpu-conformance.name" . -}}
{{- if ((.Values.usage).rules).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}-usage
  namespace: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $ .Values.usage.rules.labels) }}
spec:
  groups:
    {{- toYaml (.Files.Get "files/usage-rules.yml" | fromYaml).groups | nindent 4 }}
{{- end }}
{{- if ((.Values.usage).dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-usage-dashboard
  namespace: {{ .Values.usage.dashboard.namespace | default $name | quote }}
  labels: {{ include "gpu-conformance.labels" (list $ .Values.usage.dashboard.labels) }}
data:
  aliquot-usage.json: {{ .Files.Get "files/usage-dashboard.json" | toJson }}
{{- end }}
