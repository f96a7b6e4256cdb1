# After https://github.com/NVIDIA/k8s-device-plugin/issues/176
# Each of two containers asks for one GPU, and each node has one. The cause is inferred from the report's figures.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: work, namespace: team}
    spec:
      containers:
        - {name: first, resources: &one {limits: {nvidia.com/gpu: "1"}}}
        - {name: second, resources: *one}
    status:
      phase: Pending
      conditions:
        - {type: PodScheduled, status: "False", message: "0/2 nodes are available: 2 Insufficient nvidia.com/gpu."}
  - &node {apiVersion: v1, kind: Node, metadata: {name: gpu-1}, status: {allocatable: {nvidia.com/gpu: "1"}}}
  - {<<: *node, metadata: {name: gpu-2}}
