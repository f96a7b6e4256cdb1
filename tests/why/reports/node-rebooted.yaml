# After https://github.com/kubernetes/kubernetes/issues/125579
# After a reboot the kubelet starts a bare pod before the device plugin is back, and the pod stays Failed.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: work, namespace: team}
    spec: {nodeName: gpu-1, containers: [{name: main, resources: {limits: {nvidia.com/gpu: "1"}}}]}
    status:
      phase: Failed
      reason: UnexpectedAdmissionError
      message: Allocate failed due to no healthy devices present; cannot allocate unhealthy devices nvidia.com/gpu
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-1}
    status: {allocatable: &offered {nvidia.com/gpu: "1"}, capacity: *offered}
