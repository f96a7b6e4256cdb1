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

# The right to make a dry run of a pod in any namespace, which admission.next-pod needs. An admission policy keeps it
# from creating real pods, so it is granted only on Kubernetes 1.30 and later.
dryRunsEverywhere: true

# For example those that KAI's global.namespaceLabelSelector asks for.
namespaceLabels: {}

# Where the suite reads the enforcer's metrics. It must exist. By default gpu-fractioning under NvFractions,
# and kai-resource-isolator under HamiCore.
enforcerNamespace: ""

# Where it reads the DCGM exporter. It must exist. By default Helm looks for gpu-operator and nvidia-gpu-operator on
# the cluster, which it cannot do under `helm template` or Argo CD: set it there. Set it also in a mode with no
# enforcer, or the report shows no card's use.
gpuOperatorNamespace: ""

# A CronJob that runs the suite from inside the cluster, as the chart's ServiceAccount.
nightly:
  enabled: false
  # Required: the cluster's name in the inventory.
  cluster: ""
  # Required: an image built from the Containerfile.
  image: ""
  imagePullSecrets: []
  # The cluster's aliquot_* variables, with no Ansible templates in them. aliquot_pins is required.
  # The context, the kubeconfig and the sharing mode are filled in. `aliquot values CLUSTER nightly` prints the rest.
  variables: {}
  # File name: content, for the variables that name files. Relative paths start among these.
  files: {}

  schedule: "17 2 * * *"
  timeZone: Etc/UTC
  suspend: false

  # As the options of `aliquot conform`.
  profile: full
  checks: []
  # Id or pattern: reason. It adds to any aliquot_skip_checks among the variables.
  skip: {}
  optIn: []
  waits: {}
  timeoutSeconds: 7200
  # Leave GPU memory use out of the report's page, and do not read it.
  noUsage: false

  # Close each node on which a failure stands. It needs Kubernetes 1.30, and aliquot_node_admission among the variables.
  quarantine:
    enabled: false
    # The most of a pool's nodes that may then be closed, cordoned or NotReady, rounded down.
    maxPercent: 25

  pushgateway:
    url: ""
    # Or a Secret in the namespace aliquot-conformance. Its key `url` may hold a user and a password.
    secret: ""

  # Null on OpenShift, which assigns one.
  runAsUser: 65532
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  podAnnotations:
    # Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/FAQ.md
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    # Source: kubernetes-sigs/karpenter@v1.14.1 pkg/apis/v1/labels.go
    karpenter.sh/do-not-disrupt: "true"

# A Deployment in aliquot-system that proves each node with the admission taint, and opens it. It needs Kubernetes 1.30.
admission:
  enabled: false
  # Each of these five is as under nightly, and nightly's is used if it is empty.
  # The variables need aliquot_node_admission: true. A pull Secret must be in aliquot-system too.
  cluster: ""
  image: ""
  imagePullSecrets: []
  variables: {}
  files: {}

  # Only publish the condition, for the Node Readiness Controller. The admitter then has no right to change a taint.
  conditionOnly: false
  # How many nodes it proves at a time.
  parallel: 8
  waits: {}
  # The namespace of KAI's scaling pods, where KAI has cluster autoscaling on. It must exist. By default Helm looks for
  # kai-scale-adjust on the cluster, which it cannot do under `helm template` or Argo CD: set it there.
  scalingNamespace: ""
  # Let it nominate a waiting pod for the node that it proves, so that Karpenter launches no second node meanwhile.
  # With `auto`, it may if the cluster has Karpenter's API, which `helm template` cannot see: set true there.
  karpenter: auto

  # One holds the Lease, and any other stands by.
  replicas: 1
  # Null on OpenShift, which assigns one.
  runAsUser: 65532
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  priorityClassName: ""
  nodeSelector: {}
  # It always tolerates the admission taint, so that it can start on a cluster whose nodes are all closed.
  tolerations: []
  podAnnotations: {}

  # A ServiceMonitor for its metrics. It needs the Prometheus Operator.
  serviceMonitor:
    enabled: false
    # Those that your Prometheus selects monitors by.
    labels: {}

# The rules of files/alerts.yml as a PrometheusRule, and with admission also those of files/admission-alerts.yml.
# It needs the Prometheus Operator.
alerts:
  enabled: false
  # Those that your Prometheus selects rules by.
  labels: {}

# GPU memory by card, team and pod, from the exporters that your Prometheus scrapes.
usage:
  # The recording rules of files/usage-rules.yml as a PrometheusRule. It needs the Prometheus Operator.
  rules:
    enabled: false
    # Those that your Prometheus selects rules by.
    labels: {}
  # files/usage-dashboard.json in a ConfigMap, for Grafana's sidecar. It needs the rules.
  dashboard:
    enabled: false
    # Where the sidecar looks. By default aliquot-conformance.
    namespace: ""
    labels:
      grafana_dashboard: "1"
