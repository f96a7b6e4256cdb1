"""Checks that every GPU node can do what its pool and the mode require."""

from collections.abc import Iterator
from functools import partial

from aliquot.cluster import fitness, nodes, pods
from aliquot.cluster.proofs.fingerprint import ENFORCER_DAEMONS
from aliquot.model.finding import Finding
from aliquot.model.modes import Mode
from aliquot.model.spec import Pool, PoolKind
from aliquot.suite import (
    CheckResult,
    CheckScope,
    ClusterUnderTest,
    NotApplicable,
    Profile,
    Severity,
    Untested,
    check,
)
from aliquot.suite.node_eligibility import is_joining
from aliquot.upstream.compatibility import NV_FRACTIONS_OPERANDS
from aliquot.upstream.node_labels import (
    COUNT_LABEL,
    FRACTIONING_READY,
    GPU_RESOURCE,
    MEMORY_LABEL,
    PROFILE_LABEL,
)
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count

read_only_check = partial(check, profile=Profile.READ_ONLY, scope=CheckScope.CLUSTER)

SELECT_PROFILE = "Run site.yml, which gives the node the label of its time-slicing profile."
STOP_SLICING = (
    f"Remove the node's label {PROFILE_LABEL} or the default profile, or declare its pool time_sliced."
)
STOP_MIG = "Turn MIG off on the node, which ends its GPU pods, or move it to an exclusive pool."


@read_only_check("stack.nodes-fit", "Every GPU node offers what its pool declares, and is fit for the mode.")
def test_every_node_is_fit(cluster: ClusterUnderTest, result: CheckResult) -> None:
    faults, checked, left_out = list[Finding](), [], dict[str, str]()
    for members in cluster.snapshot.pools:
        pool = members.pool
        left_out |= members.left_out
        if not members.live and not members.left_out and not pool.autoscaled and not cluster.options.nodes:
            faults.append(
                Finding(f"the pool {pool.name} has no node", "Label its nodes, or correct aliquot_pools.")
            )
        for node in members.live:
            found = [
                Finding(f"{objects.name(node)}: {fault}", fix)
                for fault, fix in node_faults(node, pool, cluster.spec.mode)
            ]
            if found and is_joining(node, pool, cluster.timeouts, cluster.spec):
                left_out[objects.name(node)] = "still joining"
            else:
                checked.append(objects.name(node))
                faults += found

    result.record(nodes_judged=len(checked), left_out=left_out)
    result.expect_none(
        (each.message for each in faults), " ".join(dict.fromkeys(each.next_step for each in faults))
    )
    if not checked:
        raise Untested(
            "there is no GPU node that is Ready and not cordoned.", "Bring one back, and run again."
        )
    result.passed(f"{count(len(checked), 'node')} fit for {cluster.spec.mode}, and {len(left_out)} left out")


@read_only_check(
    "stack.enforcer-on-nodes",
    "The enforcer's daemons are ready on every node that takes fractions.",
    modes=frozenset(ENFORCER_DAEMONS),
    severity=Severity.CRITICAL,
)
def test_the_enforcer_runs_on_every_node(cluster: ClusterUnderTest, result: CheckResult) -> None:
    mode = cluster.spec.mode
    pools = [members for members in cluster.snapshot.pools if members.pool.kind is PoolKind.FRACTIONAL]
    if not pools:
        raise NotApplicable("the inventory declares no fractional pool")
    daemons = enforcer_daemons(cluster)
    faults, checked, faulty = list(old_operands(cluster)), 0, []
    for members in pools:
        for node in members.live:
            found = list(enforcer_faults(node, daemons, mode))
            if not (found and is_joining(node, members.pool, cluster.timeouts, cluster.spec)):
                faults += found
                faulty += [objects.name(node)] * bool(found)
                checked += 1

    result.record(nodes_judged=checked, daemons=ENFORCER_DAEMONS[mode], faulty_nodes=faulty)
    result.expect_none(
        faults, "Repair the enforcer on those nodes: fractions there stay Pending, or run with no limit."
    )
    if not checked:
        raise Untested(
            "no node of a fractional pool is Ready and not cordoned.", "Bring one back, and run again."
        )
    result.passed(f"{' and '.join(ENFORCER_DAEMONS[mode])} ready on {count(checked, 'node')}")


