{{/* The standard labels as JSON. Takes the root, and then any labels of the object's own, which win. */}}
{{/* Source: kubernetes/website@8be25924 content/en/docs/concepts/overview/working-with-objects/common-labels.md */}}
{{/* Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/templates/_helpers.tpl */}}
{{- define "gpu-conformance.labels" -}}
{{- $root := first . -}}
{{- $labels := dict
  "app.kubernetes.io/name" $root.Chart.Name
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/part-of" "aliquot"
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_")
-}}
{{- range rest . -}}
{{- range $key, $value := . -}}
{{- $_ := set $labels $key $value -}}
{{- end -}}
{{- end -}}
{{- toJson $labels -}}
{{- end -}}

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

{{/* The admitter's Deployment, ServiceAccount and roles have this name. */}}
{{- define "gpu-conformance.admitter" -}}
aliquot-admitter
{{- end -}}

{{/* The namespace of the record of proofs and of the admitter. */}}
{{- define "gpu-conformance.home" -}}
aliquot-system
{{- end -}}

{{/* The values under `admission` as JSON, with nightly's for those that the two share and it leaves empty. */}}
{{- define "gpu-conformance.admission" -}}
{{- $admission := deepCopy .Values.admission -}}
{{- range $key := list "cluster" "image" "imagePullSecrets" "variables" "files" -}}
{{- $_ := set $admission $key (get $admission $key | default (get $.Values.nightly $key)) -}}
{{- end -}}
{{- toJson $admission -}}
{{- end -}}

{{/* The key of the admission taint. Takes the aliquot_* variables. */}}
{{- define "gpu-conformance.taint" -}}
{{- (. | default dict).aliquot_node_admission_taint | default "aliquot.dev/unproved" -}}
{{- end -}}

{{/* Fails unless the variables turn admission on. Takes (the value that needs it, their section, the variables). */}}
{{- define "gpu-conformance.needs-admission" -}}
{{- if not (has ((index . 2 | default dict).aliquot_node_admission | toString | lower) (list "true" "yes")) -}}
{{- fail (printf "%s needs aliquot_node_admission: true in %s.variables, and in the inventory, so that the stack and the probes tolerate the taint." (index . 0) (index . 1)) -}}
{{- end -}}
{{- end -}}

{{/* The data of the Secret from which a pod reads its inventory. Takes (root, "nightly" or "admission", its values). */}}
{{- define "gpu-conformance.inventory" -}}
{{- $mode := (index . 0).Values.sharingMode -}}
{{- $section := index . 1 -}}
{{- $files := (index . 2).files | default dict -}}
{{- $variables := deepCopy ((index . 2).variables | default dict) -}}
{{- $_ := required (printf "%s.variables needs aliquot_pins, as the inventory has it." $section) $variables.aliquot_pins -}}
{{- if ne (lower ($variables.aliquot_sharing_mode | default $mode)) (lower $mode) -}}
{{- fail (printf "sharingMode is %s, but %s.variables says %s. Make them agree." $mode $section $variables.aliquot_sharing_mode) -}}
{{- end -}}
{{- if hasKey $files "variables.json" -}}
{{- fail (printf "%s.files cannot have a variables.json: the chart writes that file." $section) -}}
{{- end -}}
variables.json: {{ set $variables "aliquot_sharing_mode" $mode | toJson | b64enc | quote }}
{{- range $file, $content := $files }}
{{ quote $file }}: {{ b64enc $content | quote }}
{{- end }}
{{- end -}}

{{/* The fields that the runner's pods have in common. Takes (their values, the name of their Secret). */}}
{{- define "gpu-conformance.pod" -}}
{{- $values := index . 0 -}}
enableServiceLinks: false
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
{{- with $values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  {{- with $values.runAsUser }}
  runAsUser: {{ int64 . }}
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
volumes:
  - name: inventory
    secret: {secretName: {{ index . 1 }}}
  - name: tmp
    emptyDir: {}
{{- end -}}

{{/* The fields that their containers have in common. Takes their values. */}}
{{- define "gpu-conformance.container" -}}
workingDir: /tmp
resources: {{ toJson .resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: inventory, mountPath: /inventory, readOnly: true}
  - {name: tmp, mountPath: /tmp}
{{- end -}}

{{/* A binding to the role of the same name. Takes (root, name, namespace or "" for a ClusterRole, subjects). */}}
{{- define "gpu-conformance.bind" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty (index . 2)) -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ index . 1 }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{ include "gpu-conformance.labels" (list (first .)) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ index . 1 }}
subjects: {{ toJson (index . 3) }}
{{- end -}}
