{{/* Templates that every stand-in chart gets. */}}

{{- define "lab.labels" -}}
{{- toJson (dict
      "app.kubernetes.io/name" .Chart.Name
      "app.kubernetes.io/instance" .Release.Name
      "app.kubernetes.io/version" .Chart.AppVersion
      "app.kubernetes.io/managed-by" .Release.Service
      "helm.sh/chart" (printf "%s-%s" .Chart.Name .Chart.Version)) -}}
{{- end }}

{{/* A mapping without its empty entries. False and 0 are values, and stay. */}}
{{- define "lab.compact" -}}
{{- $kept := dict -}}
{{- range $key, $value := . -}}
  {{- if or $value (has (kindOf $value) (list "bool" "int" "int64" "float64")) -}}
    {{- $_ := set $kept $key $value -}}
  {{- end -}}
{{- end -}}
{{- toJson $kept -}}
{{- end }}

{{/* The scheduling fields of a pod spec, from a section of the values. Indent it with nindent. */}}
{{- define "lab.placement" -}}
{{- range $key, $value := pick . "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* A hook Job. Takes root, name, phases, image, command and placement; weight, secrets and configMap are optional. */}}
{{- define "lab.hook" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
  annotations:
    helm.sh/hook: {{ .phases }}
    helm.sh/hook-weight: {{ .weight | default 1 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      {{- include "lab.placement" .placement | nindent 6 }}
      {{- with .secrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: {{ .name }}
          image: {{ quote .image }}
          command: {{ toJson .command }}
      {{- with .configMap }}
          volumeMounts: [{name: manifest, mountPath: /manifest}]
      volumes: [{name: manifest, configMap: {name: {{ . }}}}]
      {{- end }}
{{- end }}

{{/* Takes root and name. */}}
{{- define "lab.account" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .name }}, namespace: {{ .root.Release.Namespace }}}
{{- end }}
