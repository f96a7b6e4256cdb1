"""The GPU Operator is ready when each node of each pool offers validated GPUs on the pinned driver.

Its ClusterPolicy alone cannot tell: it reads `ready` before any node is labelled and just after an upgrade,
and `notReady` for as long as one node is dead.
"""

from collections import defaultdict
from collections.abc import Iterator

from aliquot.cluster import listing, nodes, pods
from aliquot.cluster.installs import is_pinned_driver
from aliquot.cluster.stack import InstalledStack
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition
from aliquot.deploy.gates.workloads import Workloads, judged_nodes, spell_condition
from aliquot.kube import kinds
from aliquot.model.spec import GPU_OPERATOR
from aliquot.upstream.node_labels import (
    DEPLOY_PREFIX,
    DRIVER_LABEL,
    NFD_PREFIX,
    UPGRADE_DONE,
    UPGRADE_SKIP_LABEL,
    UPGRADE_STATE_LABEL,
)
from aliquot.upstream.object_names import DRIVER_DAEMON_SET, GPU_OPERATOR_DEPLOYMENT, NFD
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some

# Source: NVIDIA/gpu-operator@v26.7.0 assets/state-operator-validation/0500_daemonset.yaml
# Source: NVIDIA/gpu-operator@v26.7.0 assets/state-container-toolkit/0500_daemonset.yaml
# Source: NVIDIA/gpu-operator@v26.7.0 assets/state-device-plugin/0500_daemonset.yaml
_VALIDATOR = "nvidia-operator-validator"
_LAYERS = (
    ("driver", DRIVER_DAEMON_SET),
    ("container-toolkit", "nvidia-container-toolkit-daemonset"),
    ("device-plugin", "nvidia-device-plugin-daemonset"),
)
"""The operands beneath the validator, lowest first, by their deploy label and DaemonSet."""


def gate(look: GateContext) -> Iterator[UnmetCondition]:
    workloads = Workloads(look, look.spec.components[GPU_OPERATOR])
    if unmet := list(workloads.rolled_out(GPU_OPERATOR_DEPLOYMENT)):
        yield from unmet
        return
    policy = InstalledStack(look.cluster).cluster_policy
    if policy is None:
        yield UnmetCondition("ClusterPolicy", "it to exist", "none")
        return
    every_node = listing.read_nodes(look.cluster)
    judged, empty_pools = judged_nodes(look, every_node)
    yield from _nodes_are_surveyed(workloads, every_node)
    yield from empty_pools
    look.remarks += _uncompared_drivers(look, policy, judged)
    yield from _layers_are_up(look, workloads, policy, judged)
    has_others = len(judged) < sum(map(nodes.is_gpu_node, every_node)) or any(
        map(nodes.why_left_out, every_node)
    )
    yield from _policy_is_ready(policy, has_gpu_nodes=bool(judged), may_lag=has_others)
    if (name := look.wiring.runtime_class) and not look.cluster.get(kinds.RUNTIME_CLASS, name):
        yield UnmetCondition(f"RuntimeClass {name}", "it to exist", "none")


def _nodes_are_surveyed(workloads: Workloads, every_node: list[Tree]) -> Iterator[UnmetCondition]:
    """Until NFD has labelled a node, nobody knows whether it has a GPU."""
    worker = workloads.daemon_set(f"{NFD}-worker")
    if worker is None:
        return
    by_node = workloads.daemon_pods(worker)
    if len(by_node) < dig(worker, "status.desiredNumberScheduled", 0) or not dig(
        worker, "status.observedGeneration"
    ):
        yield UnmetCondition(
            f"DaemonSet {objects.full_name(worker)}", "a pod for each node", "fewer", suspects=(worker,)
        )
    for node in every_node:
        pod = by_node.get(objects.name(node))
        is_labelled = any(key.startswith(NFD_PREFIX) for key in objects.labels(node))
        if pod and not is_labelled and not nodes.why_left_out(node):
            seen = f"none; its NFD worker is {pods.trouble(pod) or 'Ready'}"
            yield UnmetCondition(f"node {objects.name(node)}", "NFD labels", seen, suspects=(pod,))


