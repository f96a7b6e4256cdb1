{{/* The standard labels as JSON. Takes the root, and then any labels of the object's own, which win. */}}
{{/* Source: kubernetes/website@8be25924 content/en/docs/concepts/overview/working-with-objects/common-labels.md */}}
{{/* Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/templates/_helpers.tpl */}}
{{- define "gpu-tenancy.labels" -}}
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

{{/* A queue holds tenants' workloads, so neither Helm nor Argo CD may delete it. */}}
{{/* Source: argoproj/argo-cd@37ee0097 docs/user-guide/sync-options.md */}}
{{/* Source: helm/helm@v4.2.0 pkg/kube/resource_policy.go */}}
{{- define "gpu-tenancy.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end -}}

{{/* An amount in KAI's units: GPUs, millicores or megabytes, and -1 for unlimited. Takes (resource, amount). */}}
{{- define "gpu-tenancy.amount" -}}
{{- $amount := index . 1 -}}
{{- if eq (toString $amount) "unlimited" -}}
-1
{{- else -}}
{{- $unit := "" -}}
{{- if kindIs "string" $amount -}}
{{- $unit = regexFind "[A-Za-z]*$" $amount -}}
{{- $amount = trimSuffix $unit $amount -}}
{{- end -}}
{{- $sizes := dict "" 1 "m" 0.001 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 "Pi" 1125899906842624 -}}
{{- $scale := get (dict "gpu" 1 "cpu" 1000 "memory" 0.000001) (index . 0) -}}
{{- mulf $amount (get $sizes $unit) $scale | toJson -}}
{{- end -}}
{{- end -}}
