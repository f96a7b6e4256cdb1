"""The GPU Operator's gate passes when each node of each pool offers validated GPUs on the pinned driver.

The ClusterPolicy cannot decide: it reads `ready` before any node is labelled and just after an upgrade,
and `notReady` for as long as one node is dead.
"""

from collections import defaultdict
from collections.abc import Iterator

from aliquot.cluster import listing, nodes, pods
from aliquot.cluster.installs import is_pinned_driver
from aliquot.cluster.stack import InstalledStack
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition, missing
from aliquot.deploy.gates.workloads import Workloads, describe_condition, nodes_to_check
from aliquot.kube import kinds
from aliquot.model.spec import GPU_OPERATOR
from aliquot.upstream import conditions, node_labels, object_names
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some


def gate(context: GateContext) -> Iterator[UnmetCondition]:
    """Yield what the GPU Operator, its ClusterPolicy and the pools' nodes still lack."""
    workloads = Workloads(context, context.spec.components[GPU_OPERATOR])
    if unmet := list(workloads.rolled_out(object_names.GPU_OPERATOR_DEPLOYMENT)):
        yield from unmet
        return
    policy = InstalledStack(context.cluster).cluster_policy
    if policy is None:
        yield missing("ClusterPolicy")
        return
    every_node = listing.read_nodes(context.cluster)
    checked, empty_pools = nodes_to_check(context, every_node)
    yield from _nodes_are_labelled(workloads, every_node)
    yield from empty_pools
    context.remarks += _uncompared_drivers(context, policy, checked)
    yield from _operands_are_ready(context, workloads, policy, checked)
    has_other_gpu_nodes = len(checked) < sum(map(nodes.is_gpu_node, every_node))
    may_lag = has_other_gpu_nodes or any(map(nodes.why_left_out, every_node))
    yield from _policy_is_ready(policy, has_gpu_nodes=bool(checked), may_lag=may_lag)
    if (name := context.wiring.runtime_class) and not context.cluster.get(kinds.RUNTIME_CLASS, name):
        yield missing(f"RuntimeClass {name}")


def _nodes_are_labelled(workloads: Workloads, every_node: list[Tree]) -> Iterator[UnmetCondition]:
    """Require NFD's labels on each node that runs its worker. Without them nobody knows if the node has a GPU."""
    worker = workloads.daemon_set(f"{object_names.NFD}-worker")
    if worker is None:
        return
    by_node = workloads.daemon_pods(worker)
    status = worker.get("status", {})
    if len(by_node) < status.get("desiredNumberScheduled", 0) or not status.get("observedGeneration"):
        yield UnmetCondition(
            f"DaemonSet {objects.full_name(worker)}", "a pod for each node", "fewer", suspects=(worker,)
        )
    for node in every_node:
        pod = by_node.get(objects.name(node))
        is_labelled = any(key.startswith(node_labels.NFD_PREFIX) for key in objects.labels(node))
        if pod and not is_labelled and not nodes.why_left_out(node):
            seen = f"none; its NFD worker is {pods.trouble(pod) or 'Ready'}"
            yield UnmetCondition(f"node {objects.name(node)}", "NFD labels", seen, suspects=(pod,))


def operands_run_on(workloads: Workloads, policy: Tree, checked: list[Tree]) -> Iterator[UnmetCondition]:
    """Require a Ready pod of each operand that belongs on these nodes, from the driver up to the validator."""
    for operand, name in object_names.OPERAND_DAEMON_SETS:
        if name in workloads.daemon_sets:
            label = node_labels.DEPLOY_PREFIX + operand
            targets = [node for node in checked if objects.labels(node).get(label) == "true"]
            # With upgrades paused, or on a node that is held, a driver pod stays as it is.
            held = [node for node in targets if operand == "driver" and _is_held(node, policy)]
            rolling = [node for node in targets if operand != "driver" or not _is_held(node, policy)]
            yield from workloads.daemons_on(name, rolling)
            yield from workloads.daemons_on(name, held, current=False)
    yield from workloads.daemons_on(object_names.VALIDATOR_DAEMON_SET, checked)


