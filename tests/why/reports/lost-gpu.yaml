# After https://github.com/NVIDIA/k8s-device-plugin/issues/231
# One of a node's four GPUs has crashed. The kubelet refuses every pod, and the Deployment makes the next.
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: work, namespace: team}
    spec: {replicas: 1, template: {spec: {containers: &containers [{name: main, resources: {limits: {nvidia.com/gpu: "1"}}}]}}}
  - apiVersion: apps/v1
    kind: ReplicaSet
    metadata: {name: work-7, namespace: team, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: work}]}
    spec: {replicas: 1}
  - &refused
    apiVersion: v1
    kind: Pod
    metadata: &metadata
      name: work-7-a
      namespace: team
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: work-7}]
    spec: {nodeName: gpu-1, containers: *containers}
    status:
      phase: Failed
      reason: UnexpectedAdmissionError
      message: >-
        Pod Allocate failed due to device plugin GetPreferredAllocation rpc failed with err:
        error creating nvml.Device 3: nvml: GPU is lost, which is unexpected
  - {<<: *refused, metadata: {<<: *metadata, name: work-7-b}}
  - apiVersion: v1
    kind: Node
    metadata: {name: gpu-1}
    status: {allocatable: {nvidia.com/gpu: "3"}, capacity: {nvidia.com/gpu: "4"}}
