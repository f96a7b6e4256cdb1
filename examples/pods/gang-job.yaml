# Two pods with a half each, which start together or not at all.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: gang-job
  annotations:
    kai.scheduler/batch-min-member: "2"
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels:
        kai.scheduler/queue: vision
      annotations:
        gpu-fraction: "0.5"
        gpu-fraction-container-name: main
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      containers:
        - name: main
          image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime
          command: [python, -c, "import torch; print(torch.cuda.mem_get_info()[1] >> 20, 'MiB')"]
