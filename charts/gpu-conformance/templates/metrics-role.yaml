{{- $usual := get (dict "NvFractions" "gpu-fractioning" "HamiCore" "kai-resource-isolator") .Values.sharingMode -}}
{{- if $usual -}}
{{- $name := include "gpu-conformance.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Values.enforcerNamespace | default $usual | quote }}
rules:
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Values.enforcerNamespace | default $usual | quote }}
{{ include "gpu-conformance.binding" (list . "Role") }}
{{- end }}
