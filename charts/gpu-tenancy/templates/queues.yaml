{{- range $queue := .Values.queues }}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: {{ $queue.name | quote }}
  labels: {{ include "gpu-tenancy.labels" (list $) }}
  annotations:
    {{- include "gpu-tenancy.keep" $ | nindent 4 }}
spec:
  {{- with $queue.parent }}
  parentQueue: {{ . | quote }}
  {{- end }}
  {{- if hasKey $queue "priority" }}
  priority: {{ $queue.priority | int64 }}
  {{- end }}
  {{- with $queue.preempt_min_runtime }}
  preemptMinRuntime: {{ . | quote }}
  {{- end }}
  {{- with $queue.reclaim_min_runtime }}
  reclaimMinRuntime: {{ . | quote }}
  {{- end }}
  resources:
    {{- range $resource, $quota := dict "gpu" 0 "cpu" "unlimited" "memory" "unlimited" }}
    {{- $share := get $queue $resource | default dict }}
    {{ $resource }}:
      quota: {{ include "gpu-tenancy.amount" (list $resource (dig "quota" $quota $share)) }}
      limit: {{ include "gpu-tenancy.amount" (list $resource (dig "limit" "unlimited" $share)) }}
      overQuotaWeight: {{ dig "weight" 1 $share | toJson }}
    {{- end }}
{{- end }}
