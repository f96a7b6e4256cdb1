{{- $name := include "gpu-conformance.name" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  # Which cluster this is.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system, {{ $name }}]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aliquot-cluster]
    verbs: [get]
  # Which webhooks see each team's pods.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  # Whether site.yml or a rehearsal is changing it. Their namespace need not exist, so no Role can grant this.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [aliquot-run, aliquot-rehearsal]
    verbs: [get]
  # Where there is room, and who is on each GPU.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.run.ai]
    resources: [bindrequests, queues]
    verbs: [get, list]
  # What is installed.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list]
  # Source: kai-scheduler/gpu-fractioning@c2076b45 operator/charts/crds/gpu-fractioning.kai.scheduler_gpufractioningconfigs.yaml
  - apiGroups: [gpu-fractioning.kai.scheduler]
    resources: [gpufractioningconfigs]
    verbs: [get]
  - apiGroups: [kai.scheduler]
    resources: [configs]
    verbs: [get]
  - apiGroups: [nvidia.com]
    resources: [clusterpolicies]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [queues.scheduling.run.ai]
    verbs: [get]
  # The suite's own queues. It makes them by server-side apply, for which a name can limit `create`.
  - apiGroups: [scheduling.run.ai]
    resources: [queues]
    resourceNames:
      - {{ $name }}
      - {{ $name }}-limited
      - {{ $name }}-dry-run
      {{- if .Values.optIn.reclaim }}
      - {{ $name }}-owed
      {{- end }}
    verbs: [create, patch, delete]
  {{- if eq .Values.sharingMode "HamiCore" }}
  # KAI keeps each fraction's limit in a ConfigMap with a random name, beside the pod.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  {{- end }}
  {{- if .Values.optIn.exec }}
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
{{ include "gpu-conformance.binding" (list . "ClusterRole") }}
