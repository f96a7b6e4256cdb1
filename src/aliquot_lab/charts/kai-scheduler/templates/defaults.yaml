{{- if .Values.defaultPriorityClasses.enabled }}
{{- range $name, $value := dict "train" 50 "build-preemptible" 75 "build" 100 "inference" 125 }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: {{ $name }}}
value: {{ $value }}
{{- end }}
{{- end }}

{{- if .Values.defaultShard.enabled }}
---
apiVersion: kai.scheduler/v1
kind: SchedulingShard
metadata:
  name: default
  annotations: {helm.sh/resource-policy: keep}
spec:
  partitionLabelValue: ""
  {{- with .Values.scheduler.placementStrategy }}
  placementStrategy: {gpu: {{ . }}, cpu: {{ . }}}
  {{- end }}
  {{- with .Values.scheduler.actions }}
  actions: {{ toJson . }}
  {{- end }}
  {{- with .Values.scheduler.plugins }}
  plugins: {{ toJson . }}
  {{- end }}
  {{- with .Values.scheduler.args }}
  args: {{ toJson . }}
  {{- end }}
{{- end }}

{{- with .Values.defaultQueue }}
{{- if and .createDefaultQueue $.Release.IsInstall }}
{{- range $name, $spec := dict
      .parentName (dict "resources" .parentResources)
      .childName (dict "resources" .childResources "parentQueue" .parentName) }}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: {{ $name }}
  annotations: {helm.sh/resource-policy: keep}
spec: {{ toJson $spec }}
{{- end }}
{{- end }}
{{- end }}
