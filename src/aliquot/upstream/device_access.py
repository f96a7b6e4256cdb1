"""These are the ways in which a container can ask for GPUs outside the scheduler, or change HAMi-core's limit."""

import re

# Source: NVIDIA/nvidia-container-toolkit@v1.20.0 internal/config/image/cuda_image.go internal/config/image/devices.go
ALL_DEVICES, NO_RUNTIME, NO_DEVICES = "all", "void", "none"
DEVICE_MOUNT_ROOT = "/var/run/nvidia-container-devices"
"""A toolkit that is set to accept it gives a container each GPU whose name is mounted in this folder."""
# Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk-installer/toolkit/toolkit.go
TOOLKIT_ACCEPTS_MOUNTS = "ACCEPT_NVIDIA_VISIBLE_DEVICES_AS_VOLUME_MOUNTS"
# Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk-installer/container/runtime/nri/plugin.go
NRI_DEVICES_ANNOTATION = "nvidia.cdi.k8s.io"
"""With NRI's scope after it, this annotation names the CDI devices that the toolkit's NRI plugin injects."""
MANAGEMENT_CDI_KIND = "management.nvidia.com/gpu"
"""The NRI plugin gives devices of this kind only to the namespaces that it is told to trust."""

# Source: https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/docker-specialized.html
CUDA_BASE_IMAGE = re.compile(r"(^|/)nvidia/cuda([:@]|$)")
"""These images set NVIDIA_VISIBLE_DEVICES to `all`. So do those built on them, which a name does not show."""

# Source: linkerd/linkerd2@19808170 pkg/k8s/labels.go
# Source: kumahq/kuma@0c312674 pkg/plugins/runtime/k8s/util/names.go
# Source: hashicorp/consul-k8s@0027b7e2 control-plane/connect-inject/webhook/mesh_webhook.go
# Source: GoogleCloudPlatform/gcs-fuse-csi-driver@01870a9d pkg/webhook/sidecar_spec.go
PROXY_CONTAINER = re.compile(r"(^|-)proxy$|^(kuma-sidecar|consul-dataplane|gke-gcsfuse-sidecar)$")
"""Webhooks give these names to the containers that they inject. Most end as `linkerd-proxy` and `istio-proxy` do."""
# Argo Workflows puts this container before the user's, in each pod that has the label.
# Source: argoproj/argo-workflows@02b58a18 workflow/common/common.go
ARGO_HELPER, ARGO_WORKFLOW_LABEL = "wait", "workflows.argoproj.io/workflow"

# Source: Project-HAMi/KAI-resource-isolator@1609f2fc cmd/webhook/main.go
PRELOAD_SUB_PATH = "ld.so.preload"
# Source: Project-HAMi/HAMi-core@8f3a89c src/libvgpu.c
HAMI_LIBRARY_FILE = "libvgpu.so"
HAMI_REDIRECT = "CUDA_REDIRECT"
"""HAMi-core looks for its hooks in the library that this variable names."""
# Source: Project-HAMi/HAMi-core@8f3a89c src/cuda/hook.c
DRIVER_LIBRARY = "libcuda.so"
# Source: Project-HAMi/HAMi-core@8f3a89c src/multiprocess/multiprocess_memory_limit.h
HAMI_ACCOUNTS_FILE = "CUDA_DEVICE_MEMORY_SHARED_CACHE"
"""This variable names the file in which HAMi-core counts. The process that creates the file sets the limit."""
HAMI_OVERRIDE_FILE = "/overrideEnv"
"""HAMi-core sets a process's variables from this file."""
# Unconfirmed: this is the dynamic loader's variable. It only ever gives a caution.
LOADER_PRELOAD = "LD_PRELOAD"
"""The loader takes the libraries in this variable before those in /etc/ld.so.preload."""
