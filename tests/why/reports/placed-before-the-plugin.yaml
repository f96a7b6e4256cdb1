# After https://github.com/NVIDIA/k8s-device-plugin/issues/291
# The pod was put on a new node before the device plugin had started there.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: work, namespace: team}
    spec: {nodeName: gpu-1, containers: [{name: main, resources: {limits: {nvidia.com/gpu: "1"}}}]}
    status:
      phase: Failed
      reason: OutOfnvidia.com/gpu
      message: "Pod Node didn't have enough resource: nvidia.com/gpu, requested: 1, used: 0, capacity: 0"
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-1, labels: {karpenter.sh/nodepool: speech}}
    status: {allocatable: {nvidia.com/gpu: "1"}}
