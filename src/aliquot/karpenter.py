"""The names and messages of Karpenter's that aliquot reads.

Unless a source says otherwise, its path is in kubernetes-sigs/karpenter at v1.14.1.
"""

import re

# pkg/apis/v1/labels.go. The group is also the prefix of Karpenter's own taints, in pkg/apis/v1/taints.go.
PREFIX = "karpenter.sh/"
POOL_LABEL = f"{PREFIX}nodepool"
# pkg/apis/v1/taints.go
DISRUPTED_TAINT = f"{PREFIX}disrupted"

# aws/karpenter-provider-aws v1.14.1, pkg/apis/v1/labels.go
AWS_GPU_COUNT_LABEL = "karpenter.k8s.aws/instance-gpu-count"
AWS_GPU_MANUFACTURER_LABEL = "karpenter.k8s.aws/instance-gpu-manufacturer"
AWS_MACHINE_LABELS = ("instance-category", "instance-family")
"""Without their group, which EKS Auto Mode replaces with its own."""
# Azure/karpenter-provider-azure v1.14.2, pkg/apis/v1beta1/labels.go
AZURE_GPU_COUNT_LABEL = "karpenter.azure.com/sku-gpu-count"
AZURE_MACHINE_LABELS = ("sku-family", "sku-name")

# The reasons of events, in pkg/events/reason.go.
NOMINATED = "Nominated"
FAILED_SCHEDULING = "FailedScheduling"
INSUFFICIENT_CAPACITY = "InsufficientCapacityError"
NO_COMPATIBLE_INSTANCE_TYPES = "NoCompatibleInstanceTypes"

# The conditions of a NodeClaim, in the order in which they come true: pkg/apis/v1/nodeclaim_status.go.
LAUNCHED, REGISTERED, INITIALIZED = CLAIM_STEPS = ("Launched", "Registered", "Initialized")
# Reasons for which a NodeClaim is not Initialized: pkg/controllers/nodeclaim/lifecycle/initialization.go.
RESOURCE_NOT_REGISTERED = "ResourceNotRegistered"
STARTUP_TAINTS_EXIST = "StartupTaintsExist"
# The reason of a condition that no controller has set yet: status/condition_set.go in Karpenter's dependency
# awslabs/operatorpkg, at 4da4c353c5fa.
AWAITING_RECONCILIATION = "AwaitingReconciliation"

# The conditions of a NodePool, in pkg/apis/v1/nodepool_status.go. It is Ready if the first two hold. A NodeOverlay
# has the first too, in pkg/apis/v1alpha1/nodeoverlay_status.go.
VALIDATION_SUCCEEDED = "ValidationSucceeded"
NODE_CLASS_READY = "NodeClassReady"
NODE_REGISTRATION_HEALTHY = "NodeRegistrationHealthy"
# The reason for which an overlay loses to another: pkg/controllers/nodeoverlay/controller.go.
CONFLICT = "Conflict"

# The key that counts nodes in a NodePool's limits and resources: pkg/utils/resources/resources.go.
NODES_RESOURCE = "nodes"

# Messages. They add detail to an event whose reason has already said what happened.
# pkg/controllers/provisioning/scheduling/events.go
NOMINATED_CLAIM = re.compile(r"\bnodeclaim/([a-z0-9.-]+)")
NOMINATED_NODE = re.compile(r"\bnode/([a-z0-9.-]+)")
# pkg/controllers/provisioning/scheduling/scheduler.go. FailedScheduling has one objection for each NodePool.
OBJECTION_SEPARATOR = "; "
AT_LIMIT = re.compile(r"exceed limits for nodepool|node limits have been exhausted for nodepool")
# pkg/scheduling/taints.go and pkg/controllers/provisioning/scheduling/nodeclaim.go
NOT_FOR_THE_POD = re.compile(r"did not tolerate|incompatible requirements")
