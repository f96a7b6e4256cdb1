{{/* An image in the Config's form. Takes the root and the image's section of the values. */}}
{{- define "kai.image" -}}
{{- $global := (first .).Values.global -}}
{{- $tag := (last .).tag | default $global.tag | default (first .).Chart.AppVersion -}}
{{- $fips := or $global.fips (has $global.fipsMode (list "on" "only")) -}}
{{- toJson (dict "repository" $global.registry "name" (last .).name "tag" (print $tag (ternary "-fips" "" $fips))) -}}
{{- end }}

{{/* The same image as a reference. */}}
{{- define "kai.reference" -}}
{{- with include "kai.image" . | fromJson }}{{ .repository }}/{{ .name }}:{{ .tag }}{{ end -}}
{{- end }}

{{/* Takes the root and a service's section of the values. */}}
{{- define "kai.service" -}}
{{- $image := include "kai.image" (list (first .) (last .).image) | fromJson -}}
{{- include "lab.compact" (set (pick (last .) "enabled" "affinity" "resources") "image" $image) -}}
{{- end }}

{{/* The mode for the Config: empty before v0.18, and when only the older boolean is given. */}}
{{- define "kai.mode" -}}
{{- if semverCompare ">=0.18.0" .Chart.AppVersion -}}
  {{- with .Values.global -}}
    {{- if and .nvFractions.set (not (has .gpuSharingMode (list "" "NvFractions"))) -}}
      {{- fail "global.nvFractions.set=true requires global.gpuSharingMode to be empty or NvFractions" -}}
    {{- else if .nvFractions.set -}}
      {{- fail "the lab does not run the bundled gpu-fractioning subchart: install that as its own release" -}}
    {{- else if .gpuSharingMode -}}
      {{- .gpuSharingMode -}}
    {{- else if not (kindIs "bool" .gpuSharing) -}}
      NonMemoryEnforced
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "kai.config" -}}
{{- $global := .Values.global -}}
{{- $mode := include "kai.mode" . -}}
{{- $secrets := list -}}
{{- range $global.imagePullSecrets }}{{ $secrets = append $secrets .name }}{{ end -}}
apiVersion: kai.scheduler/v1
kind: Config
metadata:
  name: kai-config
spec:
  namespace: {{ .Release.Namespace }}
  global: {{ include "lab.compact" (merge
      (dict "gpuSharingMode" $mode "additionalImagePullSecrets" $secrets
        "replicaCount" (.Values.operator.replicaCount | default 1) "queueLabelKey" .Values.podgrouper.queueLabelKey)
      (pick $global "nodeSelector" "tolerations" "affinity" "priorityClassName" "namespaceLabelSelector"
        "podLabelSelector" "nodePoolLabelKey" "securityContext")) }}
  {{- range list "scheduler" "podGrouper" "podGroupController" "queueController" }}
  {{ . }}:
    service: {{ include "kai.service" (list $ (get $.Values (lower .))) }}
  {{- end }}
  admission:
    service: {{ include "kai.service" (list . .Values.admission) }}
    blockNvidiaVisibleDevices: {{ $global.blockNvidiaVisibleDevices | default false }}
    {{- if not $mode }}
    gpuSharing: {{ $global.gpuSharing | default false }}
    {{- end }}
    {{- range $key, $class := pick .Values.admission "gpuFractionRuntimeClassName" "gpuPodRuntimeClassName" }}
    {{ $key }}: {{ quote $class }}
    {{- end }}
  binder:
    service: {{ include "kai.service" (list . .Values.binder) }}
    {{- range $key, $value := include "lab.compact" (pick .Values.binder "cdiEnabled" "plugins") | fromJson }}
    {{ $key }}: {{ toJson $value }}
    {{- end }}
    resourceReservation: {{ include "lab.compact" (dict
        "namespace" $global.resourceReservation.namespace
        "serviceAccountName" $global.resourceReservation.serviceAccount
        "appLabel" $global.resourceReservation.appLabel
        "runtimeClassName" .Values.binder.runtimeClassName
        "image" (include "kai.image" (list . .Values.binder.resourceReservationImage) | fromJson)) }}
  nodeScaleAdjuster:
    service: {{ include "kai.service" (list . (set (deepCopy .Values.nodescaleadjuster) "enabled" $global.clusterAutoscaling)) }}
    args:
      nodeScaleNamespace: {{ .Values.nodescaleadjuster.scalingPodNamespace }}
      scalingPodImage: {{ include "kai.image" (list . .Values.nodescaleadjuster.scalingPodImage) }}
{{- end }}
