"""These are the ways in which KAI's pod grouper treats the kinds of workload, where it departs from its default."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/constants/constants.go
PRIORITY_LABEL, DEFAULT_PRIORITY_CLASS = "priorityClassName", "train"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/hub/hub.go pkg/podgrouper/podgrouper/plugins/constants/constants.go
PRIORITY_CLASS_OF_KIND = {
    ("apps", "Deployment"): "inference",
    ("serving.knative.dev", "Service"): "inference",
    ("kubeflow.org", "Notebook"): "build",
}
KUBEFLOW_GROUP, RAY_GROUP = "kubeflow.org", "ray.io"
LEADER_WORKER_GROUP, JOB_SET_GROUP = "leaderworkerset.x-k8s.io", "jobset.x-k8s.io"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/kubeflow/pytorch/pytorch_grouper.go
KUBEFLOW_MINIMUMS = ("spec.runPolicy.schedulingPolicy.minAvailable", "spec.elasticPolicy.minReplicas")
"""The first of these fields that is set gives the size of the gang. Without any, it is all the pods."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/jobset/jobset_grouper.go
JOB_SET_IN_ORDER = "InOrder"
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/leaderworkerset/lws_grouper.go
LEADER_FIRST = "LeaderReady"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/apis/scheduling/v2alpha2/podgroup_types.go
PREEMPTIBLE = "preemptible"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/hub/hub.go pkg/podgrouper/podgrouper/plugins/cronjobs/crobjob-grouper.go
KINDS_WITHOUT_GANGS = {("batch", "CronJob")}
"""A CronJob's Job goes to the default grouper and not to that of Jobs, so its annotation for a gang has no effect."""

# Unconfirmed: this was read on KAI's main branch, and not at a tag.
DEPLOYMENT_GANGS_FROM = "v0.18"
"""From this version a Deployment is one PodGroup, and takes the annotation for a gang's minimum."""

# Unconfirmed: these follow the projects' manuals, and none of their controllers was run.
KNATIVE_MINIMUMS = ("autoscaling.knative.dev/min-scale", "autoscaling.knative.dev/minScale")
"""Either annotation of a template gives the fewest pods that Knative keeps."""
SCALER_MINIMUMS = {"HorizontalPodAutoscaler": "minReplicas", "ScaledObject": "minReplicaCount"}
"""The field in which Kubernetes' scaler, and KEDA's, hold the fewest replicas of their scaleTargetRef."""
RUNTIME_KINDS = ("ServingRuntime", "ClusterServingRuntime", "TrainingRuntime", "ClusterTrainingRuntime")
"""KServe and Kubeflow Trainer keep a part of a pod in these. Only another object, which completes it, has pods."""
POLICY_GROUPS = ("kyverno.io", "gatekeeper.sh")
"""The objects of these API groups, and of those under them, hold patterns that look like pods."""
