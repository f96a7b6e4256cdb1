"""Checks the live settings of the enforcer and of KAI's admission, which no probe on a healthy node can show."""

from collections import defaultdict
from collections.abc import Iterator

from aliquot.cluster.fractiond_settings import FractiondSettings
from aliquot.cluster.stack import argument
from aliquot.cluster.webhooks import PodWebhook, WebhookRole, read_pod_webhooks
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import GPU_FRACTIONING, HAMI_ISOLATOR
from aliquot.suite import CheckResult, CheckScope, ClusterUnderTest, Profile, Severity, check
from aliquot.suite.guarantees import CAPPING
from aliquot.upstream import enforcer_settings as upstream
from aliquot.upstream.device_access import HAMI_LIBRARY_FILE, PRELOAD_SUB_PATH
from aliquot.upstream.object_names import (
    COMPONENT_LABEL,
    FRACTIOND,
    FRACTIONING_CONFIG_NAME,
    ISOLATOR_WEBHOOK,
    KAI_DEPLOYMENTS,
)
from aliquot.upstream.platforms import PLATFORMS, detect_platform
from aliquot.upstream.pod_keys import VISIBLE_DEVICES
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some

BLOCK_VARIABLE = "aliquot_block_nvidia_visible_devices"


@check(
    "stack.enforcer-settings",
    "No live setting of the enforcer, or of KAI's admission, lets a fraction start uncapped.",
    modes=CAPPING,
    profile=Profile.READ_ONLY,
    scope=CheckScope.CLUSTER,
    severity=Severity.CRITICAL,
)
def test_the_enforcer_is_set_to_cap(cluster: ClusterUnderTest, result: CheckResult) -> None:
    warnings: list[str] = []
    result.record(warnings=warnings)
    faults = list(visible_devices_faults(cluster, result, warnings))
    if cluster.spec.mode is Mode.NV_FRACTIONS:
        faults += fractiond_faults(cluster, result, warnings)
    else:
        faults += preload_faults(cluster)
    # A fault that is already known must not be lost to a missing right to list the webhooks.
    if not faults:
        webhooks = read_pod_webhooks(cluster.api, cluster.installed.kai.scheduler_name)
        result.record(failing_open=[each.configuration for each in webhooks if each.fails_open])
        faults += webhook_faults(webhooks, cluster.spec.mode, warnings)

    result.expect_none(
        faults,
        "Set it back. site.yml restores what Helm manages, but not a hand edit of the GpuFractioningConfig.",
    )
    result.passed(
        f"the settings of KAI's admission and of the enforcer are those that {cluster.spec.mode} needs"
    )


def visible_devices_faults(
    cluster: ClusterUnderTest, result: CheckResult, warnings: list[str]
) -> Iterator[str]:
    """Yield a fault if the inventory has KAI block the variable and it does not. If it is off as declared, warn."""
    admission = cluster.installed.kai_service(KAI_DEPLOYMENTS["admission"])
    is_on = bool(admission and argument(admission, upstream.BLOCK_VISIBLE_DEVICES_FLAG) == "true")
    result.record(blocks_nvidia_visible_devices=is_on)
    if is_on:
        return
    if cluster.spec.block_nvidia_visible_devices:
        yield f"KAI's admission runs without --{upstream.BLOCK_VISIBLE_DEVICES_FLAG}, but {BLOCK_VARIABLE} is true"
    else:
        warnings.append(
            f"KAI's blockNvidiaVisibleDevices is off, so a container whose spec or image sets "
            f"{VISIBLE_DEVICES}=all can get every GPU of its node, uncapped. {BLOCK_VARIABLE} turns it on."
        )


