# 8 GiB of one GPU, on any model that has as much. The value is in MiB, with no unit.
---
apiVersion: v1
kind: Pod
metadata:
  name: exact-size
  labels:
    kai.scheduler/queue: vision
  annotations:
    gpu-memory: "8192"
    gpu-fraction-container-name: main
spec:
  schedulerName: kai-scheduler
  restartPolicy: Never
  containers:
    - name: main
      image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime
      command: [python, -c, "import torch; print(torch.cuda.mem_get_info()[1] >> 20, 'MiB')"]
