# A tenant that books half a GPU, asks CUDA for 30 GiB, prints the answer and gives the memory back.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greedy
  namespace: vision
  labels:
    kai.scheduler/queue: vision
spec:
  selector:
    matchLabels: {app: greedy}
  template:
    metadata:
      labels:
        app: greedy
        kai.scheduler/queue: vision
      annotations:
        gpu-fraction: "0.5"
    spec:
      schedulerName: kai-scheduler
      nodeSelector:
        kubernetes.io/hostname: gpu-2
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: python:3.12-slim
          command:
            - python
            - -c
            - |
              import time
              from ctypes import CDLL, byref, c_size_t, c_uint64, c_void_p

              OUT_OF_MEMORY = 2
              cuda, context, memory = CDLL("libcuda.so.1"), c_void_p(), c_uint64()
              assert cuda.cuInit(0) == 0
              assert cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
              assert cuda.cuCtxSetCurrent(context) == 0
              status = cuda.cuMemAlloc_v2(byref(memory), c_size_t(30 << 30))
              if status == 0:
                  cuda.cuMemFree_v2(memory)
              answer = {0: "granted", OUT_OF_MEMORY: "refused"}.get(status, f"CUDA error {status}")
              print("30 GiB:", answer, flush=True)
              time.sleep(86400)
