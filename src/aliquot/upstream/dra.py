"""These are facts about pods that get a GPU by Dynamic Resource Allocation (DRA)."""

# Source: NVIDIA/gpu-operator@v26.7.0 controllers/nodelabeling_controller.go
GPU_DRA_DRIVER = "gpu.nvidia.com"

# Source: NVIDIA/gpu-operator@v26.7.0 cmd/gpu-operator/main.go
OPERATOR_EVICTS_DRA_PODS = "v26.7.0"
"""From this version, a driver restart evicts each pod with a claim on that driver, unless for admin access."""

# Source: kubernetes/api@v0.35.4 resource/v1/types.go resource/v1beta2/types.go resource/v1beta1/types.go
BETA_API_VERSIONS = ("resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1")
"""Before Kubernetes 1.34, DRA is served only under these."""
