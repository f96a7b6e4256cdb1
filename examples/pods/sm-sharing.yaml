# A quarter of a GPU, whose kernels run at the same time as its neighbours'. NvFractions only.
# A neighbour's crash can take this pod down too.
---
apiVersion: v1
kind: Pod
metadata:
  name: sm-sharing
  labels:
    kai.scheduler/queue: vision
  annotations:
    gpu-fraction: "0.25"
    gpu-fraction-container-name: main
    nvidia.com/container.main.gpu-compute.mode: sm-sharing
spec:
  schedulerName: kai-scheduler
  restartPolicy: Never
  containers:
    - name: main
      image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime
      command: [python, -c, "import torch; print(torch.cuda.mem_get_info()[1] >> 20, 'MiB')"]
