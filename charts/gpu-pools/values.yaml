# Pools, written as in aliquot_pools. example.yaml has one of each kind.
pools: []

# The ConfigMap gpu-pools-time-slicing, with the profile aliquot-time-sliced-<replicas>
# for each time-sliced pool. Name it in the GPU Operator's devicePlugin.config.name,
# and label the pool's nodes nvidia.com/device-plugin.config=<profile>.
profiles:
  # Whether to write the ConfigMap.
  create: true
  # The GPU Operator's namespace, where the ConfigMap goes.
  namespace: gpu-operator

# An admission policy that keeps each kind of GPU pod on its own kind of pool. It needs Kubernetes 1.30.
policy:
  # What happens to a pod that breaks it: off, warn or refuse.
  action: "off"
  # The cluster's sharing mode, which decides what counts as opting out of the enforcer.
  sharingMode: NonMemoryEnforced
  # Where the GPU Operator, KAI and the conformance suite run GPU pods of their own.
  stackNamespaces:
    - gpu-operator
    - kai-resource-reservation
    - kai-scale-adjust
    - aliquot-system
    - aliquot-conformance
  # Any other namespaces that the policy passes over.
  exemptNamespaces: []
