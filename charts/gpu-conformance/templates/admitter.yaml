{{- /*
The admitter runs in aliquot-system. In the suite's namespace, each of the chart's subjects could start a pod with its
ServiceAccount.
*/ -}}
{{- if (.Values.admission).enabled -}}
{{- $admitter := include "gpu-conformance.admitter" . -}}
{{- $home := include "gpu-conformance.home" . -}}
{{- $admission := include "gpu-conformance.admission" . | fromJson -}}
{{- $inventory := include "gpu-conformance.inventory" (list . "admission" $admission) -}}
{{- include "gpu-conformance.needs-admission" (list "admission.enabled" "admission" $admission.variables) -}}
{{- $toleration := dict "key" (include "gpu-conformance.taint" $admission.variables) "operator" "Exists" "effect" "NoSchedule" -}}
{{- $_ := set $admission "tolerations" (append ($admission.tolerations | default list) $toleration) -}}
{{- $labels := dict "app.kubernetes.io/name" $admitter -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $admitter }}
  namespace: {{ $home }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $admitter }}-inventory
  namespace: {{ $home }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
data:
  {{- $inventory | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $admitter }}
  namespace: {{ $home }}
  labels: {{ include "gpu-conformance.labels" (list $ $labels) }}
spec:
  replicas: {{ int64 (ternary $admission.replicas 1 (hasKey $admission "replicas")) }}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      # It reads its variables once, so a change to them must restart it.
      annotations: {{ set ($admission.podAnnotations | default dict) "checksum/inventory" (sha256sum $inventory) | toJson }}
    spec:
      serviceAccountName: {{ $admitter }}
      {{- with $admission.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      # Time to remove its probes and give the Lease back.
      terminationGracePeriodSeconds: 120
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ toJson $labels }}
      {{- include "gpu-conformance.pod" (list $admission (printf "%s-inventory" $admitter)) | nindent 6 }}
      containers:
        - name: admitter
          image: {{ required "admission.image is required: build one from the Containerfile." $admission.image | quote }}
          args:
            - nodes
            - admit
            - --watch
            - {{ required "admission.cluster is required: the cluster's name in the inventory." $admission.cluster | printf "--cluster=%s" | replace "$" "$$" | quote }}
            - --variables=/inventory/variables.json
            - --listen=:9400
            {{- with $admission.parallel }}
            - --parallel={{ int64 . }}
            {{- end }}
            {{- if $admission.conditionOnly }}
            - --condition-only
            {{- end }}
            {{- range $deadline, $seconds := $admission.waits }}
            - {{ printf "--wait=%s=%d" $deadline (int64 $seconds) | quote }}
            {{- end }}
          env:
            - {name: HOME, value: /tmp}
          ports:
            - {name: metrics, containerPort: 9400}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "gpu-conformance.container" $admission | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $admitter }}
  namespace: {{ $home }}
  labels: {{ include "gpu-conformance.labels" (list $ $labels) }}
spec:
  clusterIP: None
  selector: {{ toJson $labels }}
  ports:
    - {name: metrics, port: 9400, targetPort: metrics}
{{- if ($admission.serviceMonitor).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $admitter }}
  namespace: {{ $home }}
  labels: {{ include "gpu-conformance.labels" (list $ $admission.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{ toJson $labels }}
  endpoints:
    # The labels `cluster` and `node` must stay the admitter's own.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- end }}
