"""The first version of upstream's software that has each behaviour that aliquot depends on.

Compare with `versions.below`. `compatibility` builds each mode's lowest versions from these.
"""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 CHANGELOG.md deployments/kai-scheduler/values.yaml
KAI_PREEMPTION_DELAY = "v0.17.0"
KAI_OPENSHIFT_VALUE = "v0.17.0"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 CHANGELOG.md
KAI_RESERVATION_TOLERATIONS = "v0.17.0"
"""A reservation pod gets the tolerations of the fraction that it is made for."""

# Unconfirmed: each change is on its release branch just after the last tag that was read (43c83f84 and 95e496b3).
KAI_RESERVATION_TOLERATIONS_BACKPORT = "v0.16.9"
KAI_COUNTS_SHARED_CLAIM_ONCE = "v0.17.1"
"""A GPU that several pods share through one DRA claim counts once against its node."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 docs/gpu-sharing/hami/README.md
KAI_HAMI_CORE = "v0.17.0"

# Source: kai-scheduler/KAI-Scheduler@066a7b65 docs/gpu-sharing/README.md
# Unconfirmed: this and the later thresholds of KAI's were read on its main branch, and not at a tag.
KAI_NV_FRACTIONS = "v0.18.0"
KAI_MODES_BY_NAME = "v0.18.0"
"""The chart takes the sharing mode by name, and shares GPUs by default."""
KAI_CONTAINER_KEYS = "v0.18"
"""A pod can request a fraction with annotations that name one container."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/node_info/node_info.go
KAI_EXACT_CARD_MEMORY = "v0.18"
"""KAI no longer rounds a card's memory down to a multiple of 100 MiB."""

# Source: kai-scheduler/KAI-Scheduler@3d6d6a54 pkg/admission/webhook/v1alpha2/nvfractions/mutation.go
KAI_LIMIT_SHORTHANDS = "v0.19"
"""A pod can set a limit with a short annotation that names no container."""

# Source: NVIDIA/gpu-operator@v25.10.0 deployments/gpu-operator/values.yaml
OPERATOR_CDI_BY_DEFAULT = "v25.10.0"
"""CDI is on by default, and `cdi.enabled` alone decides."""

# Source: NVIDIA/gpu-operator@v26.7.0 internal/predicates/restart_only.go
OPERATOR_RESTARTS_DRIVER_IN_PLACE = "v26.7.0"
"""The operator evicts nothing for a change that leaves the driver's own settings alone."""

# Source: kai-scheduler/gpu-fractioning@082a4538 README.md
OPERATOR_NV_FRACTIONS = "v26.7.1"
DRIVER_NV_FRACTIONS = "615.0"
CONTAINERD_NRI = "2.0"
OPERANDS_NV_FRACTIONS = {"toolkit": "v1.20.1", "devicePlugin": "v0.20.1"}
"""The GPU Operator's operands apply memory limits. The keys are sections of the ClusterPolicy."""

# Unconfirmed: HAMi-core's pull request 242 (ended workers) came after both. 1.1.0 may have 217 (named pools).
ISOLATORS_WITH_ACCOUNTING_GAPS = ("1.0.0", "1.1.0")
"""These are exact releases: no release with the fixes is known yet."""

# Source: kubernetes/api@v0.34.3 admissionregistration/v1/types.go
ADMISSION_POLICIES = "1.30"
"""From this Kubernetes, ValidatingAdmissionPolicy is served as v1."""
