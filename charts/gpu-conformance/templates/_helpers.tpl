{{/* The suite looks for its namespace and its queues under this name, so it is not a value. */}}
{{- define "gpu-conformance.name" -}}
aliquot-conformance
{{- end -}}

{{/* The body of a binding to the role of that name. Takes (root, kind of role). */}}
{{- define "gpu-conformance.binding" -}}
{{- $name := include "gpu-conformance.name" . -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ $name }}
subjects:
  {{- prepend (index . 0).Values.subjects (dict "kind" "ServiceAccount" "name" $name "namespace" $name) | toYaml | nindent 2 }}
{{- end -}}
