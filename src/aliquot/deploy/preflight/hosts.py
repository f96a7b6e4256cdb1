"""These rules are about GPU nodes. They judge live nodes pool by pool, and say what cannot be known yet."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from aliquot.cluster import nodes
from aliquot.cluster.fitness import containerd_version as containerd_of
from aliquot.cluster.fitness import driver_fault, nri_fault, overbooking_fault
from aliquot.cluster.node_admission import known_keys
from aliquot.deploy.plan.model import Action
from aliquot.deploy.preflight.declared import StackSettings
from aliquot.deploy.preflight.rule import NODE_ROLES, SHARING_ROLES, PreflightContext, from_inventory, rule
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.modes import Mode
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER, PoolKind
from aliquot.upstream import compatibility
from aliquot.upstream.node_labels import (
    DRIVER_LABEL,
    MEMORY_LABEL,
    NFD_PREFIX,
    NVIDIA_PREFIX,
    OS_LABELS,
    TRANSIENT_TAINT_PREFIXES,
)
from aliquot.upstream.platforms import image_of
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some
from aliquot.values import time_slicing

_OWN_POOL = "or put these nodes in a pool of kind exclusive"


@rule(roles=NODE_ROLES)
def pool_nodes(context: PreflightContext) -> Iterator[Finding]:
    """Each pool has a Ready node, unless it scales from zero, and each GPU node is in exactly one pool."""
    is_surveyed = any(
        key.startswith(NFD_PREFIX) for node in context.facts.nodes for key in objects.labels(node)
    )
    for members in context.pools:
        pool = members.pool
        if members.left_out:
            absent = some(f"{name} ({reason})" for name, reason in members.left_out.items())
            yield Finding(f"left out: {absent}", level=Level.NOTE, pool=pool.name)
        if members.live or pool.autoscaled:
            continue
        awaits_labels = any(key.startswith((NFD_PREFIX, NVIDIA_PREFIX)) for key in pool.selector)
        if context.plan.changes_release(GPU_OPERATOR) and (
            awaits_labels or not (pool.selector or is_surveyed)
        ):
            message = "its nodes cannot be known until the GPU Operator has labelled them; site.yml checks them later"
            yield Finding(message, level=Level.NOTE, pool=pool.name)
        elif pool.selector:
            selector = ",".join(f"{key}={value}" for key, value in pool.selector.items())
            next_step = "Correct the selector, or set autoscaled: true on a pool that scales from zero."
            yield Finding(f"no Ready node matches {selector}", next_step, pool=pool.name)
    chosen = [pool for pool in context.spec.pools if pool.selector]
    contested = defaultdict(list)
    for node in context.facts.nodes:
        if len(both := [pool.name for pool in chosen if objects.matches(node, pool.selector)]) > 1:
            contested[some(both)].append(objects.name(node))
    for pools, names in contested.items():
        which = f"node {names[0]} matches" if len(names) == 1 else f"the nodes {some(names)} match"
        yield Finding(f"{which} the pools {pools}", "Narrow their selectors.")
    strays = [
        objects.name(node)
        for node in context.facts.nodes
        if nodes.is_gpu_node(node) and not nodes.pool_of(node, context.spec.pools)
    ]
    if strays:
        yield Finding(
            f"no pool selects the GPU nodes {some(strays)}, so site.yml does not check that they work",
            level=Level.WARNING,
        )


@rule(roles=NODE_ROLES)
def node_taints(context: PreflightContext) -> Iterator[Finding]:
    """The daemons tolerate every taint of the GPU nodes."""

    admission_keys = known_keys(context.spec.node_admission_taint)

    def fault(node: Tree, *, is_admission: bool) -> str | None:
        keys = [
            f"{taint['key']}:{taint['effect']}"
            for taint in dig(node, "spec.taints", [])
            if taint["effect"] != "PreferNoSchedule"
            and (taint["key"] in admission_keys) == is_admission
            and not taint["key"].startswith(TRANSIENT_TAINT_PREFIXES)
            and not objects.tolerates(context.plan.wiring.tolerations, taint)
        ]
        return f"the taint {some(keys)} keeps the GPU stack's DaemonSets off these nodes" if keys else None

    yield from context.on_nodes(
        partial(fault, is_admission=False),
        "Add it to the pool's taints in aliquot_pools, or cordon a node that is under repair.",
    )
    yield from context.on_nodes(
        partial(fault, is_admission=True),
        "It is an admission taint, whose effect must be NoSchedule. Set aliquot_node_admission: true, with its key "
        "as aliquot_node_admission_taint, or remove it from the nodes and from their template.",
    )


@rule(roles=[GPU_OPERATOR])
def containerd_version(context: PreflightContext) -> Iterator[Finding]:
    """The nodes' containerd is one that the GPU Operator supports."""
    operator = context.spec.components[GPU_OPERATOR]
    line = compatibility.OPERATOR_LINES.get(versions.line(operator.version) or "")
    if line is None or not operator.managed:
        return
    span = line.containerd

    def fault(node: Tree) -> str | None:
        version = containerd_of(node)
        if versions.below(version, span.oldest):
            return f"GPU Operator {operator.version} needs containerd {span.oldest} or later, found {version}"
        return None

    yield from context.on_nodes(fault, "Upgrade the nodes, or use an earlier pin set.")


@rule(roles=(GPU_FRACTIONING, KAI_SCHEDULER))
def runtime_nri(context: PreflightContext) -> Iterator[Finding]:
    """Under NvFractions, the container runtime of each node in a fractional pool supports NRI."""
    if context.spec.mode is Mode.NV_FRACTIONS:
        yield from context.on_nodes(nri_fault, f"Upgrade the runtime, {_OWN_POOL}.", only=PoolKind.FRACTIONAL)


