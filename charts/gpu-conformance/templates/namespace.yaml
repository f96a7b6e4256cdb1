{{- $name := include "gpu-conformance.name" . -}}
{{- if eq .Release.Namespace $name -}}
{{- fail (printf "This chart creates the namespace %s, so install its release in another, such as aliquot-system." $name) -}}
{{- end -}}
{{- /* The HAMi isolator adds hostPath volumes to every fraction pod. */ -}}
{{- $level := ternary "privileged" "restricted" (eq .Values.sharingMode "HamiCore") -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $ .Values.namespaceLabels (dict "pod-security.kubernetes.io/enforce" $level)) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
