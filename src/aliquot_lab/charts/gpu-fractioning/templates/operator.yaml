{{- $fips := toString .Values.global.fipsMode }}
{{- if not (has $fips (list "off" "on" "only")) }}{{ fail "global.fipsMode must be off, on or only" }}{{ end }}
{{- $images := dict }}
{{- range $name, $image := .Values.images }}
{{- $tag := print ($image.tag | default $.Chart.AppVersion) (ternary "" "-fips" (eq $fips "off")) }}
{{- $_ := set $images $name (dict "repository" $image.repository "tag" $tag "pullPolicy" $image.pullPolicy) }}
{{- end }}
{{- $operatorImage := printf "%s:%s" $images.operator.repository $images.operator.tag }}
{{- $daemonAccount := .Values.daemonServiceAccount.name | default "gpu-fractioning-daemon" }}
{{- $selector := dict "app.kubernetes.io/name" "gpu-fractioning" "app.kubernetes.io/instance" .Release.Name }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-fractioning
  namespace: {{ .Release.Namespace }}
  labels: {{ include "lab.labels" . }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector: {matchLabels: {{ toJson $selector }}}
  template:
    metadata: {labels: {{ toJson $selector }}}
    spec:
      serviceAccountName: gpu-fractioning
      {{- include "lab.placement" .Values | nindent 6 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: manager
          image: {{ quote $operatorImage }}
          command: [manager]
          env:
            {{- range list "fractiond" "metricsd" "mpsd" }}
            - {name: {{ upper . }}_IMAGE_REPOSITORY, value: {{ (get $images .).repository | quote }}}
            - {name: {{ upper . }}_IMAGE_TAG, value: {{ (get $images .).tag | quote }}}
            - {name: {{ upper . }}_IMAGE_PULL_POLICY, value: {{ (get $images .).pullPolicy | quote }}}
            {{- end }}
            - {name: DAEMON_SERVICE_ACCOUNT_NAME, value: {{ quote $daemonAccount }}}
            - {name: SUPPORT_SM_SHARING, value: {{ quote .Values.supportSmSharing }}}
            - {name: SKIP_GPU_STACK_VERSION_CHECKS, value: {{ quote .Values.skipGpuStackVersionChecks }}}
{{- include "lab.account" (dict "root" . "name" "gpu-fractioning") }}
{{- if .Values.daemonServiceAccount.create }}
{{- include "lab.account" (dict "root" . "name" $daemonAccount) }}
{{- end }}
{{- if .Values.metrics.enabled }}
---
apiVersion: v1
kind: Service
metadata: {name: gpu-fractioning-metrics, namespace: {{ .Release.Namespace }}}
spec:
  selector: {{ toJson $selector }}
  ports: [{name: metrics, port: {{ .Values.metrics.port }}}]
{{- end }}
{{- if .Values.crdUpgrader.enabled }}
{{- include "lab.hook" (dict "root" . "name" "gpu-fractioning-crd-upgrader" "phases" "pre-install,pre-upgrade"
      "image" $operatorImage "command" (list "crd-upgrader") "placement" .Values "secrets" .Values.imagePullSecrets) }}
{{- end }}
