{{/* The standard labels as JSON. Takes the root, and then any labels of the object's own, which win. */}}
{{/* Source: kubernetes/website@8be25924 content/en/docs/concepts/overview/working-with-objects/common-labels.md */}}
{{/* Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/templates/_helpers.tpl */}}
{{- define "gpu-pools.labels" -}}
{{- $root := first . -}}
{{- $labels := dict
  "app.kubernetes.io/name" $root.Chart.Name
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/part-of" "aliquot"
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_")
-}}
{{- range rest . -}}
{{- range $key, $value := . -}}
{{- $_ := set $labels $key $value -}}
{{- end -}}
{{- end -}}
{{- toJson $labels -}}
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
