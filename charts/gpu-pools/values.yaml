# Pools, written as in aliquot_pools. example.yaml has one of each kind.
pools: []

# The ConfigMap gpu-pools-time-slicing, with the profile aliquot-time-sliced-<replicas>
# for each time-sliced pool. Name it in the GPU Operator's devicePlugin.config.name,
# and label the pool's nodes nvidia.com/device-plugin.config=<profile>.
profiles:
  create: true
  namespace: gpu-operator

policy:
  # off, warn or refuse
  action: "off"
  # Decides what counts as opting out of the enforcer.
  sharingMode: NonMemoryEnforced
  # Where the GPU Operator, KAI and the conformance suite run GPU pods of their own.
  stackNamespaces:
    - gpu-operator
    - kai-resource-reservation
    - kai-scale-adjust
    - aliquot-system
    - aliquot-conformance
  # Any others that the policy passes over.
  exemptNamespaces: []
