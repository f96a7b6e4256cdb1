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
