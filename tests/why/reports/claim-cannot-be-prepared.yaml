# After https://github.com/kubernetes-sigs/dra-driver-nvidia-gpu/issues/766
# The kubelet cannot fetch the pod's DRA claim, so the pod stays in ContainerCreating. Its age is made up.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: work, namespace: team, creationTimestamp: "2026-05-04T10:00:00Z"}
    spec:
      nodeName: gpu-1
      resourceClaims: [{name: channel, resourceClaimTemplateName: channel}]
      containers: [{name: main, resources: {claims: [{name: channel}]}}]
    status:
      phase: Pending
      containerStatuses: [{name: main, ready: false, state: {waiting: {reason: ContainerCreating}}}]
  - apiVersion: v1
    kind: Event
    metadata: {name: one, namespace: team}
    involvedObject: {kind: Pod, name: work, namespace: team}
    type: Warning
    reason: FailedPrepareDynamicResources
    message: "Failed to prepare dynamic resources: fetch ResourceClaim work-channel: the server could not find the requested resource"
    lastTimestamp: "2026-05-04T10:05:00Z"
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-1}}
