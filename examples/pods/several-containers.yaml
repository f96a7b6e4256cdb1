# One container gets the half. The other comes first, so the annotation must name the right one.
---
apiVersion: v1
kind: Pod
metadata:
  name: several-containers
  labels:
    kai.scheduler/queue: vision
  annotations:
    gpu-fraction: "0.5"
    gpu-fraction-container-name: trainer
spec:
  schedulerName: kai-scheduler
  restartPolicy: Never
  containers:
    - name: loader
      image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime
      command: [python, -c, "import torch; print(torch.cuda.device_count(), 'GPUs')"]
      env:
        # A CUDA image sets this to `all`, which would give the container every GPU of the node, with no limit.
        - name: NVIDIA_VISIBLE_DEVICES
          value: void
    - name: trainer
      image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime
      command: [python, -c, "import torch; print(torch.cuda.mem_get_info()[1] >> 20, 'MiB')"]
