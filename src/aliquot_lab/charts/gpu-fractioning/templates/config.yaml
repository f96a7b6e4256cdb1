{{- /* A hook, as upstream's is: every upgrade deletes and recreates it, and an uninstall leaves it behind. */}}
apiVersion: gpu-fractioning.kai.scheduler/v1alpha1
kind: GpuFractioningConfig
metadata:
  name: default
  labels: {{ include "lab.labels" . }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
spec:
  nodeSelector: {nvidia.com/gpu.present: "true"}
  runtimeClassName: {{ .Values.runtimeClassName | default "" | quote }}
  tolerations: {{ .Values.daemonTolerations | default list | toJson }}
  fractioningAgent: {{ include "lab.compact" (pick .Values.fractioningAgent "logLevel" "criSocketPath") }}
  metricsAgent: {{ include "lab.compact" (pick .Values.metricsAgent "enabled" "logLevel" "metricNames" "volumes" "volumeMounts") }}
  {{- if and .Values.mpsd.resources (semverCompare ">=0.1.9" .Chart.AppVersion) }}
  mpsDaemon: {resources: {{ toJson .Values.mpsd.resources }}}
  {{- end }}
