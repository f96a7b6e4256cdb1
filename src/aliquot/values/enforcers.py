"""Computes aliquot's values for the charts of the two enforcers."""

from aliquot.model.spec import Spec
from aliquot.upstream.catalog import mirrored
from aliquot.upstream.chart_values import FRACTIONING_IMAGES, FRACTIONING_REGISTRY
from aliquot.upstream.node_labels import PRESENT_LABEL
from aliquot.upstream.platforms import NODE_IMAGES, PLATFORMS
from aliquot.util.trees import Tree, nest
from aliquot.values.wiring import Wiring

DAEMON_ACCOUNT = "gpu-fractioning-daemon-pull"
"""The fractioning daemons take pull secrets only from a ServiceAccount that the chart does not create."""

_EVERY_NO_SCHEDULE = {"operator": "Exists", "effect": "NoSchedule"}


def gpu_fractioning(spec: Spec, wiring: Wiring) -> Tree:
    """Return the values for the GPU fractioning operator's chart."""
    flat: dict[str, object] = {
        "runtimeClassName": wiring.runtime_class,
        "daemonTolerations": wiring.tolerations,
        "supportSmSharing": spec.sm_sharing,
    }
    if socket := PLATFORMS[wiring.platform].cri_socket:
        flat["fractioningAgent.criSocketPath"] = socket
    if wiring.platform == "openshift":
        flat["openshift.enabled"] = True
    if spec.registry:
        for image in FRACTIONING_IMAGES:
            flat[f"images.{image}.repository"] = mirrored(f"{FRACTIONING_REGISTRY}/{image}", spec.registry)
    if spec.pull_secrets:
        flat["imagePullSecrets"] = spec.pull_secret_references
        flat["daemonServiceAccount"] = {"create": False, "name": DAEMON_ACCOUNT}
    return nest(flat)


def hami_isolator(spec: Spec, wiring: Wiring) -> Tree:
    """Return the values for the HAMi isolator's chart."""
    others = [toleration for toleration in wiring.tolerations if toleration.get("effect") != "NoSchedule"]
    flat: dict[str, object] = {
        "librarySync.nodeSelector": {PRESENT_LABEL: "true"},
        "librarySync.tolerations": [_EVERY_NO_SCHEDULE, *others],
    }
    if directory := NODE_IMAGES[wiring.node_image].isolator_directory:
        flat["paths.containerVgpuMount"] = directory
    if PLATFORMS[wiring.platform].rations_critical_priority:
        flat["librarySync.priorityClassName"] = flat["monitor.priorityClassName"] = ""
    if spec.registry:
        flat["global.imageRegistry"] = spec.registry
    if spec.pull_secrets:
        flat["global.imagePullSecrets"] = spec.pull_secret_references
    return nest(flat)
