"""These rules are about time-sliced pools, Karpenter and the pool policy."""

from collections.abc import Iterator

from aliquot.cluster import nodes, pods
from aliquot.cluster.node_pools import launches, template_labels
from aliquot.cluster.nodes import replicas_on
from aliquot.deploy.preflight.declared import StackSettings
from aliquot.deploy.preflight.rule import PreflightContext, from_inventory, rule
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import GPU_OPERATOR, GPU_POOLS, KAI_SCHEDULER, Pool, PoolKind, PoolPolicy, Spec
from aliquot.upstream.node_labels import GPU_RESOURCE, PROFILE_LABEL
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some
from aliquot.values import time_slicing
from aliquot.values.gpu_pools import stack_namespaces
from aliquot.values.time_slicing import CHARTS_PROFILES

_RUN_OPERATOR_FIRST = "Run the role gpu_operator first, since its release holds the profiles."
_NO_CONFIG_MAP = "the GPU Operator's devicePlugin.config names no ConfigMap of profiles"
_NAME_THE_CONFIG_MAP = "Set its name, or leave out the pool's `profile` and your own devicePlugin.config."


def _declared_profiles(stack: StackSettings) -> Iterator[Finding]:
    """Judge the profiles if they are in the GPU Operator's values, and not in a ConfigMap that someone else keeps."""
    config = dig(stack.operator, "devicePlugin.config", {})
    for pool in stack.spec.pools if stack.operator else ():
        if pool.replicas and not dig(config, "name"):
            yield Finding(_NO_CONFIG_MAP, _NAME_THE_CONFIG_MAP, pool=pool.name)
        elif pool.replicas and dig(config, "create"):
            yield from _wrong_profile(stack.spec, pool, config["name"], _data_of(config))


def _wrong_profile(
    spec: Spec, pool: Pool, name: str, profiles: Tree, next_step: str = ""
) -> Iterator[Finding]:
    profile = str(time_slicing.profile_of(pool))
    if pool.replicas and (found := time_slicing.replicas_in(profiles.get(profile))) != pool.replicas:
        seen = f"has {found} replicas" if found else f"is missing, or does not slice {GPU_RESOURCE}"
        namespace = spec.components[GPU_OPERATOR].namespace
        yield Finding(
            f"the profile {profile} in ConfigMap {namespace}/{name} {seen}; the pool has {pool.replicas}",
            next_step
            or f"Name one of that ConfigMap's profiles in the pool's `profile`, or give {profile} this text: "
            + time_slicing.profile_text(pool.replicas),
            pool=pool.name,
        )


@rule(roles=(GPU_OPERATOR, GPU_POOLS), offline=from_inventory(_declared_profiles))
def slicing_profile(context: PreflightContext) -> Iterator[Finding]:
    """The device plugin will have each time-sliced pool's profile, with the pool's replicas."""
    operator, config = (
        context.spec.components[GPU_OPERATOR],
        dig(context.operator_settings, "devicePlugin.config", {}),
    )
    name = dig(config, "name")
    for pool in context.spec.pools:
        if not pool.replicas or (name == CHARTS_PROFILES and not operator.managed and not pool.own_profile):
            continue
        if not name:
            yield _no_profiles(context, pool)
            continue
        is_pending = operator.managed and not pool.own_profile and GPU_OPERATOR not in context.plan.roles
        profiles = _profiles(context, config)
        yield from _wrong_profile(context.spec, pool, name, profiles, _RUN_OPERATOR_FIRST * is_pending)


def _profiles(context: PreflightContext, config: Tree) -> Tree:
    operator = context.spec.components[GPU_OPERATOR]
    if not (operator.managed and config.get("create")):
        config = context.facts.cluster.get(kinds.CONFIG_MAP, config["name"], operator.namespace) or {}
    return _data_of(config)


def _data_of(config: Tree) -> Tree:
    return data if isinstance(data := config.get("data"), dict) else {}


