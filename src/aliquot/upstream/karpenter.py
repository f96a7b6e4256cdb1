"""The names and messages of Karpenter's that aliquot reads."""

import re

# The group is also the prefix of Karpenter's own taints.
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/apis/apis.go pkg/apis/v1/labels.go pkg/apis/v1/taints.go
PREFIX = "karpenter.sh/"
POOL_LABEL = f"{PREFIX}nodepool"
INITIALIZED_LABEL = f"{PREFIX}initialized"
DISRUPTED_TAINT = f"{PREFIX}disrupted"

# Source: aws/karpenter-provider-aws@v1.14.1 pkg/apis/v1/labels.go
AWS_GPU_COUNT_LABEL = "karpenter.k8s.aws/instance-gpu-count"
AWS_GPU_MANUFACTURER_LABEL = "karpenter.k8s.aws/instance-gpu-manufacturer"
AWS_MACHINE_LABELS = ("instance-category", "instance-family")
"""These labels are given without their group, which EKS Auto Mode replaces with its own."""
# Source: Azure/karpenter-provider-azure@v1.14.2 pkg/apis/v1beta1/labels.go
AZURE_GPU_COUNT_LABEL = "karpenter.azure.com/sku-gpu-count"
AZURE_MACHINE_LABELS = ("sku-family", "sku-name")

# The labels that an autoscaler knows before it starts a node, and the machine types that have GPUs.
# Source: kubernetes/api@v0.34.3 core/v1/well_known_labels.go
# Source: aws/karpenter-provider-aws@v1.14.1 pkg/apis/v1/labels.go
# Source: Azure/karpenter-provider-azure@v1.14.2 pkg/apis/v1beta1/labels.go
CLOUD_LABEL = re.compile(r"([\w.-]+\.)?(kubernetes\.io|amazonaws\.com|azure\.com|k8s\.aws)/|karpenter\.")
MACHINE_LABELS = ("instance-type", *AWS_MACHINE_LABELS, *AZURE_MACHINE_LABELS)
GPU_MACHINE = re.compile(r"[gp]\d?|[gp]r?\d\w*(\.\w+)?|N|Standard_N\w+")

# The reasons of events.
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/events/reason.go
NOMINATED = "Nominated"
FAILED_SCHEDULING = "FailedScheduling"
INSUFFICIENT_CAPACITY = "InsufficientCapacityError"
NO_COMPATIBLE_INSTANCE_TYPES = "NoCompatibleInstanceTypes"

# The conditions of a NodeClaim, in the order in which they come true.
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/apis/v1/nodeclaim_status.go
LAUNCHED, REGISTERED, INITIALIZED = CLAIM_STEPS = ("Launched", "Registered", "Initialized")
# Reasons for which a NodeClaim is not Initialized.
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/controllers/nodeclaim/lifecycle/initialization.go
RESOURCE_NOT_REGISTERED = "ResourceNotRegistered"
STARTUP_TAINTS_EXIST = "StartupTaintsExist"
# The reason of a condition that no controller has set yet, from a dependency of Karpenter's.
# Source: awslabs/operatorpkg@4da4c353c5fa status/condition_set.go
AWAITING_RECONCILIATION = "AwaitingReconciliation"

# The conditions of a NodePool. It is Ready if the first two hold. A NodeOverlay has the first too.
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/apis/v1/nodepool_status.go pkg/apis/v1alpha1/nodeoverlay_status.go
VALIDATION_SUCCEEDED = "ValidationSucceeded"
NODE_CLASS_READY = "NodeClassReady"
NODE_REGISTRATION_HEALTHY = "NodeRegistrationHealthy"
# The reason for which an overlay loses to another.
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/controllers/nodeoverlay/controller.go
CONFLICT = "Conflict"

# The key that counts nodes in a NodePool's limits and resources.
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/utils/resources/resources.go
NODES_RESOURCE = "nodes"

# Messages. They add detail to an event whose reason has already said what happened.
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/controllers/provisioning/scheduling/events.go
NOMINATED_CLAIM = re.compile(r"\bnodeclaim/([a-z0-9.-]+)")
NOMINATED_NODE = re.compile(r"\bnode/([a-z0-9.-]+)")
# FailedScheduling has one objection for each NodePool.
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/controllers/provisioning/scheduling/scheduler.go
OBJECTION_SEPARATOR = "; "
AT_LIMIT = re.compile(r"exceed limits for nodepool|node limits have been exhausted for nodepool")
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/scheduling/taints.go pkg/controllers/provisioning/scheduling/nodeclaim.go
NOT_FOR_THE_POD = re.compile(r"did not tolerate|incompatible requirements")