@rule(roles=(GPU_FRACTIONING, KAI_SCHEDULER))
def host_driver(context: PreflightContext) -> Iterator[Finding]:
    """Under NvFractions, a driver that this run does not install is 615 or later."""
    if context.spec.mode is not Mode.NV_FRACTIONS:
        return
    is_ours = context.own_spec.components[GPU_OPERATOR].managed and context.plan.wiring.operator_driver
    is_pending = (
        not is_ours and context.spec.components[GPU_OPERATOR].managed and context.plan.wiring.operator_driver
    )

    def theirs(node: Tree) -> bool:
        return not is_ours or nodes.has_host_driver(node)

    def unknown(node: Tree) -> str | None:
        is_unknown = theirs(node) and DRIVER_LABEL not in objects.labels(node)
        return (
            "the driver's version cannot be known until the GPU Operator has labelled the node"
            if is_unknown
            else None
        )

    yield from context.on_nodes(
        lambda node: driver_fault(node) if theirs(node) else None,
        f"Run the role {GPU_OPERATOR} first."
        if is_pending
        else f"Upgrade the driver on the nodes, use the mode HamiCore, {_OWN_POOL}.",
        only=PoolKind.FRACTIONAL,
        level=context.blocker_in_real_run if is_pending else Level.BLOCKER,
    )
    yield from context.on_nodes(
        unknown, "site.yml checks it after the install.", only=PoolKind.FRACTIONAL, level=Level.NOTE
    )


@rule()
def node_image(context: PreflightContext) -> Iterator[Finding]:
    """The GPU nodes run one OS that suits the driver settings."""
    step, wiring = context.plan.step(GPU_OPERATOR), context.plan.wiring
    if step.action is Action.VERIFY:
        return
    builds_driver = wiring.operator_driver and not dig(step.values, "driver.nvidiaDriverCRD.enabled")

    def fault(node: Tree) -> str | None:
        system = dig(node, "status.nodeInfo.osImage")
        if image_of(node) != "standard" and builds_driver and not nodes.has_host_driver(node):
            return f"there is no driver image for {system}"
        if (
            image_of(node) == "standard"
            and wiring.node_image not in ("standard", "aks_gpu")
            and context.spec.node_image == "auto"
        ):
            return f"{system} needs other settings than the other GPU nodes ({wiring.node_image})"
        return None

    yield from context.on_nodes(
        fault, "Give all GPU nodes one kind of image, and name it in aliquot_node_image."
    )
    systems = {
        _system(node) for members in context.pools for node in members.live if not nodes.has_host_driver(node)
    } - {None}
    if builds_driver and len(systems) > 1:
        yield Finding(
            f"the GPU nodes run {some(map(str, systems))}, but the GPU Operator picks one driver image for all",
            "Give them one OS version, or set driver.nvidiaDriverCRD.enabled in its values.",
        )


def _system(node: Tree) -> str | None:
    name, version = (objects.labels(node).get(key) for key in OS_LABELS)
    if not name or not version:
        return None
    return f"{name} {version.partition('.')[0] if name in ('rhel', 'rocky', 'ol') else version}"


def _sliced_by_default(stack: StackSettings) -> Iterator[Finding]:
    default = time_slicing.sharing_default(stack.operator)
    pools = time_slicing.pools_on_the_default(stack.spec, PoolKind.FRACTIONAL)
    if default and pools and stack.spec.mode is not Mode.DISABLED:
        yield Finding(
            f"the device plugin's default profile, {default}, also slices the nodes that take fractions (pool "
            f"{some(pools)}). KAI would take each slice for a whole GPU, and overbook their cards",
            "Remove devicePlugin.config.default, and put the nodes to slice in a pool of kind time_sliced.",
        )


@rule(roles=SHARING_ROLES, offline=from_inventory(_sliced_by_default))
def double_sharing(context: PreflightContext) -> Iterator[Finding]:
    """No node of a fractional pool is also split by MIG or time-slicing."""
    fractional = [pool for pool in context.spec.pools if pool.kind is PoolKind.FRACTIONAL]
    if context.spec.mode is Mode.DISABLED or not fractional:
        return
    made_whole = {edit.name for edit in context.plan.edits(kinds.NODE)}
    yield from context.on_nodes(
        lambda node: None if objects.name(node) in made_whole else overbooking_fault(node),
        "Turn that off there, or put these nodes in a pool of kind time_sliced, or of kind exclusive if they use MIG.",
        only=PoolKind.FRACTIONAL,
    )
    yield from _sliced_by_default(context.settings)


def _no_feature_discovery(stack: StackSettings) -> Iterator[Finding]:
    if dig(stack.operator, "gfd.enabled") is False:
        yield Finding(
            "gfd.enabled is false, so nothing labels a node's driver and GPU memory", "Remove that value."
        )


@rule(roles=SHARING_ROLES, offline=from_inventory(_no_feature_discovery))
def gpu_memory_label(context: PreflightContext) -> Iterator[Finding]:
    """Each node of a fractional pool has the label for its GPUs' memory, once its driver runs."""
    yield from _no_feature_discovery(context.settings)
    if context.spec.mode is Mode.DISABLED:
        return
    next_step = "Check gpu-feature-discovery there. Without the label, fractions cannot be sized and may run uncapped."

    def fault(node: Tree) -> str | None:
        labels = objects.labels(node)
        is_missing = DRIVER_LABEL in labels and MEMORY_LABEL not in labels
        return f"the label {MEMORY_LABEL} is missing" if is_missing else None

    yield from context.on_nodes(fault, next_step, only=PoolKind.FRACTIONAL)