def _no_profiles(context: PreflightContext, pool: Pool) -> Finding:
    message = _NO_CONFIG_MAP
    if context.spec.components[GPU_OPERATOR].managed and GPU_OPERATOR not in context.plan.roles:
        return Finding(message, _RUN_OPERATOR_FIRST, context.blocker_in_real_run, pool.name)
    if pool.own_profile or context.spec.components[GPU_OPERATOR].managed:
        return Finding(message, _NAME_THE_CONFIG_MAP, pool=pool.name)
    # Named before it exists, the ConfigMap would keep the device plugin from starting.
    is_coming = context.plan.changes_release(GPU_POOLS)
    when = ", which this run creates and then waits" if is_coming else ""
    next_step = f"Have the ClusterPolicy's owner set devicePlugin.config.name to {CHARTS_PROFILES}{when}."
    return Finding(message, next_step, Level.WARNING if is_coming else Level.BLOCKER, pool.name)


@rule(roles=(GPU_OPERATOR, GPU_POOLS))
def foreign_profile(context: PreflightContext) -> Iterator[Finding]:
    """No node of a time-sliced pool selects a device plugin profile of your own that aliquot would replace."""

    def fault(node: Tree) -> str | None:
        now, pool = time_slicing.selected_by(node), nodes.pool_of(node, context.spec.pools)
        is_foreign = now and not time_slicing.is_ours(now) and pool and not pool.own_profile
        return f"its label {PROFILE_LABEL} selects the profile {now}" if is_foreign else None

    next_step = "Name that profile in the pool's `profile`, or remove the label."
    yield from context.on_nodes(fault, next_step, only=PoolKind.TIME_SLICED)


@rule(roles=(GPU_OPERATOR, GPU_POOLS))
def fractions_on_slices(context: PreflightContext) -> Iterator[Finding]:
    """No fraction pod runs on a node of a time-sliced pool, where KAI takes each slice for a whole card."""
    for members in context.pools:
        if members.pool.replicas:
            names = {*map(objects.name, members.live), *members.left_out}
            found = [pod for pod in context.facts.gpu_pods if dig(pod, "spec.nodeName") in names]
            if fractions := [objects.full_name(pod) for pod in found if pods.is_fraction(pod)]:
                yield Finding(
                    f"the fraction pods {some(fractions)} run on its nodes, whose cards slices would overbook",
                    "Have their owners move them to a fractional pool. aliquot_pool_policy keeps new ones off.",
                    pool=members.pool.name,
                )


def _exclusive_sliced_by_default(stack: StackSettings) -> Iterator[Finding]:
    if default := time_slicing.sharing_default(stack.operator):
        for pool in time_slicing.pools_on_the_default(stack.spec, PoolKind.EXCLUSIVE):
            yield Finding(
                f"the device plugin's default profile, {default}, gives a pod that asks for a GPU a slice of one",
                "Make the pool time_sliced, or remove devicePlugin.config.default.",
                Level.WARNING,
                pool,
            )


@rule(roles=[GPU_POOLS], offline=from_inventory(_exclusive_sliced_by_default))
def sliced_exclusive(context: PreflightContext) -> Iterator[Finding]:
    """No node of an exclusive pool has time-slicing on."""
    made_whole = {edit.name for edit in context.plan.edits(kinds.NODE)}

    def fault(node: Tree) -> str | None:
        is_sliced = replicas_on(node) > 1 and objects.name(node) not in made_whole
        return "a pod that asks for a GPU gets a slice of one" if is_sliced else None

    next_step = "Put these nodes in a pool of kind time_sliced, or turn the slicing off."
    yield from context.on_nodes(fault, next_step, only=PoolKind.EXCLUSIVE, level=Level.WARNING)
    if context.plan.changes_release(GPU_OPERATOR):  # Afterwards the nodes show it.
        yield from _exclusive_sliced_by_default(context.settings)


