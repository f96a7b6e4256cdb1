# After https://github.com/kubernetes/kubernetes/issues/126320
# A second claim stays pending beside one that is allocated. The objects are in today's API, and the cause, that the
# node has one GPU, is inferred from the report's listing.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: work, namespace: team}
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]
      containers: [{name: main, resources: {claims: [{name: gpu}]}}]
    status:
      phase: Pending
      resourceClaimStatuses: [{name: gpu, resourceClaimName: work-gpu}]
      conditions:
        - {type: PodScheduled, status: "False", message: "0/1 nodes are available: 1 cannot allocate all claims."}
  - &claim
    apiVersion: resource.k8s.io/v1
    kind: ResourceClaim
    metadata: {name: work-gpu, namespace: team}
    spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}
  - <<: *claim
    metadata: {name: holder, namespace: team}
    status: {allocation: {devices: {results: [{driver: gpu.nvidia.com, pool: gpu-1, device: gpu-0}]}}}
  - apiVersion: resource.k8s.io/v1
    kind: ResourceSlice
    metadata: {name: gpu-1-devices}
    spec: {driver: gpu.nvidia.com, nodeName: gpu-1, pool: {name: gpu-1}, devices: [{name: gpu-0}]}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-1}}