def _operands_are_ready(
    context: GateContext, workloads: Workloads, policy: Tree, checked: list[Tree]
) -> Iterator[UnmetCondition]:
    """Yield, for each node, the lowest operand that is not ready, since the others wait for it."""
    found = list(operands_run_on(workloads, policy, checked))
    found += _validator_is_current(workloads, policy)
    for node in checked:
        found += _offers_gpus(context, node, is_held=_is_held(node, policy))
    lowest: dict[str, UnmetCondition] = {}
    for unmet in found:
        lowest.setdefault(unmet.subject, unmet)
    yield from lowest.values()


def _validator_is_current(workloads: Workloads, policy: Tree) -> Iterator[UnmetCondition]:
    """Require the validator's version to be the ClusterPolicy's. Just after an upgrade the old one is still Ready."""
    wanted = dig(policy, "spec.validator.version", "")
    if (validator := workloads.daemon_set(object_names.VALIDATOR_DAEMON_SET)) and wanted:
        image = objects.containers(validator)[0].get("image", "")
        if not image.endswith(wanted):
            yield UnmetCondition(f"DaemonSet {objects.full_name(validator)}", f"version {wanted}", image)


def _is_held(node: Tree, policy: Tree) -> bool:
    is_skipped = objects.labels(node).get(node_labels.UPGRADE_SKIP_LABEL) == "true"
    return is_skipped or dig(policy, "spec.driver.upgradePolicy.autoUpgrade") is False


def _offers_gpus(context: GateContext, node: Tree, *, is_held: bool) -> Iterator[UnmetCondition]:
    subject, labels = f"node {objects.name(node)}", objects.labels(node)
    if (
        not is_held
        and (state := labels.get(node_labels.UPGRADE_STATE_LABEL, node_labels.UPGRADE_DONE))
        != node_labels.UPGRADE_DONE
    ):
        label = f"{node_labels.UPGRADE_STATE_LABEL}={node_labels.UPGRADE_REQUIRED}"
        next_step = f"To retry a failed node, evict its GPU pods and set its label {label}."
        yield UnmetCondition(subject, "its driver upgrade to be done", state, next_step)
    if not nodes.offers_devices(node):
        yield UnmetCondition(
            subject, "allocatable GPUs", "none", "Read the log of the device plugin on that node."
        )
    driver = labels.get(node_labels.DRIVER_LABEL)
    is_compared = (
        context.wiring.installs_driver(context.spec) and not is_held and not nodes.has_host_driver(node)
    )
    if driver is None:
        yield UnmetCondition(
            subject, f"the label {node_labels.DRIVER_LABEL}", "none", "Read the log of gpu-feature-discovery."
        )
    elif is_compared and not is_pinned_driver(driver, context.spec.driver_version):
        yield UnmetCondition(subject, f"driver {context.spec.driver_version}", driver)


def _uncompared_drivers(context: GateContext, policy: Tree, checked: list[Tree]) -> Iterator[str]:
    if any(_is_held(node, policy) for node in checked):
        yield "driver upgrades are paused or skipped on some nodes, whose driver was not compared"
    hosts = defaultdict(list)
    for node in filter(
        nodes.has_host_driver, checked if context.wiring.installs_driver(context.spec) else ()
    ):
        if driver := objects.labels(node).get(node_labels.DRIVER_LABEL):
            hosts[driver].append(objects.name(node))
    for driver, names in hosts.items():
        who = f"node {names[0]} keeps its" if len(names) == 1 else f"nodes {some(names)} keep their"
        yield f"{who} host driver {driver}"


def _policy_is_ready(policy: Tree, *, has_gpu_nodes: bool, may_lag: bool) -> Iterator[UnmetCondition]:
    """Require the ClusterPolicy to be ready. With `may_lag`, accept an operand that another node holds back."""
    ready, error = objects.condition(policy, "Ready"), objects.condition(policy, conditions.POLICY_ERROR)
    accepted = (conditions.POLICY_RECONCILED, *(() if has_gpu_nodes else (conditions.POLICY_NO_GPU_NODES,)))
    has_error, is_ready = error.get("status") == "True", ready.get("status") == "True"
    state = dig(policy, "status.state", "no state")
    if state == "ready" and is_ready and ready.get("reason") in accepted:
        return
    if not (may_lag and has_error and error.get("reason") == conditions.POLICY_OPERAND_NOT_READY):
        seen = f"{state} ({describe_condition(error if has_error else ready)})"
        yield UnmetCondition(f"ClusterPolicy {objects.name(policy)}", "it to be ready and reconciled", seen)
