# After https://github.com/kai-scheduler/KAI-Scheduler/issues/118
# With the device plugin alone, gpu-fraction works and gpu-memory does not. The cause is inferred from KAI's source.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: work, namespace: team, annotations: {gpu-memory: "2000", pod-group-name: pg-work}}
    spec: {schedulerName: kai-scheduler, containers: [{name: main}]}
    status:
      phase: Pending
      conditions:
        - type: PodScheduled
          status: "False"
          message: "no nodes with enough resources were found: 1 node(s) didn't have enough resources: GPU memory."
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-1}, status: {allocatable: {nvidia.com/gpu: "1"}}}
