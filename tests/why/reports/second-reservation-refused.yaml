# After https://github.com/kai-scheduler/KAI-Scheduler/issues/848
# KAI chose a node whose only GPU is reserved already, and the kubelet refuses each further reservation pod.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: work, namespace: team, annotations: {gpu-fraction: "0.6", pod-group-name: pg-work}}
    spec: {schedulerName: kai-scheduler, containers: [{name: main}]}
    status: {phase: Pending}
  - apiVersion: scheduling.run.ai/v1alpha2
    kind: BindRequest
    metadata: {name: work, namespace: team}
    spec: {podName: work, selectedNode: gpu-1}
  - &reservation
    apiVersion: v1
    kind: Pod
    metadata: {name: gpu-reservation-old, namespace: kai-resource-reservation, labels: {runai-gpu-group: old}}
    spec: {nodeName: gpu-1, containers: [{name: main, resources: {limits: {nvidia.com/gpu: "1"}}}]}
    status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
  - <<: *reservation
    metadata: {name: gpu-reservation-new, namespace: kai-resource-reservation, labels: {runai-gpu-group: new}}
    status:
      phase: Failed
      reason: UnexpectedAdmissionError
      message: "Allocate failed due to requested number of devices unavailable for nvidia.com/gpu. Requested: 1, Available: 0"
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-1}, status: {allocatable: {nvidia.com/gpu: "1"}}}
