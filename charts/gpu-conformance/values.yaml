# Required: the cluster's aliquot_sharing_mode. It sets the namespace's Pod Security level, and which reads are granted.
sharingMode: ""

# Rights for the suite's --opt-in features of the same names.
optIn:
  # Run commands in any pod of the cluster. That is as good as being any of them.
  exec: false
  # Create a queue with a real GPU quota.
  reclaim: false

# Users, groups or ServiceAccounts that get the same rights as the chart's own ServiceAccount.
subjects: []

# For example those that KAI's global.namespaceLabelSelector asks for.
namespaceLabels: {}

# Where the suite reads the enforcer's metrics. It must exist. By default gpu-fractioning under NvFractions,
# and kai-resource-isolator under HamiCore.
enforcerNamespace: ""
