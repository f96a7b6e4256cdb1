{{- $daemons := list (list "libsync" "kai-libsync" .Values.librarySync) }}
{{- if .Values.monitor.enabled }}
{{- $daemons = append $daemons (list "monitor" "kai-vgpu-monitor" .Values.monitor) }}
{{- end }}
{{- range $daemons }}
{{- $labels := dict "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" (index . 1) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kai-resource-isolator-{{ first . }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ merge (include "lab.labels" $ | fromJson) $labels | toJson }}
spec:
  selector: {matchLabels: {{ toJson $labels }}}
  template:
    metadata: {labels: {{ toJson $labels }}}
    spec:
      {{- include "lab.placement" (last .) | nindent 6 }}
      {{- with include "isolator.secrets" $ | fromJsonArray }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with (last .).runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: {{ first . }}
          image: {{ include "isolator.image" (list $ $.Values.image) | quote }}
          command: [{{ first . }}]
          env:
            - {name: CONTAINER_VGPU_MOUNT, value: {{ quote $.Values.paths.containerVgpuMount }}}
            {{- if eq (first .) "monitor" }}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            {{- end }}
          securityContext: {privileged: true}
          volumeMounts: [{name: host-root, mountPath: /host}]
      volumes: [{name: host-root, hostPath: {path: /}}]
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kai-resource-isolator-ldpreload, namespace: {{ .Release.Namespace }}}
data:
  ld.so.preload: {{ printf "%s/libvgpu.so" .Values.paths.containerVgpuMount | quote }}
