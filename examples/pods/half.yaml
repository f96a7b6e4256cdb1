# Half of one GPU's memory, whatever the model. It prints the memory that PyTorch sees.
---
apiVersion: v1
kind: Pod
metadata:
  name: half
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
