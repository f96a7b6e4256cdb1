"""Our values for the GPU Operator's chart."""

from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR, Spec
from aliquot.upstream.catalog import mirrored
from aliquot.upstream.object_names import NFD
from aliquot.upstream.platforms import NODE_IMAGES, PLATFORMS
from aliquot.util.trees import Tree, dig, nest
from aliquot.values import time_slicing
from aliquot.values.wiring import GPU_TOLERATION, Wiring

# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/values.yaml
_CONTROL_PLANE = {
    "key": "node-role.kubernetes.io/control-plane",
    "operator": "Equal",
    "value": "",
    "effect": "NoSchedule",
}
# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/values.yaml
_REPOSITORIES = {
    "nvcr.io/nvidia": ("operator", "validator", "nodeStatusExporter", "driver", "devicePlugin", "gfd"),
    "nvcr.io/nvidia/k8s": ("toolkit", "dcgmExporter"),
    "nvcr.io/nvidia/cloud-native": ("driver.manager", "migManager", "dcgm", "gds", "gdrcopy"),
}
"""The chart has no global registry."""
# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/values.yaml
_FOR_VIRTUAL_MACHINES = {
    "nvcr.io/nvidia": ("sandboxDevicePlugin",),
    "nvcr.io/nvidia/cloud-native": (
        "ccManager",
        "kataSandboxDevicePlugin",
        "vfioManager",
        "vfioManager.driverManager",
        "vgpuDeviceManager",
        "vgpuManager.driverManager",
    ),
}


def values(spec: Spec, wiring: Wiring) -> Tree:
    flat: dict[str, object] = dict(NODE_IMAGES[wiring.node_image].operator_values)
    if wiring.operator_driver:
        flat["driver.version"] = spec.driver_version
    if flat.get("toolkit.enabled", True) and (variables := _toolkit_env(spec, wiring)):
        flat["toolkit.env"] = [{"name": name, "value": value} for name, value in variables.items()]
    flat["daemonsets.tolerations"] = wiring.tolerations
    if wiring.tolerations != [GPU_TOLERATION]:
        flat[f"{NFD}.worker.tolerations"] = [_CONTROL_PLANE, *wiring.tolerations]
    return nest(flat | time_slicing.operator_values(spec) | _image_sources(spec))


def _toolkit_env(spec: Spec, wiring: Wiring) -> dict[str, str]:
    if not wiring.nri_plugin:
        return dict(PLATFORMS[wiring.platform].toolkit_env)
    # The plugin leaves containerd's configuration alone, but hands management devices only to listed namespaces.
    daemons = [part.namespace for part in spec.stack if part.name in (GPU_FRACTIONING, HAMI_ISOLATOR)]
    # Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk-installer/main.go
    return {"NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES": ",".join(daemons)} if daemons else {}


def _image_sources(spec: Spec) -> dict[str, object]:
    flat: dict[str, object] = {}
    runs_machines = dig(spec.components[GPU_OPERATOR].values, "sandboxWorkloads.enabled")
    for repository, operands in (
        *_REPOSITORIES.items(),
        *(_FOR_VIRTUAL_MACHINES.items() if runs_machines else ()),
    ):
        for operand in operands:
            if spec.registry:
                flat[f"{operand}.repository"] = mirrored(repository, spec.registry)
            if spec.pull_secrets and "." not in operand:  # a manager shares its operand's pod
                flat[f"{operand}.imagePullSecrets"] = list(spec.pull_secrets)
    if spec.registry:
        # Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/charts/node-feature-discovery/values.yaml
        flat[f"{NFD}.image.repository"] = mirrored(f"registry.k8s.io/nfd/{NFD}", spec.registry)
    if spec.pull_secrets:
        flat[f"{NFD}.imagePullSecrets"] = spec.pull_secret_references
    return flat
