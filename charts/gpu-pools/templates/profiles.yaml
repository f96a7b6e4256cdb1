{{- include "gpu-pools.check" . }}
{{- $profiles := dict }}
{{- range .Values.pools }}
{{- if and .replicas (not .profile) }}
{{- $slicing := dict "resources" (list (dict "name" "nvidia.com/gpu" "replicas" (int .replicas))) }}
{{- $_ := set $profiles (include "gpu-pools.profile" .) (toJson (dict "version" "v1" "sharing" (dict "timeSlicing" $slicing))) }}
{{- end }}
{{- end }}
{{- if and .Values.profiles.create $profiles }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-pools-time-slicing
  namespace: {{ .Values.profiles.namespace | quote }}
  labels: {{ include "gpu-pools.labels" (list $) }}
  annotations:
    # While a ClusterPolicy names it, no device plugin can start without it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
data: {{ toJson $profiles }}
{{- end }}
