{{- $usual := get (dict "NvFractions" "gpu-fractioning" "HamiCore" "kai-resource-isolator") .Values.sharingMode -}}
{{- if or $usual .Values.gpuOperatorNamespace -}}
{{- $name := include "gpu-conformance.name" . -}}
{{- $namespaces := ternary (list (.Values.enforcerNamespace | default $usual)) (list) (not (empty $usual)) -}}
{{- with .Values.gpuOperatorNamespace -}}
{{- $namespaces = append $namespaces . -}}
{{- else -}}
{{- /* A Role in a namespace that does not exist would fail the install. */ -}}
{{- /* Source: NVIDIA/gpu-operator@v26.7.0 bundle/manifests/gpu-operator-certified.clusterserviceversion.yaml */ -}}
{{- range list "gpu-operator" "nvidia-gpu-operator" -}}
{{- if lookup "v1" "Namespace" "" . -}}
{{- $namespaces = append $namespaces . -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- range uniq $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
{{ include "gpu-conformance.binding" (list $ "Role") }}
{{- end }}
{{- end }}
