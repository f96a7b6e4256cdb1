{{- /*
During a proof the admitter nominates one waiting pod for the node, so that Karpenter launches no second node for it.
RBAC cannot limit a patch to some fields, so this right exists only together with the policy that does.
*/ -}}
{{- if (.Values.admission).enabled -}}
{{- $wanted := .Values.admission.karpenter -}}
{{- if ternary $wanted (.Capabilities.APIVersions.Has "karpenter.sh/v1") (kindIs "bool" $wanted) -}}
{{- $name := printf "%s-nominations" (include "gpu-conformance.name" .) -}}
{{- $admitter := include "gpu-conformance.admitter" . -}}
{{- $home := include "gpu-conformance.home" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
  matchConditions:
    - name: is-the-admitter
      expression: request.userInfo.username == 'system:serviceaccount:{{ $home }}:{{ $admitter }}'
  validations:
    - expression: oldObject.spec.?nodeName.orValue('') == ''
      reason: Forbidden
      message: The chart gpu-conformance lets this user change the status of no pod that has a node.
    {{- range $part, $free := dict "metadata" (list "managedFields" "resourceVersion") "status" (list "conditions" "nominatedNodeName") }}
    - expression: >-
        dyn(oldObject.{{ $part }}).all(key, key in {{ toJson $free }} || key in dyn(object.{{ $part }})) &&
        dyn(object.{{ $part }}).all(key, key in {{ toJson $free }} ||
        (key in dyn(oldObject.{{ $part }}) && dyn(object.{{ $part }})[key] == dyn(oldObject.{{ $part }})[key]))
      reason: Forbidden
      message: The chart gpu-conformance lets this user only nominate a pod, and change nothing else in its {{ $part }}.
    {{- end }}
    - expression: >-
        object.status.?conditions.orValue([]).filter(each, each.type != 'aliquot.dev/AwaitsProof') ==
        oldObject.status.?conditions.orValue([]).filter(each, each.type != 'aliquot.dev/AwaitsProof')
      reason: Forbidden
      message: The chart gpu-conformance lets this user change no pod condition but aliquot.dev/AwaitsProof.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
{{ include "gpu-conformance.bind" (list $ $name "" (list (dict "kind" "ServiceAccount" "name" $admitter "namespace" $home))) }}
{{- end }}
{{- end }}
