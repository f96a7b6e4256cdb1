{{- $policy := .Values.policy }}
{{- if has $policy.action (list "warn" "refuse") }}
{{- $pools := list }}
{{- $sliced := list }}
{{- $choices := list }}
{{- range .Values.pools }}
{{- if and (not .selector) (gt (len $.Values.pools) 1) }}
{{- fail (printf "the policy needs a selector on the pool %s, or no pod could name it" .name) }}
{{- end }}
{{- $labels := list }}
{{- range $key, $value := .selector }}
{{- $labels = append $labels (printf "%s=%s" $key $value) }}
{{- end }}
{{- $pools = append $pools (.selector | default dict) }}
{{- $choices = append $choices (printf "%s (%s)" (join "," $labels) .kind) }}
{{- if eq .kind "time_sliced" }}
{{- $sliced = append $sliced (.selector | default dict) }}
{{- end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ include "gpu-pools.labels" (list $) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # Creation only: a pod that predates the policy must still be able to lose its finalizers.
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    {{- with concat $policy.stackNamespaces $policy.exemptNamespaces | uniq }}
    namespaceSelector:
      matchExpressions:
        {{- /* Source: kubernetes/api@v0.34.3 core/v1/well_known_labels.go */}}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson . }}}
    {{- end }}
  matchConditions:
    # A read-only conformance run has no namespace of its own. A dry run stores nothing, so this opens no door.
    - name: not-a-conformance-dry-run
      expression: >-
        !(request.?dryRun.orValue(false) && 'aliquot.dev/conformance-run' in object.metadata.?labels.orValue({}))
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: hasPodKeys
      expression: "'gpu-fraction' in variables.annotations || 'gpu-memory' in variables.annotations"
    - name: isFraction
      expression: >-
        variables.hasPodKeys ||
        variables.annotations.exists(key, key.startsWith('nvidia.com/container.') && key.contains('.gpu-memory.'))
    # The GPUs of each container that asks for any.
    {{- range $name := list "containers" "initContainers" }}
    - name: {{ $name }}
      expression: >-
        object.spec.?{{ $name }}.orValue([])
        .map(each, string(dyn(each).?resources.?limits[?'nvidia.com/gpu'].orValue('0')))
        .filter(amount, amount != '0')
    {{- end }}
    - name: selector
      expression: object.spec.?nodeSelector.orValue({})
    # For each alternative of the required node affinity, its In expressions. With no affinity there is one, empty.
    - name: terms
      expression: >-
        dyn(object.spec).?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms
        .orValue([{}]).map(term, term.?matchExpressions.orValue([]).filter(each, each.operator == 'In'))
    {{- range $name, $selectors := dict "pools" $pools "slicedPools" $sliced }}
    # For each alternative, whether it asks for all the labels of one of these pools.
    - name: {{ $name }}
      expression: >-
        variables.terms.map(term, dyn({{ toJson $selectors }}).exists(pool, pool.all(key,
          key in variables.selector ? variables.selector[key] == pool[key]
            : term.exists(each, each.key == key && pool[key] in each.values))))
    {{- end }}
    - name: mayGetSlices
      expression: variables.slicedPools.exists(isNamed, isNamed)
  validations:
    {{- if $pools }}
    - expression: >-
        !(variables.isFraction || size(variables.containers) + size(variables.initContainers) > 0) ||
        variables.pools.all(isNamed, isNamed)
      message: {{ printf "This GPU pod names no pool. Give it one of these as nodeSelector: %s." (join "; " $choices) | quote }}
    {{- end }}
    - expression: >-
        !variables.mayGetSlices || (size(variables.containers) <= 1 &&
        variables.containers.all(amount, amount == '1') && variables.initContainers.all(amount, amount == '1'))
      message: >-
        This pod asks for more than one slice of a time-sliced pool, which gives it no more of a GPU.
        Ask for nvidia.com/gpu: 1, or use an exclusive pool.
    - expression: "!(variables.isFraction && variables.mayGetSlices)"
      message: >-
        This pod puts a fraction on a time-sliced pool, where KAI would take a slice for a whole card.
        Use a fractional pool, or ask for nvidia.com/gpu: 1.
    {{- if eq $policy.sharingMode "HamiCore" }}
    {{- /* Source: Project-HAMi/KAI-resource-isolator@1609f2fc cmd/webhook/main.go */}}
    {{- /* Source: Project-HAMi/KAI-resource-isolator@23634c6a chart/kai-resource-isolator/templates/daemonset.yaml */}}
    - expression: >-
        !variables.isFraction ||
        !(variables.annotations[?'kai-resource-isolator.io/inject'].orValue('').lowerAscii() == 'false' ||
          object.metadata.?labels[?'kai-resource-isolator.io/webhook'].orValue('') == 'ignore' ||
          namespaceObject.metadata.?labels[?'kai-resource-isolator.io/webhook'].orValue('') == 'ignore')
      message: >-
        This fraction opts out of the enforcer, and would have no memory cap. Remove the annotation
        kai-resource-isolator.io/inject, and the label kai-resource-isolator.io/webhook from the pod and its namespace.
    - expression: "!variables.isFraction || variables.hasPodKeys"
      message: >-
        This fraction passes the enforcer by: the HAMi isolator does not read nvidia.com/container.* annotations.
        Use gpu-fraction or gpu-memory.
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ include "gpu-pools.labels" (list $) }}
spec:
  policyName: {{ .Release.Name | quote }}
  validationActions: [{{ eq $policy.action "refuse" | ternary "Deny" "Warn" }}, Audit]
{{- end }}