def fractiond_faults(cluster: ClusterUnderTest, result: CheckResult, warnings: list[str]) -> Iterator[str]:
    """Yield what is wrong in the GpuFractioningConfig, or else in the daemons, which may lag behind it."""
    described = f"{kinds.FRACTIONING_CONFIG.kind} {FRACTIONING_CONFIG_NAME}"
    if (config := cluster.installed.fractioning_config) is None:
        yield f"there is no {described}, so fractiond runs nowhere"
        return
    platform = cluster.spec.platform
    if platform == "auto":  # The platforms that move the socket all show in the kubelets' versions.
        platform = detect_platform("", (), cluster.nodes.values())
    socket, settings = PLATFORMS[platform].cri_socket, FractiondSettings.of_config(config)
    result.record(fractiond=settings._asdict())

    declared = dig(
        cluster.spec.components[GPU_FRACTIONING].values, f"{upstream.AGENT}.{upstream.CRI_SOCKET_FIELD}"
    )
    if declared == upstream.DEFAULT_CRI_SOCKET:
        socket = None
    if settings.cri_socket not in (declared, socket, upstream.DEFAULT_CRI_SOCKET):
        warnings.append(
            f"{described} has {upstream.CRI_SOCKET_FIELD} {settings.cri_socket}, which the inventory does not "
            "give. If the runtime is not there, fractiond cannot stop a container that it missed."
        )
    configured = list(settings.faults(socket))
    yield from (f"in {described}, {fault}" for fault in configured)

    nodes_by_fault = defaultdict(list)
    for pod in fractiond_pods(cluster):
        for fault in pod["settings"].faults(socket):
            nodes_by_fault[fault].append(pod["node"])
    for fault, nodes in nodes_by_fault.items():
        if fault not in configured:
            yield f"in fractiond on {some(nodes)}, {fault}"


def fractiond_pods(cluster: ClusterUnderTest) -> list[Tree]:
    """Read and return the node and the settings of each fractiond that runs on a selected node."""

    def keep(pod: Tree) -> Tree | None:
        container = next((each for each in objects.containers(pod) if each["name"] == FRACTIOND), None)
        node = dig(pod, "spec.nodeName")
        if not (container and node and cluster.is_selected(node)) or objects.is_deleting(pod):
            return None
        return {"node": node, "settings": FractiondSettings.of_container(container)}

    return [
        pod
        for namespace in sorted(cluster.installed.namespaces(GPU_FRACTIONING))
        for pod in cluster.api.list(kinds.POD, namespace, labels=f"{COMPONENT_LABEL}={FRACTIOND}", keep=keep)
    ]


def preload_faults(cluster: ClusterUnderTest) -> Iterator[str]:
    """Yield a fault if the preload file that libsync will copy to the next node does not name the library."""
    for deployment in cluster.installed.main_deployments(HAMI_ISOLATOR):
        namespace = objects.namespace(deployment)
        name = (
            objects.name(deployment).removesuffix(f"-{ISOLATOR_WEBHOOK}") + upstream.PRELOAD_CONFIG_MAP_SUFFIX
        )
        variables = {
            entry["name"]: entry.get("value", "")
            for container in objects.containers(deployment)
            for entry in container.get("env", ())
        }
        library = f"{variables.get(upstream.LIBRARY_FOLDER_VARIABLE, '').rstrip('/')}/{HAMI_LIBRARY_FILE}"
        # Without the ConfigMap libsync does not start, which stack.enforcer-on-nodes reports.
        if config_map := cluster.api.get(kinds.CONFIG_MAP, name, namespace):
            listed = (config_map.get("data") or {}).get(PRELOAD_SUB_PATH, "").replace("//", "/").split()
            if not any(path.endswith(library) for path in listed):
                yield (
                    f"ConfigMap {namespace}/{name} does not preload {library}, so a node caps nothing "
                    "once its libsync pod starts anew"
                )


def webhook_faults(webhooks: list[PodWebhook], mode: Mode, warnings: list[str]) -> Iterator[str]:
    """Yield each of KAI's webhooks that fails open. The isolator's does so by design, which is a warning."""
    for webhook in (each for each in webhooks if each.fails_open):
        if webhook.role is not WebhookRole.ISOLATOR:
            yield f"{webhook.configuration} has failurePolicy Ignore, so pods pass KAI by while it is down"
        elif mode is Mode.HAMI_CORE:
            warnings.append(
                f"{webhook.configuration} has failurePolicy Ignore, as upstream ships it, so a fraction that is "
                "created while the isolator is down runs uncapped until audit.caps finds it."
            )
