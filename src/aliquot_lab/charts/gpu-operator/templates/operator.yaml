{{- $operator := .Values.operator }}
{{- $image := printf "%s/%s:%s" $operator.repository $operator.image ($operator.version | default .Chart.AppVersion) }}
{{- $secrets := list }}
{{- range $operator.imagePullSecrets }}{{ $secrets = append $secrets (dict "name" .) }}{{ end }}
{{- $selector := dict "app" "gpu-operator" "app.kubernetes.io/component" "gpu-operator" }}
{{- $labels := merge (include "lab.labels" . | fromJson) $selector }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-operator
  namespace: {{ .Release.Namespace }}
  labels: {{ omit $labels "app" | toJson }}
spec:
  replicas: 1
  selector: {matchLabels: {{ toJson $selector }}}
  template:
    metadata: {labels: {{ toJson $labels }}}
    spec:
      serviceAccountName: gpu-operator
      {{- include "lab.placement" $operator | nindent 6 }}
      {{- with $secrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: gpu-operator
          image: {{ quote $image }}
          command: [gpu-operator]
          args: [--leader-elect, --zap-log-level={{ $operator.logging.level }}]
{{- include "lab.account" (dict "root" . "name" "gpu-operator") }}

{{- $hook := dict "root" . "image" $image "placement" $operator "secrets" $secrets }}
{{- if $operator.upgradeCRD }}
{{- $job := dict "name" "gpu-operator-upgrade-crd" "phases" "pre-upgrade" "command" (list "manage-crds" "apply") }}
{{- include "lab.hook" (merge $job $hook) }}
{{- end }}
{{- if semverCompare ">=26.7.0" .Chart.AppVersion }}
{{- $job := dict "name" "gpu-operator-cleanup-gpucluster" "phases" "pre-delete" "command" (list "cleanup-gpuclusters") }}
{{- include "lab.hook" (merge $job $hook) }}
{{- end }}
