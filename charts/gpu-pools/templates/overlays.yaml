{{- /*
An overlay's capacity is absolute, so there is one for each number of GPUs. It goes by the profile label, which
makes it true of every NodePool that it matches. Two overlays for the same nodes would be a conflict to Karpenter.
*/}}
{{- $written := dict }}
{{- $firstOfProfile := dict }}
{{- range $pool := .Values.pools }}
{{- with $pool.karpenter }}
{{- $label := .gpu_count_label }}
{{- if and (not $label) (gt (len .gpu_counts) 1) }}
{{- fail (printf "the pool %s has several gpu_counts, and needs a gpu_count_label to tell them apart" $pool.name) }}
{{- end }}
{{- $profile := include "gpu-pools.profile" $pool }}
{{- range $gpus := .gpu_counts }}
{{- $nodes := printf "%s/%d" $profile (int $gpus) }}
{{- if not (hasKey $written $nodes) }}
{{- $_ := set $written $nodes true }}
{{- $first := get $firstOfProfile $profile | default $pool }}
{{- $_ := set $firstOfProfile $profile $first }}
{{- if and (ne $first.name $pool.name) (not (and $label $first.karpenter.gpu_count_label)) }}
{{- fail (printf "the pools %s and %s have the same profile and different gpu_counts, so each needs a gpu_count_label" $first.name $pool.name) }}
{{- end }}
---
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata:
  name: {{ printf "%s-%s-%d-gpu" $.Release.Name $pool.name (int $gpus) | quote }}
  labels: {{ include "gpu-pools.labels" (list $) }}
spec:
  requirements:
    - {key: nvidia.com/device-plugin.config, operator: In, values: [{{ quote $profile }}]}
    {{- with $label }}
    - {key: {{ quote . }}, operator: In, values: [{{ int $gpus | quote }}]}
    {{- end }}
  capacity:
    nvidia.com/gpu: {{ mul $gpus $pool.replicas | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