def _layers_are_up(
    look: GateContext, workloads: Workloads, policy: Tree, judged: list[Tree]
) -> Iterator[UnmetCondition]:
    """Each node's lowest unfinished layer, which is the one to blame."""
    lowest: dict[str, UnmetCondition] = {}
    for operand, name in _LAYERS:
        if name in workloads.daemon_sets:
            label = DEPLOY_PREFIX + operand
            targets = [node for node in judged if objects.labels(node).get(label) == "true"]
            # With upgrades paused, or on a node that is held, a driver pod stays as it is.
            resting = [node for node in targets if operand == "driver" and _is_held(node, policy)]
            rolling = [node for node in targets if operand != "driver" or not _is_held(node, policy)]
            for unmet in (
                *workloads.daemons_on(name, rolling),
                *workloads.daemons_on(name, resting, current=False),
            ):
                lowest.setdefault(unmet.subject, unmet)
    for unmet in (*workloads.daemons_on(_VALIDATOR, judged), *_validator_is_current(workloads, policy)):
        lowest.setdefault(unmet.subject, unmet)
    for node in judged:
        for unmet in _offers_gpus(look, node, is_held=_is_held(node, policy)):
            lowest.setdefault(unmet.subject, unmet)
    yield from lowest.values()


def _validator_is_current(workloads: Workloads, policy: Tree) -> Iterator[UnmetCondition]:
    """Just after an upgrade, the operands of the previous version are still Ready."""
    wanted = dig(policy, "spec.validator.version", "")
    if (validator := workloads.daemon_set(_VALIDATOR)) and wanted:
        image = objects.containers(validator)[0].get("image", "")
        if not image.endswith(wanted):
            yield UnmetCondition(f"DaemonSet {objects.full_name(validator)}", f"version {wanted}", image)


def _is_held(node: Tree, policy: Tree) -> bool:
    is_skipped = objects.labels(node).get(UPGRADE_SKIP_LABEL) == "true"
    return is_skipped or dig(policy, "spec.driver.upgradePolicy.autoUpgrade") is False


def _offers_gpus(look: GateContext, node: Tree, *, is_held: bool) -> Iterator[UnmetCondition]:
    subject, labels = f"node {objects.name(node)}", objects.labels(node)
    if not is_held and (state := labels.get(UPGRADE_STATE_LABEL, UPGRADE_DONE)) != UPGRADE_DONE:
        advice = f"To retry a failed node, clear its GPU pods and set its label {UPGRADE_STATE_LABEL}=upgrade-required."
        yield UnmetCondition(subject, "its driver upgrade to be done", state, advice)
    if not nodes.offers_devices(node):
        yield UnmetCondition(
            subject, "allocatable GPUs", "none", "Read the log of the device plugin on that node."
        )
    driver = labels.get(DRIVER_LABEL)
    is_compared = _installs_driver(look) and not is_held and not nodes.has_host_driver(node)
    if driver is None:
        yield UnmetCondition(
            subject, f"the label {DRIVER_LABEL}", "none", "Read the log of gpu-feature-discovery."
        )
    elif is_compared and not is_pinned_driver(driver, look.spec.driver_version):
        yield UnmetCondition(subject, f"driver {look.spec.driver_version}", driver)


def _uncompared_drivers(look: GateContext, policy: Tree, judged: list[Tree]) -> Iterator[str]:
    if any(_is_held(node, policy) for node in judged):
        yield "driver upgrades are paused or skipped on some nodes, whose driver was not compared"
    hosts = defaultdict(list)
    for node in filter(nodes.has_host_driver, judged if _installs_driver(look) else ()):
        if driver := objects.labels(node).get(DRIVER_LABEL):
            hosts[driver].append(objects.name(node))
    for driver, names in hosts.items():
        who = f"node {names[0]} keeps its" if len(names) == 1 else f"nodes {some(names)} keep their"
        yield f"{who} host driver {driver}"


def _installs_driver(look: GateContext) -> bool:
    return look.spec.components[GPU_OPERATOR].managed and look.wiring.operator_driver


def _policy_is_ready(policy: Tree, *, has_gpu_nodes: bool, may_lag: bool) -> Iterator[UnmetCondition]:
    """With `may_lag`, some node outside our judgement may be what keeps an operand from being ready."""
    # Source: NVIDIA/gpu-operator@v26.7.0 internal/conditions/conditions.go internal/conditions/consts.go
    # Source: NVIDIA/gpu-operator@v26.7.0 controllers/clusterpolicy_controller.go
    ready, error = objects.condition(policy, "Ready"), objects.condition(policy, "Error")
    accepted = ("Reconciled",) if has_gpu_nodes else ("Reconciled", "NoGPUNodes")
    if (
        dig(policy, "status.state") == "ready"
        and ready.get("status") == "True"
        and ready.get("reason") in accepted
    ):
        return
    if not (may_lag and error.get("status") == "True" and error.get("reason") == "OperandNotReady"):
        telling = error if error.get("status") == "True" else ready
        seen = f"{dig(policy, 'status.state', 'no state')} ({spell_condition(telling)})"
        yield UnmetCondition(f"ClusterPolicy {objects.name(policy)}", "ready and reconciled", seen)
