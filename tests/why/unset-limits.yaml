# Queues as they are often first written: quotas, and no limit on the one that takes pods.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: faculty
spec:
  displayName: The Faculty
  resources:
    gpu: {quota: 2, limit: 3}
    cpu: {quota: 8000, limit: 16000}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: optics
spec:
  parentQueue: faculty
  resources:
    gpu: {quota: 1, overQuotaWeight: 2}
    cpu: {quota: 1000}
