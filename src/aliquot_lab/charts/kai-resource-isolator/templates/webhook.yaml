{{- $name := "kai-resource-isolator-webhook" }}
{{- $labels := dict "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/component" "kai-webhook" }}
{{- $secrets := include "isolator.secrets" . | fromJsonArray }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "lab.labels" . | fromJson) $labels | toJson }}
spec:
  replicas: {{ .Values.webhook.replicaCount }}
  selector: {matchLabels: {{ toJson $labels }}}
  template:
    metadata: {labels: {{ toJson $labels }}}
    spec:
      {{- include "lab.placement" .Values.webhook | nindent 6 }}
      {{- with $secrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: webhook
          image: {{ include "isolator.image" (list . .Values.image) | quote }}
          command: [webhook]
          env: [{name: CONTAINER_VGPU_MOUNT, value: {{ quote .Values.paths.containerVgpuMount }}}]
          readinessProbe: {httpGet: {path: /healthz, port: 8443, scheme: HTTPS}}
          volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: {{ $name }}-tls}}]
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
spec:
  selector: {{ toJson $labels }}
  ports: [{name: https, port: 443, targetPort: 8443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kai-resource-isolator-mutating
  labels: {{ include "lab.labels" . }}
webhooks:
  - name: vgpu.lib.kai-resource-isolator.io
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, path: /mutate, port: 443}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: "*"}
    {{- range list "namespaceSelector" "objectSelector" }}
    {{ . }}:
      matchExpressions: [{key: kai-resource-isolator.io/webhook, operator: NotIn, values: [ignore]}]
    {{- end }}
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    timeoutSeconds: 10
    sideEffects: None
    admissionReviewVersions: [v1]

{{- with .Values.tls.patch }}
{{- if .enabled }}
{{- $flags := list (printf "--secret-name=%s-tls" $name) (printf "--host=%s.%s.svc" $name $.Release.Namespace)
      "--webhook-name=kai-resource-isolator-mutating" }}
{{- $hook := dict "root" $ "image" (include "isolator.image" (list $ .imageNew)) "placement" . "secrets" $secrets }}
{{- range $step, $phases := dict "create" "pre-install,pre-upgrade" "patch" "post-install,post-upgrade" }}
{{- $job := dict "name" (print "kai-resource-isolator-admission-" $step) "phases" $phases "command" (prepend $flags $step) }}
{{- include "lab.hook" (merge $job $hook) }}
{{- end }}
{{- end }}
{{- end }}
