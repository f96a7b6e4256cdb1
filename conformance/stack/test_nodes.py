"""Every GPU node can do what its pool and the mode ask of it."""

from collections.abc import Iterator
from functools import partial

from aliquot.cluster import fitness, nodes, pods
from aliquot.model.modes import Mode
from aliquot.model.spec import Pool, PoolKind
from aliquot.suite import CheckResult, CheckScope, ClusterUnderTest, NotApplicable, Profile, Untested, check
from aliquot.suite.node_eligibility import is_joining
from aliquot.upstream.compatibility import NV_FRACTIONS_OPERANDS
from aliquot.upstream.node_labels import COUNT_LABEL, FRACTIONING_READY, GPU_RESOURCE, MEMORY_LABEL
from aliquot.upstream.object_names import FRACTIOND, LIBSYNC, MPSD
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count

reading = partial(check, profile=Profile.READ_ONLY, reach=CheckScope.CLUSTER)

DAEMONS = {Mode.NV_FRACTIONS: (FRACTIOND, MPSD), Mode.HAMI_CORE: (LIBSYNC,)}


@reading("stack.nodes-fit", "Every GPU node offers what its pool declares, and is fit for the mode.")
def test_every_node_is_fit(subject: ClusterUnderTest, finding: CheckResult) -> None:
    faults, judged, left_out = [], [], dict[str, str]()
    for members in subject.roll.pools:
        pool = members.pool
        left_out |= members.left_out
        if not members.live and not members.left_out and not pool.autoscaled and not subject.options.nodes:
            faults.append(f"the pool {pool.name} has no node")
        for node in members.live:
            found = [f"{objects.name(node)}: {fault}" for fault in unfitness(node, pool, subject.spec.mode)]
            if found and is_joining(node, pool, subject.timeouts):
                left_out[objects.name(node)] = "still joining"
            else:
                judged.append(objects.name(node))
                faults += found

    finding.record(nodes_judged=len(judged), left_out=left_out)
    finding.expect_none(faults, "Mend the node, or correct aliquot_pools.")
    if not judged:
        raise Untested("there is no GPU node that is Ready and not cordoned.")
    finding.passed(f"{count(len(judged), 'node')} fit for {subject.spec.mode}, and {len(left_out)} left out")


@reading(
    "stack.enforcer-on-nodes",
    "The enforcer's daemons are ready on every node that takes fractions.",
    modes=frozenset(DAEMONS),
)
def test_the_enforcer_runs_on_every_node(subject: ClusterUnderTest, finding: CheckResult) -> None:
    mode = subject.spec.mode
    pools = [members for members in subject.roll.pools if members.pool.kind is PoolKind.FRACTIONAL]
    if not pools:
        raise NotApplicable("the inventory declares no fractional pool")
    daemons = enforcer_daemons(subject)
    faults, judged = list(old_operands(subject)), 0
    for members in pools:
        for node in members.live:
            found = list(enforcer_faults(node, daemons, mode))
            if not (found and is_joining(node, members.pool, subject.timeouts)):
                faults += found
                judged += 1

    finding.record(nodes_judged=judged, daemons=DAEMONS[mode])
    finding.expect_none(faults, "Fractions there stay Pending, or run with no limit.")
    if not judged:
        raise Untested("no node of a fractional pool is Ready and not cordoned.")
    finding.passed(f"{' and '.join(DAEMONS[mode])} ready on {count(judged, 'node')}")


def unfitness(node: Tree, pool: Pool, mode: Mode) -> Iterator[str]:
    offered, cards = nodes.allocatable_gpus(node), objects.labels(node).get(COUNT_LABEL, "")
    if not offered and (pool.kind is PoolKind.FRACTIONAL or not nodes.offers_devices(node)):
        yield f"it offers no {GPU_RESOURCE}"
    elif offered and cards.isdecimal() and pool.kind is not PoolKind.FRACTIONAL:
        expected = int(cards) * (pool.replicas or 1)
        if offered > expected or (pool.replicas and offered < expected):
            yield f"it offers {offered} GPUs, but {cards} cards in the {pool.kind} pool {pool.name} make {expected}"
    if pool.kind is not PoolKind.FRACTIONAL or mode is Mode.DISABLED:
        return
    if not nodes.card_mib(node):
        yield f"it lacks the label {MEMORY_LABEL}, by which KAI sizes a fraction"
    yield from filter(None, [fitness.overbooking_fault(node)])
    if mode is Mode.NV_FRACTIONS:
        yield from filter(None, [fitness.driver_fault(node), fitness.nri_fault(node)])


def enforcer_daemons(subject: ClusterUnderTest) -> dict[tuple[str, str], Tree]:
    """The DaemonSets' pods in the enforcer's namespace, by node and by the last word of their DaemonSet's name."""
    namespaces = subject.installed.namespaces(subject.spec.mode.enforcer or "")
    return {
        (dig(pod, "spec.nodeName"), owner["name"].rpartition("-")[2]): pod
        for namespace in namespaces
        for pod in subject.roll.pods_in(namespace)
        if (owner := pods.controller(pod)) and owner["kind"] == "DaemonSet" and not objects.is_deleting(pod)
    }


def enforcer_faults(node: Tree, daemons: dict[tuple[str, str], Tree], mode: Mode) -> Iterator[str]:
    """By the pods as well as by the node's condition, which stays True when they have gone."""
    name = objects.name(node)
    for daemon in DAEMONS[mode]:
        if (pod := daemons.get((name, daemon))) is None:
            yield f"{name} has no {daemon} pod"
        elif trouble := pods.trouble(pod):
            yield f"{name}: {objects.full_name(pod)} is not ready ({trouble})"
    if mode is Mode.NV_FRACTIONS and not objects.holds(node, FRACTIONING_READY):
        yield f"{name} lacks the condition {FRACTIONING_READY}=True"


def old_operands(subject: ClusterUnderTest) -> Iterator[str]:
    """With these the daemons are ready and the limit is never set."""
    if subject.spec.mode is Mode.NV_FRACTIONS:
        for operand, floor in NV_FRACTIONS_OPERANDS.items():
            settings = dig(subject.installed.cluster_policy, f"spec.{operand}", {})
            if settings.get("enabled", True) and versions.below(settings.get("version"), floor):
                yield f"the ClusterPolicy has {operand} {settings['version']}, and NvFractions needs {floor}"
