{{- $name := include "gpu-conformance.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, list, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [create, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, patch]
  - apiGroups: [scheduling.run.ai]
    resources: [podgroups]
    verbs: [get, list, watch]
  # For a failure's bundle.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  {{- if .Values.nightly.enabled }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-report]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
{{ include "gpu-conformance.binding" (list . "Role") }}
