{{- /*
Every right to write a Node is granted here. RBAC cannot limit a patch to some fields, so these rights exist only
together with the policy that holds them to the admission taint and the admission condition.
The parentheses in (.Values.x).y allow for `helm upgrade --reuse-values` from a release that had no such value.
*/ -}}
{{- $name := include "gpu-conformance.name" . -}}
{{- $admitter := include "gpu-conformance.admitter" . -}}
{{- $home := include "gpu-conformance.home" . -}}
{{- $condition := "GpuSharingProved" -}}
{{- $accounts := list -}}
{{- $tainters := list -}}
{{- $taints := list -}}
{{- if (.Values.admission).enabled -}}
{{- $accounts = append $accounts (dict "kind" "ServiceAccount" "name" $admitter "namespace" $home) -}}
{{- $tainters = ternary list $accounts (.Values.admission.conditionOnly | default false) -}}
{{- $taints = append $taints (include "gpu-conformance.taint" (include "gpu-conformance.admission" . | fromJson).variables) -}}
{{- end -}}
{{- if and .Values.nightly.enabled (.Values.nightly.quarantine).enabled -}}
{{- $accounts = append $accounts (dict "kind" "ServiceAccount" "name" $name "namespace" $name) -}}
{{- $tainters = append $tainters (last $accounts) -}}
{{- $taints = append $taints (include "gpu-conformance.taint" .Values.nightly.variables) -}}
{{- end -}}
{{- if $accounts -}}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version -}}
{{- fail (printf "admission.enabled and nightly.quarantine.enabled need Kubernetes 1.30 or later, where an admission policy can limit their right to patch nodes. Found %s. Under `helm template`, give --kube-version. On an older cluster turn them off, and run `aliquot nodes admit` with an administrator's kubeconfig." .Capabilities.KubeVersion.Version) -}}
{{- end -}}
{{- if gt (len (uniq $taints)) 1 -}}
{{- fail (printf "admission.variables and nightly.variables name different admission taints: %s. Make them agree." (join " and " $taints)) -}}
{{- end -}}
{{- $taint := first $taints -}}
{{- $users := list -}}
{{- range $accounts -}}
{{- $users = append $users (printf "system:serviceaccount:%s:%s" .namespace .name) -}}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-nodes
  labels: {{ include "gpu-conformance.labels" (list $) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: is-a-subject
      expression: {{ printf "request.userInfo.username in %s" (toJson $users) | toJson }}
  variables:
    - {name: taint, expression: {{ toJson $taint | toJson }}}
    - {name: condition, expression: {{ toJson $condition | toJson }}}
    - name: mayOpen
      expression: request.userInfo.username == 'system:serviceaccount:{{ $home }}:{{ $admitter }}'
    - {name: taints, expression: "object.spec.?taints.orValue([])"}
    - {name: oldTaints, expression: "oldObject.spec.?taints.orValue([])"}
    - {name: conditions, expression: "object.status.?conditions.orValue([])"}
    - {name: oldConditions, expression: "oldObject.status.?conditions.orValue([])"}
  validations:
    {{- /* The fields that may change are named, so one that a later Kubernetes adds is refused too. */}}
    {{- range $part, $free := dict "metadata" (list "managedFields" "resourceVersion") "spec" (list "taints") "status" (list "conditions") }}
    - expression: >-
        dyn(oldObject.{{ $part }}).all(key, key in {{ toJson $free }} || key in dyn(object.{{ $part }})) &&
        dyn(object.{{ $part }}).all(key, key in {{ toJson $free }} ||
        (key in dyn(oldObject.{{ $part }}) && dyn(object.{{ $part }})[key] == dyn(oldObject.{{ $part }})[key]))
      reason: Forbidden
      message: {{ printf "The chart gpu-conformance lets this user change only a Node's admission taint and admission condition, and nothing else in its %s." $part | quote }}
    {{- end }}
    # With the effect NoExecute, the same key would evict the node's tenants.
    - expression: >-
        variables.taints.filter(each, each.key != variables.taint || each.effect != 'NoSchedule') ==
        variables.oldTaints.filter(each, each.key != variables.taint || each.effect != 'NoSchedule')
      reason: Forbidden
      message: {{ printf "The chart gpu-conformance lets this user change no taint but %s:NoSchedule." $taint | quote }}
    - expression: >-
        variables.conditions.filter(each, each.type != variables.condition) ==
        variables.oldConditions.filter(each, each.type != variables.condition)
      reason: Forbidden
      message: The chart gpu-conformance lets this user change no node condition but {{ $condition }}.
    # The Node Readiness Controller can open a node by its condition, so that may only be set to False.
    - expression: >-
        variables.mayOpen || (
        variables.taints.filter(each, each.key == variables.taint).size() >=
        variables.oldTaints.filter(each, each.key == variables.taint).size() &&
        (variables.conditions.exists(each, each.type == variables.condition) ||
        !variables.oldConditions.exists(each, each.type == variables.condition)) &&
        variables.conditions.all(each, each in variables.oldConditions || each.status == 'False'))
      reason: Forbidden
      message: The chart gpu-conformance lets this user close a node, and only {{ $admitter }} open one.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-nodes
  labels: {{ include "gpu-conformance.labels" (list $) }}
spec:
  policyName: {{ $name }}-nodes
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-node-condition
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
{{ include "gpu-conformance.bind" (list $ (printf "%s-node-condition" $name) "" $accounts) }}
{{- with $tainters }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-node-taint
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
{{ include "gpu-conformance.bind" (list $ (printf "%s-node-taint" $name) "" .) }}
{{- end }}
---
# A Node has no namespace, so its Events are in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-node-events
  namespace: default
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
{{ include "gpu-conformance.bind" (list $ (printf "%s-node-events" $name) "default" $accounts) }}
{{- end }}
