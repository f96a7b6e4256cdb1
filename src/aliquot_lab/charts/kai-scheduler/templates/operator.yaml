apiVersion: apps/v1
kind: Deployment
metadata:
  name: kai-operator
  namespace: {{ .Release.Namespace }}
  labels: {app: kai-operator}
spec:
  replicas: {{ .Values.operator.replicaCount }}
  selector: {matchLabels: {app: kai-operator}}
  template:
    metadata: {labels: {app: kai-operator}}
    spec:
      serviceAccountName: kai-operator
      {{- include "lab.placement" .Values.global | nindent 6 }}
      {{- with .Values.global.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "kai.reference" (list . .Values.operator.image) | quote }}
          args: [--namespace={{ .Release.Namespace }}]
{{- include "lab.account" (dict "root" . "name" "kai-operator") }}
