# After https://github.com/NVIDIA/gpu-operator/issues/1923
# The toolkit's pod cannot validate the host's driver, so the node offers no GPU. The waiting pod is made up.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: work, namespace: team}
    spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: "1"}}}]}
    status:
      phase: Pending
      conditions:
        - {type: PodScheduled, status: "False", message: "0/1 nodes are available: 1 Insufficient nvidia.com/gpu."}
  - apiVersion: v1
    kind: Pod
    metadata:
      {name: nvidia-container-toolkit-daemonset-x, namespace: gpu-operator, labels: {app: nvidia-container-toolkit-daemonset}}
    spec: {nodeName: gpu-1}
    status:
      phase: Pending
      initContainerStatuses:
        - name: driver-validation
          state: {waiting: {reason: CrashLoopBackOff}}
          lastState: {terminated: {reason: Error, exitCode: 1}}
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-1, labels: {nvidia.com/gpu.present: "true", nvidia.com/gpu.deploy.driver: pre-installed}}
