{{- /*
The check admission.next-pod makes dry runs in the teams' namespaces. RBAC has no verb for a dry run, so the right to
create pods is granted only together with a policy that holds it to dry runs. Kubernetes has those from 1.30.
*/ -}}
{{- if and .Values.dryRunsEverywhere (has .Values.sharingMode (list "NvFractions" "HamiCore")) (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) -}}
{{- $name := include "gpu-conformance.name" . -}}
{{- $users := list (printf "system:serviceaccount:%s:%s" $name $name) -}}
{{- $groups := list -}}
{{- range .Values.subjects -}}
{{- if eq .kind "Group" -}}
{{- $groups = append $groups .name -}}
{{- else if eq .kind "User" -}}
{{- $users = append $users .name -}}
{{- else -}}
{{- $users = append $users (printf "system:serviceaccount:%s:%s" .namespace .name) -}}
{{- end -}}
{{- end -}}
{{- $isSubject := printf "request.userInfo.username in %s" (toJson $users) -}}
{{- with $groups -}}
{{- $isSubject = printf "%s || request.userInfo.?groups.orValue([]).exists(each, each in %s)" $isSubject (toJson .) -}}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-dry-runs
  labels: {{ include "gpu-conformance.labels" (list $) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: is-a-subject
      expression: {{ toJson $isSubject }}
    - name: is-elsewhere
      expression: request.namespace != '{{ $name }}'
  validations:
    # A subject may have rights from elsewhere. Whoever may create a Deployment or a Job can already start any pod.
    - expression: >-
        request.?dryRun.orValue(false) ||
        authorizer.group('apps').resource('deployments').namespace(request.namespace).check('create').allowed() ||
        authorizer.group('batch').resource('jobs').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: The chart gpu-conformance lets this user create pods outside {{ $name }} only as a dry run.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-dry-runs
  labels: {{ include "gpu-conformance.labels" (list $) }}
spec:
  policyName: {{ $name }}-dry-runs
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-dry-runs
  labels: {{ include "gpu-conformance.labels" (list $) }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-dry-runs
  labels: {{ include "gpu-conformance.labels" (list $) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}-dry-runs
subjects:
  {{- prepend .Values.subjects (dict "kind" "ServiceAccount" "name" $name "namespace" $name) | toYaml | nindent 2 }}
{{- end }}