@rule(roles=[GPU_POOLS])
def karpenter_node_pools(context: PreflightContext) -> Iterator[Finding]:
    """Karpenter gives a time-sliced pool's profile to its nodes and to no others, and counts the slices."""
    matters = any(pool.selector or pool.replicas for pool in context.spec.pools)
    node_pools = context.facts.node_pools if matters else []
    theirs = {pool.own_profile for pool in context.spec.pools if pool.own_profile}
    for pool in context.spec.pools:
        own, profile = [each for each in node_pools if launches(each, pool)], time_slicing.profile_of(pool)
        for node_pool in own:
            name, found = objects.name(node_pool), template_labels(node_pool).get(PROFILE_LABEL)
            if profile and found != profile:
                yield Finding(
                    f"the NodePool {name} has {f'the profile {found}' if found else 'no profile label'}, so its new "
                    f"nodes would not offer {pool.replicas} slices of each GPU",
                    f"Put {PROFILE_LABEL}: {profile} in its spec.template.metadata.labels.",
                    pool=pool.name,
                )
            elif not profile and (time_slicing.is_ours(found) or found in theirs):
                yield Finding(
                    f"the NodePool {name} gives its nodes the profile {found}, but the pool is {pool.kind}",
                    f"Remove {PROFILE_LABEL} from its spec.template.metadata.labels.",
                    pool=pool.name,
                )
        if profile and own and not pool.karpenter:
            yield Finding(
                f"Karpenter launches its nodes ({some(map(objects.name, own))}) and does not know of the slices, so "
                "it would launch a GPU for each pod",
                "Give the pool autoscaled: true and karpenter: {gpu_counts: [1]}, with the GPUs of each node size.",
                pool=pool.name,
            )
        if pool.karpenter:
            yield from _overlay_faults(context, pool, has_node_pool=bool(own))
            yield from _limits_below_one_node(
                pool, own, min(pool.karpenter.gpu_counts) * (pool.replicas or 1)
            )


def _limits_below_one_node(pool: Pool, node_pools: list[Tree], slices: int) -> Iterator[Finding]:
    """Warn of a NodePool whose GPU limit, which counts slices, is above 0 but below one node's slices."""
    for node_pool in node_pools:
        limit = dig(node_pool, "spec.limits", {}).get(GPU_RESOURCE, 0)
        if 0 < quantity.parse(limit) < slices:
            yield Finding(
                f"the NodePool {objects.name(node_pool)} has a limit of {limit} {GPU_RESOURCE}, which counts "
                f"slices, and its smallest node has {slices}, so Karpenter would launch none",
                f"Multiply that limit by the pool's {pool.replicas} replicas.",
                Level.WARNING,
                pool.name,
            )


def _overlay_faults(context: PreflightContext, pool: Pool, *, has_node_pool: bool) -> Iterator[Finding]:
    overlays = kinds.NODE_OVERLAY
    if context.facts.cluster.get(kinds.CRD, f"{overlays.plural}.{overlays.group}") is None:
        next_step = (
            "Install Karpenter v1.7 or later with the feature gate NodeOverlay, or leave out `karpenter`."
        )
        yield Finding("the cluster has no NodeOverlay CRD", next_step, pool=pool.name)
    elif not has_node_pool:
        next_step = (
            f"Label one with this pool's selector and {PROFILE_LABEL}: {time_slicing.profile_of(pool)}."
        )
        yield Finding("no NodePool launches nodes for this pool", next_step, Level.WARNING, pool.name)


@rule(waivable=False, roles=[GPU_POOLS])
def policy_exemptions(context: PreflightContext) -> Iterator[Finding]:
    """If someone else configures KAI, its reservation and scaling pods are exempt from `aliquot_pool_policy`."""
    spec = context.spec
    if spec.pool_policy is PoolPolicy.OFF or spec.components[KAI_SCHEDULER].managed:
        return
    keys = ("spec.binder.resourceReservation.namespace", "spec.nodeScaleAdjuster.args.nodeScaleNamespace")
    used = {namespace for key in keys if (namespace := dig(context.facts.kai_config, key))}
    if missing := used - {*stack_namespaces(spec), *spec.pool_policy_exempt}:
        yield Finding(
            f"KAI keeps GPU pods of its own in {some(missing)}, where the pool policy would judge them",
            "Add that to aliquot_pool_policy_exempt.",
        )
