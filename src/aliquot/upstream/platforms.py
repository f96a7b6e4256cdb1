"""Lists what differs between Kubernetes distributions and between node images."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from aliquot.upstream import karpenter
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

# Source: rancher/rke2@6ce1a801 Dockerfile
_K3S_SOCKET = "/run/k3s/containerd/containerd.sock"
# Source: NVIDIA/cloud-native-docs@52dcb7b8 gpu-operator/google-gke.rst
_COS_DIRECTORY = "/home/kubernetes/bin/nvidia"
# Source: GoogleCloudPlatform/container-engine-accelerators@068b15a9 nvidia-driver-installer/cos/daemonset-preloaded.yaml
COS_INSTALLER = ("kube-system", "nvidia-driver-installer")
GKE_DRIVER_LABEL = "cloud.google.com/gke-gpu-driver-version"
"""Google's DaemonSet keeps off a node that has this label, since GKE installs the driver there."""

COS_INSTALLER_MANIFEST = (
    "https://raw.githubusercontent.com/GoogleCloudPlatform/container-engine-accelerators/master/"
    "nvidia-driver-installer/cos/daemonset-preloaded.yaml"
)

# Source: https://github.com/Kong/kong-operator/issues/239
# Source: https://github.com/Azure/AKS/issues/1771
AKS_WEBHOOK_EXCLUSIONS: tuple[Tree, ...] = (
    {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
    {"key": "control-plane", "operator": "DoesNotExist"},
    {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
)
"""AKS's admissions enforcer adds these to every webhook's namespaceSelector, again after each write."""


@dataclass(frozen=True)
class Platform:
    """A Kubernetes distribution: how to detect it, and the settings that it needs."""

    effect: str
    """What changes on it, for docs/how-to/platforms.md."""
    version_mark: str | None = None
    """Part of the API server's or a kubelet's version that identifies the platform."""
    label_mark: str | None = None
    """The start of a node label that identifies it."""
    api_group: str | None = None
    toolkit_env: Mapping[str, str] = field(default_factory=dict)
    cri_socket: str | None = None
    rations_critical_priority: bool = False
    """Whether a namespace needs a ResourceQuota before its pods may use the system PriorityClasses."""
    olm_namespace: str | None = None
    """Where OLM runs the GPU Operator, on a platform where it is never ours to install."""
    gpu_count_label: str | None = None
    """The label by which its Karpenter provider gives an instance type's number of GPUs."""
    has_own_node_images: bool = False
    """Whether its usual GPU image is not a standard one, so that values depend on reading the nodes."""
    startup_taint: str = "Add {key}:NoSchedule to the kubelet's registerWithTaints."
    """How a node is born with a taint that a controller may later remove."""
    keeps_pool_taints: bool = False
    """Whether it forbids removing a node pool's ordinary taints through the Kubernetes API."""


PLATFORMS = {
    # Source: NVIDIA/gpu-operator@v26.7.0 vendor/github.com/openshift/api/config/v1/register.go
    # Source: NVIDIA/cloud-native-docs@52dcb7b8 openshift/gpu-operator-with-precompiled-drivers.rst
    "openshift": Platform(
        "the GPU Operator belongs to OLM, in `nvidia-gpu-operator`, and is only verified; KAI and the fractioning "
        "operator get their SCCs; before GPU Operator v25.10.0 fraction pods get no runtime class",
        api_group="config.openshift.io",
        olm_namespace="nvidia-gpu-operator",
    ),
    # Source: rancher/rke2@6ce1a801 channels.yaml
    # Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk-installer/container/runtime/runtime.go
    "rke2": Platform(
        "the toolkit and fractiond use RKE2's containerd socket",
        version_mark="+rke2",
        startup_taint="Add {key}:NoSchedule to node-taint in /etc/rancher/rke2/config.yaml on the GPU nodes.",
        toolkit_env={"CONTAINERD_SOCKET": _K3S_SOCKET},
        cri_socket=_K3S_SOCKET,
    ),
    # Source: rancher/rke2@6ce1a801 developer-docs/k3s.md
    # Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk-installer/container/runtime/runtime.go
    # Unconfirmed: the path of k3s's config file follows field practice.
    "k3s": Platform(
        "the toolkit and fractiond use k3s's containerd socket and config path",
        version_mark="+k3s",
        startup_taint="Start the GPU nodes' agents with --node-taint {key}:NoSchedule.",
        toolkit_env={
            "CONTAINERD_SOCKET": _K3S_SOCKET,
            "CONTAINERD_CONFIG": "/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
        },
        cri_socket=_K3S_SOCKET,
    ),
    # Source: NVIDIA/cloud-native-docs@52dcb7b8 gpu-operator/amazon-eks.rst
    # Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/cloudprovider/aws/aws_wrapper.go
    # Source: aws/karpenter-provider-aws@1d927085 pkg/apis/v1/labels.go pkg/apis/apis.go
    "eks": Platform(
        "nothing but the node image",
        version_mark="-eks-",
        label_mark="eks.amazonaws.com/",
        startup_taint="Give the node group the taint key={key},effect=NO_SCHEDULE.",
        gpu_count_label=karpenter.AWS_GPU_COUNT_LABEL,
        has_own_node_images=True,
    ),
    # Source: NVIDIA/cloud-native-docs@52dcb7b8 gpu-operator/google-gke.rst gpu-operator/index.rst
    # Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/cloudprovider/gce/gce_cloud_provider.go
    # Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk-installer/container/runtime/runtime.go
    "gke": Platform(
        "the toolkit reads containerd's config file; a ResourceQuota admits critical pods; the isolator drops its "
        "critical priority",
        version_mark="-gke.",
        label_mark="cloud.google.com/gke-",
        toolkit_env={"RUNTIME_CONFIG_SOURCE": "file"},
        rations_critical_priority=True,
        startup_taint="Create the node pool with --node-taints {key}=true:NoSchedule.",
        has_own_node_images=True,
    ),
    # Source: Azure/karpenter-provider-azure@352646f5 pkg/apis/v1beta1/labels.go
    # Source: https://learn.microsoft.com/azure/aks/use-node-taints
    "aks": Platform(
        "nothing but the node image",
        label_mark="kubernetes.azure.com/cluster",
        gpu_count_label=karpenter.AZURE_GPU_COUNT_LABEL,
        startup_taint="Put {key}=true:NoSchedule in the pool's nodeInitializationTaints, never in --node-taints.",
        keeps_pool_taints=True,
    ),
    "generic": Platform("nothing"),
}
"""The platforms are tried in this order. `make generate` copies the names into the inventory's schema."""


@dataclass(frozen=True)
class NodeImage:
    """A node's operating system image: how to detect it, and the settings that it needs."""

    os_mark: str | None = None
    """Part of a node's `osImage` that identifies the image."""
    operator_values: Mapping[str, object] = field(default_factory=dict)
    """GPU Operator values, by dotted path."""
    isolator_directory: str | None = None
    """Where the HAMi library goes, on an image whose /usr is read-only."""


_OWN_DRIVER_AND_TOOLKIT = {"driver.enabled": False, "toolkit.enabled": False}

# Source: NVIDIA/cloud-native-docs@52dcb7b8 gpu-operator/google-gke.rst gpu-operator/microsoft-aks.rst
# Unconfirmed: no vendor's file was read for the marks in `osImage`. aliquot_node_image overrides them.
NODE_IMAGES = {
    "amazon_linux": NodeImage("Amazon Linux", _OWN_DRIVER_AND_TOOLKIT),
    "bottlerocket": NodeImage("Bottlerocket", _OWN_DRIVER_AND_TOOLKIT | {"devicePlugin.enabled": False}),
    "cos": NodeImage(
        "Container-Optimized OS",
        {
            "driver.enabled": False,
            "hostPaths.driverInstallDir": _COS_DIRECTORY,
            "toolkit.installDir": _COS_DIRECTORY,
        },
        isolator_directory=f"{_COS_DIRECTORY}/vgpu",
    ),
    "talos": NodeImage(
        "Talos",
        {**_OWN_DRIVER_AND_TOOLKIT, "hostPaths.driverInstallDir": "/usr/local"},
        isolator_directory="/var/lib/vgpu",
    ),
    "aks_gpu": NodeImage(
        None, {**_OWN_DRIVER_AND_TOOLKIT, "operator.runtimeClass": "nvidia-container-runtime"}
    ),
    "standard": NodeImage(),
}


def detect_platform(server_version: str, api_groups: Collection[str], nodes: Iterable[Tree]) -> str:
    """Return the name of the first platform whose marks the cluster has."""
    marks = {server_version}
    for node in nodes:
        marks.add(dig(node, "status.nodeInfo.kubeletVersion", ""))
        marks.update(objects.labels(node))
    for name, platform in PLATFORMS.items():
        if (
            platform.api_group in api_groups
            or (platform.version_mark and any(platform.version_mark in mark for mark in marks))
            or (platform.label_mark and any(mark.startswith(platform.label_mark) for mark in marks))
        ):
            return name
    return "generic"


def image_of(node: Tree) -> str:
    """Return the name of the node's image in NODE_IMAGES."""
    system = dig(node, "status.nodeInfo.osImage", "")
    return next(
        (name for name, image in NODE_IMAGES.items() if image.os_mark and image.os_mark in system), "standard"
    )
