# Queues in the short form. Only the name is required.
#
#   - name: vision
#     parent: science
#     priority: 150
#     preempt_min_runtime: 10m
#     reclaim_min_runtime: 10m
#     gpu: {quota: 0.5, limit: 4, weight: 2}
#     cpu: {quota: 16, limit: unlimited}
#     memory: {quota: 256Gi}
#
# What is left out: every limit is unlimited, every weight 1, the GPU quota 0,
# and the CPU and memory quotas unlimited.
queues: []

# Queues as KAI defines them: name, spec, and optionally labels and annotations.
# They are applied as written, so here a limit that is left out is 0.
manifests: []

# An admission policy that lets a workload use only a queue of its own namespace. It needs Kubernetes 1.30.
# A queue belongs to each namespace that has the label queue.aliquot.dev/<queue>: "true".
binding:
  # What happens to a workload that names another queue: "off", warn or deny.
  action: "off"
  # Whether a namespace that has no queue may use KAI's default-queue.
  defaultQueueIsOpen: true
  # The namespaces of the stack and the conformance suite, which the policy passes over.
  stackNamespaces: [gpu-operator, kai-resource-reservation, kai-scale-adjust, aliquot-system, aliquot-conformance]
  # Any other namespaces that it passes over.
  exemptNamespaces: []
  # KAI's scheduler name. This and the two labels must be those that KAI is configured with.
  # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go
  schedulerName: kai-scheduler
  # The label with which a workload names its queue.
  queueLabel: kai.scheduler/queue
  # The label with which a workload names one of KAI's node pools.
  nodePoolLabel: kai.scheduler/node-pool
