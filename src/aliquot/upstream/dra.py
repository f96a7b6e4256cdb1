"""What the GPU Operator does about pods that get a GPU by Dynamic Resource Allocation (DRA)."""

# Source: NVIDIA/gpu-operator@v26.7.0 controllers/nodelabeling_controller.go
GPU_DRA_DRIVER = "gpu.nvidia.com"

# Source: NVIDIA/gpu-operator@v26.7.0 cmd/gpu-operator/main.go
OPERATOR_EVICTS_DRA_PODS = "v26.7.0"
"""From this version, a driver restart evicts each pod with a claim on that driver, unless for admin access."""
