{{- define "gpu-pools.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The profile that a time-sliced pool's nodes select. Takes the pool. */}}
{{- define "gpu-pools.profile" -}}
{{- .profile | default (printf "aliquot-time-sliced-%d" (int .replicas)) -}}
{{- end -}}

{{/* Faults between pools, which a schema cannot see. */}}
{{- define "gpu-pools.check" -}}
{{- $names := dict -}}
{{- $selectors := dict -}}
{{- range .Values.pools -}}
{{- $selector := toJson (.selector | default dict) -}}
{{- if hasKey $names .name -}}
{{- fail (printf "there is already a pool named %s" .name) -}}
{{- else if hasKey $selectors $selector -}}
{{- fail (printf "the pool %s has the same selector as %s" .name (get $selectors $selector)) -}}
{{- end -}}
{{- $_ := set $names .name true -}}
{{- $_ := set $selectors $selector .name -}}
{{- end -}}
{{- end -}}
