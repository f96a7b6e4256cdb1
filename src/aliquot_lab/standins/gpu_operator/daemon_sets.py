"""The operand DaemonSets that a ClusterPolicy asks for."""

from dataclasses import dataclass

from aliquot_lab.kube.kinds import DAEMON_SET
from aliquot_lab.kube.objects import Json, compact, dig, env_of, new
from aliquot_lab.standins.gpu_operator import dcgm_exporter
from aliquot_lab.standins.gpu_operator.operands import DEPLOY
from aliquot_lab.standins.managed import PRIVILEGED, env_list, fingerprint, host_path

REVISION = "aliquot.dev/revision"
"""On the pod template, so that a pod shows which template it was made from."""


@dataclass(frozen=True)
class Operand:
    """One operand. ``key`` is its section of the ClusterPolicy; ``awaits`` are validated before it starts."""

    key: str
    state: str
    label: str
    name: str
    container: str
    awaits: tuple[str, ...]


DRIVER = Operand("driver", "state-driver", "driver", "nvidia-driver-daemonset", "nvidia-driver-ctr", ())
TOOLKIT = Operand(
    "toolkit",
    "state-container-toolkit",
    "container-toolkit",
    "nvidia-container-toolkit-daemonset",
    "nvidia-container-toolkit-ctr",
    ("driver",),
)
VALIDATOR = Operand(
    "validator",
    "state-operator-validation",
    "operator-validator",
    "nvidia-operator-validator",
    "nvidia-operator-validator",
    ("driver", "toolkit", "cuda", "plugin"),
)


def _after_toolkit(key: str, state: str, label: str, name: str, container: str = "") -> Operand:
    return Operand(key, state, label, name, container or name, ("toolkit",))


MIG_MANAGER = _after_toolkit("migManager", "state-mig-manager", "mig-manager", "nvidia-mig-manager")
MPS_DAEMON = _after_toolkit(
    "devicePlugin", "state-mps-control-daemon", "device-plugin", "nvidia-device-plugin-mps-control-daemon"
)
OPERANDS = (
    DRIVER,
    TOOLKIT,
    VALIDATOR,
    _after_toolkit(
        "devicePlugin",
        "state-device-plugin",
        "device-plugin",
        "nvidia-device-plugin-daemonset",
        "nvidia-device-plugin",
    ),
    MPS_DAEMON,
    _after_toolkit("dcgmExporter", "state-dcgm-exporter", "dcgm-exporter", "nvidia-dcgm-exporter"),
    _after_toolkit("gfd", "gpu-feature-discovery", "gpu-feature-discovery", "gpu-feature-discovery"),
    MIG_MANAGER,
)


def uses_cdi(policy: Json) -> bool:
    return bool(dig(policy, "spec", "cdi", "enabled", default=True))


def uses_nri(policy: Json) -> bool:
    return uses_cdi(policy) and bool(dig(policy, "spec", "cdi", "nriPluginEnabled"))


def runtime_class(policy: Json) -> str:
    return str(dig(policy, "spec", "operator", "runtimeClass", default="nvidia"))


def daemon_set(operand: Operand, policy: Json, namespace: str, os_tag: str) -> Json:
    spec = policy["spec"]
    section, shared = spec.get(operand.key, {}), spec.get("daemonsets", {})
    main: Json = PRIVILEGED | {
        "name": operand.container,
        "image": _image(section),
        "command": [operand.container],
        "env": env_list(_settings(operand, policy) | env_of(section)),
    }
    inits = [
        PRIVILEGED
        | {
            "name": f"{layer}-validation",
            "image": _image(spec.get("validator", {})),
            "command": ["nvidia-validator"],
            "env": env_list({"COMPONENT": layer}),
        }
        for layer in operand.awaits
    ]
    if operand is DRIVER:
        main["image"] += f"-{os_tag}"
        main["startupProbe"] = {"exec": {"command": ["nvidia-smi"]}}
        inits = [PRIVILEGED | {"name": "k8s-driver-manager", "image": _image(section.get("manager", {}))}]
    needs_runtime = operand not in (DRIVER, TOOLKIT) and not uses_nri(policy)
    selector = {DEPLOY + operand.label: "true"}
    if operand is MPS_DAEMON:
        selector["nvidia.com/mps.capable"] = "true"
    pod = {
        "nodeSelector": selector,
        "tolerations": shared.get("tolerations"),
        "priorityClassName": shared.get("priorityClassName"),
        "runtimeClassName": runtime_class(policy) if needs_runtime else None,
        "imagePullSecrets": [{"name": name} for name in section.get("imagePullSecrets", [])],
        "initContainers": inits,
        "containers": [main],
        "volumes": [host_path("run-nvidia", "/run/nvidia")],
    }
    labels = shared.get("labels", {}) | {"app": operand.name, "app.kubernetes.io/managed-by": "gpu-operator"}
    if operand is DRIVER:
        labels["app.kubernetes.io/component"] = "nvidia-driver"
    body = {
        "selector": {"matchLabels": {"app": operand.name}},
        "updateStrategy": {"type": "OnDelete" if operand is DRIVER else "RollingUpdate"},
        "template": {
            "metadata": {"labels": labels, "annotations": {REVISION: fingerprint([labels, pod])}},
            "spec": compact(pod),
        },
    }
    return new(DAEMON_SET, operand.name, namespace, owner=policy, labels=labels, spec=body)


def _image(section: Json) -> str:
    version = section.get("version", "")
    separator = "@" if version.startswith("sha256:") else ":"
    return f"{section.get('repository')}/{section.get('image')}{separator}{version}"


def _settings(operand: Operand, policy: Json) -> dict[str, str]:
    """Return the variables by which the operator passes the policy on. The user's ``env`` overrides them."""
    cdi = uses_cdi(policy)
    discovery = {"MIG_STRATEGY": dig(policy, "spec", "mig", "strategy", default="single")}
    if profiles := dig(policy, "spec", "devicePlugin", "config"):
        discovery |= {"CONFIG_MAP": profiles.get("name", ""), "DEFAULT_CONFIG": profiles.get("default", "")}
    by_operand = {
        "toolkit": {
            "CDI_ENABLED": str(cdi).lower(),
            "ENABLE_NRI_PLUGIN": str(uses_nri(policy)).lower(),
            "NVIDIA_RUNTIME_NAME": runtime_class(policy),
            "NVIDIA_RUNTIME_SET_AS_DEFAULT": str(not cdi).lower(),
        },
        "devicePlugin": discovery | {"DEVICE_LIST_STRATEGY": "cdi-annotations,cdi-cri" if cdi else "envvar"},
        "gfd": discovery,
        "dcgmExporter": dcgm_exporter.LAB_SETTINGS,
    }
    return by_operand.get(operand.key, {})
