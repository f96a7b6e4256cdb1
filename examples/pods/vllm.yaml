# vLLM in 12 GiB. A Deployment's pods are not preemptible, so the queue needs that much quota.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  replicas: 1
  strategy:
    type: Recreate  # A rolling update would need room for a second pod.
  selector:
    matchLabels:
      app: vllm
  template:
    metadata:
      labels:
        app: vllm
        kai.scheduler/queue: vision
      annotations:
        gpu-memory: "12288"
        gpu-fraction-container-name: server
    spec:
      schedulerName: kai-scheduler
      containers:
        - name: server
          image: vllm/vllm-openai:v0.11.0
          # The utilization is a part of the pod's limit, and not of the card.
          args: [--model, Qwen/Qwen2.5-1.5B-Instruct, --gpu-memory-utilization, "0.85", --max-model-len, "8192"]
          ports:
            - containerPort: 8000
