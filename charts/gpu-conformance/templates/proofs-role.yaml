{{- $name := include "gpu-conformance.name" . -}}
{{- $home := include "gpu-conformance.home" . -}}
{{- /* The suite writes the record of proofs. The chart holds none of it, so an upgrade or uninstall loses none. */ -}}
{{- if and (ne .Release.Namespace $home) (not (lookup "v1" "Namespace" "" $home)) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $home }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
  annotations:
    helm.sh/resource-policy: keep
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $home }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  # The suite makes these by server-side apply, for which a name can limit `create`.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      {{- range until 16 }}
      - aliquot-proofs-{{ . }}
      {{- end }}
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $home }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
{{ include "gpu-conformance.binding" (list . "Role") }}
