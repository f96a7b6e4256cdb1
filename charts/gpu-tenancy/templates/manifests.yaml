{{- range .Values.manifests }}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: {{ .name | quote }}
  {{- with .labels }}
  labels: {{ toJson . }}
  {{- end }}
  annotations: {{ merge (include "gpu-tenancy.keep" $ | fromYaml) (.annotations | default dict) | toJson }}
spec: {{ toJson .spec }}
{{- end }}
