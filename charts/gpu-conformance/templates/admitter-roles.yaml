{{- /* The admitter's rights, except those to write a Node, which node-writes.yaml grants. */ -}}
{{- if (.Values.admission).enabled -}}
{{- $name := include "gpu-conformance.name" . -}}
{{- $admitter := include "gpu-conformance.admitter" . -}}
{{- $home := include "gpu-conformance.home" . -}}
{{- $account := list (dict "kind" "ServiceAccount" "name" $admitter "namespace" $home) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $admitter }}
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
  # Which nodes are closed, and what runs on them.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.run.ai]
    resources: [bindrequests]
    verbs: [list]
  # What is installed.
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get]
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
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [queues.scheduling.run.ai]
    verbs: [get]
  {{- if eq .Values.sharingMode "HamiCore" }}
  # A tenant's limit, which KAI keeps in a ConfigMap with a random name. No proof is made beside an unknown one.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  # Why the isolator's webhook has left a probe alone.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  {{- end }}
  # Its probes' queue.
  - apiGroups: [scheduling.run.ai]
    resources: [queues]
    resourceNames: [{{ $name }}-admission]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $admitter }}
  namespace: {{ $home }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      {{- range until 16 }}
      - aliquot-proofs-{{ . }}
      {{- end }}
    verbs: [get, create, patch]
  # A name cannot limit a plain `create`. The Lease of site.yml is here too, and the admitter cannot change that one.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $admitter }}]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $admitter }}
  namespace: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, list, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch]
  # One for each node that is being proved.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, patch, delete]
{{- $places := list "" $home $name }}
{{- /* Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go */}}
{{- $usual := "kai-scale-adjust" }}
{{- with .Values.admission.scalingNamespace | default (ternary "" $usual (empty (lookup "v1" "Namespace" "" $usual))) }}
{{- $places = append $places . }}
---
# A waiting fraction's scaling pod must tolerate the taint, or KAI's binder opens no shared GPU for a probe.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $admitter }}
  namespace: {{ quote . }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
{{- end }}
{{- range $places }}
{{ include "gpu-conformance.bind" (list $ $admitter . $account) }}
{{- end }}
{{- end }}
