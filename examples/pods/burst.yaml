# 8 GiB that are kept for the pod, and up to 16 GiB while the card has them free. NvFractions only.
# Above its request, the pod is killed if a neighbour needs the memory back.
---
apiVersion: v1
kind: Pod
metadata:
  name: burst
  labels:
    kai.scheduler/queue: vision
  annotations:
    nvidia.com/container.main.gpu-memory.request: 8Gi
    nvidia.com/container.main.gpu-memory.limit: 16Gi
spec:
  schedulerName: kai-scheduler
  restartPolicy: Never
  containers:
    - name: main
      image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime
      command: [python, -c, "import torch; print(torch.cuda.mem_get_info()[1] >> 20, 'MiB')"]