def node_faults(node: Tree, pool: Pool, mode: Mode) -> Iterator[tuple[str, str]]:
    """Yield each way in which the node differs from what its pool declares, or is unfit for the mode, with its fix."""
    offered, cards = nodes.allocatable_gpus(node), objects.labels(node).get(COUNT_LABEL, "")
    if not offered and (pool.kind is PoolKind.FRACTIONAL or not nodes.offers_devices(node)):
        yield (
            f"it offers no {GPU_RESOURCE}",
            "Look at the node's driver, toolkit and device plugin pods, in that order.",
        )
    elif offered and cards.isdecimal() and pool.kind is not PoolKind.FRACTIONAL:
        expected = int(cards) * (pool.replicas or 1)
        if offered > expected or (pool.replicas and offered < expected):
            fault = f"it offers {offered} GPUs, but {cards} cards in the {pool.kind} pool {pool.name} make {expected}"
            yield fault, SELECT_PROFILE if pool.replicas else STOP_SLICING
    if pool.kind is not PoolKind.FRACTIONAL or mode is Mode.DISABLED:
        return
    if not nodes.card_mib(node):
        fix = "Restart gpu-feature-discovery on the node, which writes that label."
        yield f"it lacks the label {MEMORY_LABEL}, by which KAI sizes a fraction", fix
    if divided := fitness.overbooking_fault(node):
        yield divided, STOP_MIG if fitness.has_mig(node) else STOP_SLICING
    if mode is Mode.NV_FRACTIONS and (old_driver := fitness.driver_fault(node)):
        yield old_driver, "Raise aliquot_driver_version, or use a node image with a newer driver."
    if mode is Mode.NV_FRACTIONS and (no_nri := fitness.nri_fault(node)):
        yield no_nri, "Use a node image with a newer container runtime."


def enforcer_daemons(cluster: ClusterUnderTest) -> dict[tuple[str, str], Tree]:
    """Return the DaemonSets' pods in the enforcer's namespace, by node and the last word of the DaemonSet's name."""
    namespaces = cluster.installed.namespaces(cluster.spec.mode.enforcer or "")
    return {
        (dig(pod, "spec.nodeName"), owner["name"].rpartition("-")[2]): pod
        for namespace in namespaces
        for pod in cluster.snapshot.pods_in(namespace)
        if (owner := pods.controller(pod)) and owner["kind"] == "DaemonSet" and not objects.is_deleting(pod)
    }


def enforcer_faults(node: Tree, daemons: dict[tuple[str, str], Tree], mode: Mode) -> Iterator[str]:
    """Yield what the enforcer lacks on a node. Its pods are checked too, as the node's condition outlives them."""
    name = objects.name(node)
    for daemon in ENFORCER_DAEMONS[mode]:
        if (pod := daemons.get((name, daemon))) is None:
            yield f"{name} has no {daemon} pod"
        elif trouble := pods.trouble(pod):
            yield f"{name}: {objects.full_name(pod)} is not ready ({trouble})"
    if mode is Mode.NV_FRACTIONS and not objects.holds(node, FRACTIONING_READY):
        yield f"{name} lacks the condition {FRACTIONING_READY}=True"


def old_operands(cluster: ClusterUnderTest) -> Iterator[str]:
    """Yield each operand that is too old for NvFractions. With one, the daemons are ready and no limit is set."""
    if cluster.spec.mode is Mode.NV_FRACTIONS:
        for operand, floor in NV_FRACTIONS_OPERANDS.items():
            settings = dig(cluster.installed.cluster_policy, f"spec.{operand}", {})
            if settings.get("enabled", True) and versions.below(settings.get("version"), floor):
                yield f"the ClusterPolicy has {operand} {settings['version']}, and NvFractions needs {floor}"
