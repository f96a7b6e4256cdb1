# What `aliquot fit` reads outside a team's namespace. Bind it to the teams that should get its whole answer.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aliquot-fit-reader
rules:
  # Pods show how full the nodes are. They also show other teams' commands and plain variables. Without this rule,
  # fit still gives the limits and the queue's answer, and finds what can never run.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [nodes, events], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [scheduling.run.ai], resources: [queues, podgroups, bindrequests], verbs: [get, list]}
  - {apiGroups: [kai.scheduler], resources: [configs, schedulingshards, topologies], verbs: [get, list]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices, resourceclaims, deviceclasses], verbs: [list]}
  - {apiGroups: [nvidia.com], resources: [clusterpolicies], verbs: [list]}
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims, nodeoverlays], verbs: [list]}
