"""The two DaemonSets that a GpuFractioningConfig asks for."""

from aliquot_lab.kube.kinds import DAEMON_SET
from aliquot_lab.kube.objects import Json, compact, dig, new
from aliquot_lab.kube.selectors import REQUIRED
from aliquot_lab.node import gpus
from aliquot_lab.node.container import Container
from aliquot_lab.standins.gpu_operator.upgrades import UPGRADE_STATE
from aliquot_lab.standins.managed import PRIVILEGED, PROBED, env_list, host_path

COMPONENTS = ("fractiond", "mpsd")
CLIENT_LABEL = "nvidia.com/gpu.deploy.client"
MANAGED_BY = {"app.kubernetes.io/managed-by": "gpu-fractioning"}
OUTSIDE_DRIVER_UPGRADES = [
    {"matchExpressions": [{"key": UPGRADE_STATE, "operator": "DoesNotExist"}]},
    {"matchExpressions": [{"key": UPGRADE_STATE, "operator": "In", "values": ["upgrade-done"]}]},
]


def daemon_set(operator: Container, config: Json, component: str, nri_mode: bool) -> Json:
    spec = config["spec"]
    env = {
        "SUPPORT_SM_SHARING": operator.env.get("SUPPORT_SM_SHARING", "true"),
        "NRI_PLUGIN_ENABLED": str(nri_mode).lower(),
        gpus.VISIBLE: "all",
    }
    agent = spec.get("fractioningAgent", {})
    arguments = {
        "fractiond": [
            f"--fail-open={str(agent.get('failOpen', False)).lower()}",
            f"--annotation-prefix={agent.get('annotationPrefix') or 'nvidia.com/container.'}",
            f"--retroactive-enforcement={str(agent.get('retroactiveEnforcement', True)).lower()}",
            f"--cri-socket={agent.get('criSocketPath', '/run/containerd/containerd.sock')}",
        ]
    }
    names = [component]
    if component == "fractiond" and dig(spec, "metricsAgent", "enabled", default=True):
        names.append("metricsd")
    containers = [
        compact({"name": name, "image": _image(operator, name), "args": arguments.get(name)})
        | {"env": env_list(env)}
        | PRIVILEGED
        | PROBED
        for name in names
    ]
    pod = {
        "nodeSelector": spec["nodeSelector"] | {CLIENT_LABEL: "true"},
        "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": OUTSIDE_DRIVER_UPGRADES}}},
        "tolerations": spec.get("tolerations"),
        "runtimeClassName": None if nri_mode else spec.get("runtimeClassName"),
        "serviceAccountName": operator.env["DAEMON_SERVICE_ACCOUNT_NAME"],
        "hostPID": True,
        "containers": containers,
        "volumes": [host_path("nri", "/var/run/nri"), host_path("mps", "/run/nvidia-mps")],
    }
    labels = MANAGED_BY | {"app.kubernetes.io/component": component}
    annotations = {gpus.CDI_ANNOTATION + name: "all" for name in names if nri_mode}
    metadata = compact({"labels": labels, "annotations": annotations})
    body = {"selector": {"matchLabels": labels}, "template": {"metadata": metadata, "spec": compact(pod)}}
    name = f"gpu-fractioning-{component}"
    return new(DAEMON_SET, name, operator.namespace, owner=config, labels=labels, spec=body)


def _image(operator: Container, daemon: str) -> str:
    """Return a daemon's image, which the chart hands to the operator in two variables."""
    prefix = f"{daemon.upper()}_IMAGE"
    return f"{operator.env[f'{prefix}_REPOSITORY']}:{operator.env[f'{prefix}_TAG']}"
