# After https://github.com/Azure/karpenter-provider-azure/issues/181
# Karpenter starts a GPU machine, which never joins. The objects are in today's API, and the ages are made up.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: work, namespace: team, creationTimestamp: "2026-05-04T10:00:00Z"}
    spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: "1"}}}]}
    status:
      phase: Pending
      conditions:
        - {type: PodScheduled, status: "False", message: "0/1 nodes are available: 1 Insufficient nvidia.com/gpu."}
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: gpu-spot}
  - apiVersion: karpenter.sh/v1
    kind: NodeClaim
    metadata: {name: gpu-spot-x, creationTimestamp: "2026-05-04T10:00:10Z", labels: {karpenter.sh/nodepool: gpu-spot}}
    spec: {resources: {requests: {nvidia.com/gpu: "1"}}}
    status:
      conditions:
        - {type: Launched, status: "True"}
        - {type: Registered, status: Unknown, reason: NodeNotFound, message: Node not registered with cluster}
  - apiVersion: v1
    kind: Node
    metadata: {name: system-1}
    status: {conditions: [{type: Ready, status: "True", lastHeartbeatTime: "2026-05-04T10:16:00Z"}]}
