{{- range .Values.manifests }}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: {{ .name | quote }}
  labels: {{ include "gpu-tenancy.labels" (list $ .labels) }}
  annotations: {{ merge (include "gpu-tenancy.keep" $ | fromYaml) (.annotations | default dict) | toJson }}
spec: {{ toJson .spec }}
{{- end }}
