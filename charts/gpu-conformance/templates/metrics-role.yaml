{{- if eq .Values.sharingMode "NvFractions" -}}
{{- $name := include "gpu-conformance.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Values.fractioningNamespace | quote }}
rules:
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Values.fractioningNamespace | quote }}
{{ include "gpu-conformance.binding" (list . "Role") }}
{{- end }}
