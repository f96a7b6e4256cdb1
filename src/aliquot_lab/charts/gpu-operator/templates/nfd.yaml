{{- if .Values.nfd.enabled }}
{{- $nfd := get .Values "node-feature-discovery" }}
{{- $image := printf "%s:%s" $nfd.image.repository $nfd.image.tag }}
{{- $name := printf "%s-node-feature-discovery" .Release.Name }}
{{- range $role := compact (list "master" "worker" (ternary "gc" "" $nfd.gc.enable)) }}
{{- $labels := dict "app.kubernetes.io/name" "node-feature-discovery" "app.kubernetes.io/instance" $.Release.Name "role" $role }}
---
apiVersion: apps/v1
kind: {{ ternary "DaemonSet" "Deployment" (eq $role "worker") }}
metadata:
  name: {{ $name }}-{{ $role }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ toJson $labels }}
spec:
  selector: {matchLabels: {{ toJson $labels }}}
  template:
    metadata: {labels: {{ toJson $labels }}}
    spec:
      {{- include "lab.placement" (merge (pick $nfd "priorityClassName") (get $nfd $role)) | nindent 6 }}
      {{- with $nfd.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - {name: {{ $role }}, image: {{ quote $image }}, command: [nfd-{{ $role }}]}
      {{- if eq $role "worker" }}
      volumes: [{name: host-sys, hostPath: {path: /sys}}]
      {{- end }}
{{- end }}
{{- if $nfd.postDeleteCleanup }}
{{- include "lab.hook" (dict "root" . "name" (printf "%s-prune" $name) "phases" "post-delete" "image" $image
      "command" (list "nfd-master" "-prune") "placement" $nfd.master "secrets" $nfd.imagePullSecrets) }}
{{- end }}
{{- end }}
