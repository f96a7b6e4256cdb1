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

# More labels for the suite's namespace, such as those that KAI's global.namespaceLabelSelector asks for.
namespaceLabels: {}

# Where the suite reads the enforcer's metrics. It must exist. By default gpu-fractioning under NvFractions,
# and kai-resource-isolator under HamiCore.
enforcerNamespace: ""

# Where the suite reads the DCGM exporter. It must exist. By default Helm looks for gpu-operator and nvidia-gpu-operator on
# the cluster, which it cannot do under `helm template` or Argo CD: set it there. Set it also in a mode with no
# enforcer, or the report shows no card's use.
gpuOperatorNamespace: ""

# A CronJob that runs the suite from inside the cluster, as the chart's ServiceAccount.
nightly:
  # Whether to install the CronJob.
  enabled: false
  # Required: the cluster's name in the inventory.
  cluster: ""
  # Required: an image built from the Containerfile.
  image: ""
  # The names of pull Secrets for that image, in the namespace aliquot-conformance.
  imagePullSecrets: []
  # The cluster's aliquot_* variables, with no Ansible templates in them. aliquot_pins is required.
  # The context, the kubeconfig and the sharing mode are filled in. `aliquot values CLUSTER nightly` prints the rest.
  variables: {}
  # The content of each file that the variables name, by the file's name. Relative paths start among these.
  files: {}

  # When it runs, in cron's format.
  schedule: "17 2 * * *"
  # The time zone of the schedule.
  timeZone: Etc/UTC
  # Whether to start no runs for now.
  suspend: false

  # Which checks it runs: read-only, smoke or full.
  profile: full
  # Only the checks with these ids or patterns. By default all of the profile.
  checks: []
  # The reason for each check id or pattern that is skipped. It adds to any aliquot_skip_checks among the variables.
  skip: {}
  # The features of `aliquot conform --opt-in`. For exec and reclaim, also grant the right under optIn.
  optIn: []
  # Deadlines to override, in seconds by their names, as with `aliquot conform --wait`.
  waits: {}
  # How long the suite may run.
  timeoutSeconds: 7200
  # Leave GPU memory use out of the report's page, and do not read it.
  noUsage: false

  # Close each node on which a failure stands. It needs Kubernetes 1.30, and aliquot_node_admission among the variables.
  quarantine:
    # Whether a run closes failed nodes. That evicts nobody.
    enabled: false
    # The most of a pool's nodes that may then be closed, cordoned or NotReady, rounded down.
    maxPercent: 25

  pushgateway:
    # The Pushgateway to which each run pushes its metrics. It must hold no login.
    url: ""
    # In place of the url, a Secret in the namespace aliquot-conformance. Its key `url` may hold a user and a password.
    secret: ""

  # The user id of its container. Set null on OpenShift, which assigns one.
  runAsUser: 65532
  # The requests and limits of its container.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  # The labels of the nodes on which its pod may run. It needs no GPU.
  nodeSelector: {}
  # The tolerations of its pod.
  tolerations: []
  # The annotations of its pod.
  podAnnotations:
    # Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/FAQ.md
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    # Source: kubernetes-sigs/karpenter@v1.14.1 pkg/apis/v1/labels.go
    karpenter.sh/do-not-disrupt: "true"

# A Deployment in aliquot-system that proves each node with the admission taint, and opens it. It needs Kubernetes 1.30.
admission:
  # Whether to install the admitter.
  enabled: false
  # The cluster's name in the inventory. By default nightly.cluster.
  cluster: ""
  # An image built from the Containerfile. By default nightly.image.
  image: ""
  # The names of pull Secrets in aliquot-system. By default nightly.imagePullSecrets.
  imagePullSecrets: []
  # The cluster's aliquot_* variables, which need aliquot_node_admission: true. By default nightly.variables.
  variables: {}
  # The files that those variables name. By default nightly.files.
  files: {}

  # Only publish the condition, for the Node Readiness Controller. The admitter then has no right to change a taint.
  conditionOnly: false
  # How many nodes it proves at a time.
  parallel: 8
  # Deadlines of the proof to override, in seconds by their names.
  waits: {}
  # The namespace of KAI's scaling pods, where KAI has cluster autoscaling on. It must exist. By default Helm looks for
  # kai-scale-adjust on the cluster, which it cannot do under `helm template` or Argo CD: set it there.
  scalingNamespace: ""
  # Let it nominate a waiting pod for the node that it proves, so that Karpenter launches no second node meanwhile.
  # With `auto`, it may if the cluster has Karpenter's API, which `helm template` cannot see: set true there.
  karpenter: auto

  # How many pods run. One holds the Lease, and any other stands by.
  replicas: 1
  # The user id of its container. Set null on OpenShift, which assigns one.
  runAsUser: 65532
  # The requests and limits of its container.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  # The PriorityClass of its pod.
  priorityClassName: ""
  # The labels of the nodes on which its pod may run. It needs no GPU.
  nodeSelector: {}
  # More tolerations. It always tolerates the admission taint, so that it can start when all nodes are closed.
  tolerations: []
  # The annotations of its pod.
  podAnnotations: {}

  # A ServiceMonitor for its metrics. It needs the Prometheus Operator.
  serviceMonitor:
    # Whether to install the ServiceMonitor.
    enabled: false
    # The labels by which your Prometheus selects monitors.
    labels: {}

# The rules of files/alerts.yml as a PrometheusRule, and with admission also those of files/admission-alerts.yml.
# It needs the Prometheus Operator.
alerts:
  # Whether to install the alerts.
  enabled: false
  # The labels by which your Prometheus selects rules.
  labels: {}

# GPU memory by card, team and pod, from the exporters that your Prometheus scrapes.
usage:
  # The recording rules of files/usage-rules.yml as a PrometheusRule. It needs the Prometheus Operator.
  rules:
    # Whether to install the recording rules.
    enabled: false
    # The labels by which your Prometheus selects rules.
    labels: {}
  # files/usage-dashboard.json in a ConfigMap, for Grafana's sidecar. It needs the rules.
  dashboard:
    # Whether to install the dashboard.
    enabled: false
    # Where the sidecar looks. By default aliquot-conformance.
    namespace: ""
    # The labels by which the sidecar selects ConfigMaps.
    labels:
      grafana_dashboard: "1"
