{{- $binding := .Values.binding }}
{{- if has $binding.action (list "warn" "deny") }}
{{- $name := printf "%s-queue-binding" .Release.Name }}
{{- $scheduler := toJson $binding.schedulerName }}
{{- $queueLabel := toJson $binding.queueLabel }}
{{- $nodePoolLabel := toJson $binding.nodePoolLabel }}
# KAI takes a workload's queue from the queue label of its top owner, or else of its pod; failing that from the label
# `project`; and failing that it uses default-queue. It writes the result into a PodGroup. Pods and built-in workloads
# are judged so that their author is told at once. PodGroups are judged so that no other kind of owner gets past.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | quote }}
  labels: {{ include "gpu-tenancy.labels" (list $) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # A pod that exists is never judged again. A new label does not move it, since its PodGroup keeps the queue.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [replicationcontrollers]}
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [daemonsets, deployments, replicasets, statefulsets]
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs, jobs]}
      - {apiGroups: [scheduling.run.ai], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [podgroups]}
    {{- with concat $binding.stackNamespaces $binding.exemptNamespaces | uniq }}
    namespaceSelector:
      matchExpressions:
        {{- /* Source: kubernetes/api@v0.34.3 core/v1/well_known_labels.go */}}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson . }}}
    {{- end }}
  matchConditions:
    - name: scheduled-by-kai
      expression: >-
        request.kind.kind == 'PodGroup' ||
        (request.kind.kind == 'Pod' ? dyn(object) :
         request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template
        ).spec.?schedulerName.orValue('') == {{ $scheduler }}
    # A read-only conformance run has no namespace of its own. A dry run stores nothing, so this opens no door.
    - name: not-a-conformance-dry-run
      expression: >-
        !(request.?dryRun.orValue(false) && 'aliquot.dev/conformance-run' in dyn(object).metadata.?labels.orValue({}))
  variables:
    - name: kind
      expression: request.kind.kind
    # An object with an owner may take its queue from there. The new state answers for the old one too, so that
    # losing an owner is not taken for a change of queue.
    - name: hasOwner
      expression: size(dyn(object).metadata.?ownerReferences.orValue([])) > 0
    {{- range $side, $object := dict "new" "object" "old" "oldObject" }}
    {{- $v := printf "variables.%s" $side }}
    # KAI reads the labels of a CronJob's Jobs, and not its own.
    {{- /* Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/cronjobs/crobjob-grouper.go */}}
    - name: {{ $side }}Workload
      expression: "variables.kind == 'CronJob' ? dyn({{ $object }}).spec.jobTemplate : dyn({{ $object }})"
    - name: {{ $side }}Pod
      expression: "variables.kind == 'Pod' ? {{ $v }}Workload : {{ $v }}Workload.spec.template"
    - name: {{ $side }}Labels
      expression: "[{{ $v }}Workload, {{ $v }}Pod].map(each, each.?metadata.?labels.orValue({}))"
    - name: {{ $side }}Named
      expression: >-
        {{ $v }}Labels.filter(each, {{ $queueLabel }} in each).map(each, string(each[{{ $queueLabel }}]))
    {{- /* Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/constants/constants.go */}}
    - name: {{ $side }}Project
      expression: >-
        string({{ $v }}Labels[0][?'project'].orValue({{ $v }}Labels[1][?'project'].orValue('')))
    {{- /* Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go */}}
    - name: {{ $side }}HasOwnGroup
      expression: >-
        [{{ $v }}Workload, {{ $v }}Pod].map(each, each.?metadata.?annotations.orValue({})).exists(each,
          each[?'kai.scheduler/skip-podgrouper'].orValue('') == 'true' ||
          (variables.kind == 'Pod' && 'pod-group-name' in each))
    {{- /* Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/constants/constants.go */}}
    - name: {{ $side }}Queues
      expression: >-
        variables.kind == 'PodGroup' ?
          [string(dyn({{ $object }}).?spec.?queue.orValue(''))].filter(queue, queue != '') :
        {{ $v }}Pod.spec.?schedulerName.orValue('') != {{ $scheduler }} ? [] :
        size({{ $v }}Named) > 0 || variables.hasOwner || {{ $v }}HasOwnGroup ? {{ $v }}Named :
        {{ $v }}Project == '' ? ['default-queue'] :
        {{ $nodePoolLabel }} in {{ $v }}Labels[1] ?
          [{{ $v }}Project + '-' + string({{ $v }}Labels[1][{{ $nodePoolLabel }}])] : [{{ $v }}Project]
    {{- end }}
    - name: namespaceLabels
      expression: dyn(namespaceObject).metadata.?labels.orValue({})
    - name: own
      expression: >-
        variables.namespaceLabels
        .filter(key, key.startsWith('queue.aliquot.dev/') && variables.namespaceLabels[key] == 'true')
        .map(key, string(key.split('/')[1]))
    # An update may keep the queue that it had, so that an old workload can still be scaled and deleted.
    - name: refused
      expression: >-
        variables.newQueues.filter(queue, !(
          queue in variables.own ||
          {{- if $binding.defaultQueueIsOpen }}
          (queue == 'default-queue' && size(variables.own) == 0) ||
          {{- end }}
          (request.operation == 'UPDATE' && queue in variables.oldQueues)))
  validations:
    - expression: size(variables.refused) == 0
      reason: Forbidden
      message: This queue does not belong to this namespace.
      messageExpression: >-
        'The queue "' + string(variables.refused[0]) + '" does not belong to the namespace ' + request.namespace + '. ' +
        (variables.kind == 'PodGroup' || size(variables.newNamed) > 0 ? '' :
         variables.newProject == '' ? 'KAI uses it when no queue is named. ' : 'KAI takes it from the label project. ') +
        (size(variables.own) == 0 ? 'This namespace has no queue, so ask the platform team for one.' :
         'Set the label ' + {{ $queueLabel }} + ' to one of its queues: ' + variables.own.join(', ') + '.')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | quote }}
  labels: {{ include "gpu-tenancy.labels" (list $) }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [{{ eq $binding.action "deny" | ternary "Deny" "Warn" }}, Audit]
{{- end }}
