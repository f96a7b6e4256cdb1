"""The types and reasons of the status conditions that upstream's operators write."""

# The reasons of a ClusterPolicy's conditions Ready and Error.
# Source: NVIDIA/gpu-operator@v26.7.0 internal/conditions/conditions.go internal/conditions/consts.go
# Source: NVIDIA/gpu-operator@v26.7.0 controllers/clusterpolicy_controller.go
POLICY_ERROR = "Error"
POLICY_RECONCILED, POLICY_NO_GPU_NODES, POLICY_OPERAND_NOT_READY = (
    "Reconciled",
    "NoGPUNodes",
    "OperandNotReady",
)

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/apis/kai/v1/config_types.go
KAI_DEPENDENCIES = "DependenciesFulfilled"

# A node with a broken driver or toolkit also makes the ClusterPolicy unready, and the second reason then replaces
# the first. The second is also given for a ClusterPolicy that cannot be read, while every daemon is ready.
# Source: kai-scheduler/gpu-fractioning@c449effe operator/internal/common/daemonmgr/status.go
# Source: kai-scheduler/gpu-fractioning@2e66fcc0 operator/internal/controller/dependency_checker.go
FRACTIONING_DAEMONS_UNREADY = ("ComponentNotReady", "GPUOperatorNotReady")
FRACTIONING_DAEMON_CONDITIONS = ("FractiondReady", "MpsdReady")
FRACTIONING_PODS_UNREADY = {"PartiallyAvailable", "RolloutInProgress"}
