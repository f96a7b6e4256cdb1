"""Rules about time-sliced pools, Karpenter and the pool policy."""

from collections.abc import Iterator

from aliquot.cluster import nodes, pods
from aliquot.cluster.nodes import replicas_on
from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import GPU_OPERATOR, GPU_POOLS, KAI_SCHEDULER, Pool, PoolKind, PoolPolicy
from aliquot.upstream import karpenter
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some
from aliquot.values import time_slicing
from aliquot.values.gpu_pools import stack_namespaces
from aliquot.values.time_slicing import CHARTS_PROFILES, PROFILE_LABEL


@rule()
def slicing_profile(case: PreflightContext) -> Iterator[Finding]:
    """The device plugin will have each time-sliced pool's profile, with the pool's replicas."""
    operator, config = (
        case.spec.components[GPU_OPERATOR],
        dig(case.operator_settings, "devicePlugin.config", {}),
    )
    name = dig(config, "name")
    for pool in case.spec.pools:
        if not pool.replicas or (name == CHARTS_PROFILES and not operator.managed and not pool.own_profile):
            continue
        profile = str(time_slicing.profile_of(pool))
        if not name:
            yield _no_profiles(case, pool)
        elif (found := time_slicing.replicas_in(_profiles(case, config).get(profile))) != pool.replicas:
            seen = f"has {found} replicas" if found else f"is missing, or does not slice {GPU_RESOURCE}"
            yield Finding(
                f"the profile {profile} in ConfigMap {operator.namespace}/{name} {seen}; the pool has {pool.replicas}",
                f"Name one of that ConfigMap's profiles in the pool's `profile`, or give {profile} this text: "
                + time_slicing.profile_text(pool.replicas),
                pool=pool.name,
            )


def _profiles(case: PreflightContext, config: Tree) -> Tree:
    operator = case.spec.components[GPU_OPERATOR]
    if not (operator.managed and config.get("create")):
        config = case.facts.cluster.get(kinds.CONFIG_MAP, config["name"], operator.namespace) or {}
    return data if isinstance(data := config.get("data"), dict) else {}


def _no_profiles(case: PreflightContext, pool: Pool) -> Finding:
    message = "the GPU Operator's devicePlugin.config names no ConfigMap of profiles"
    if pool.own_profile or case.spec.components[GPU_OPERATOR].managed:
        fix = "Set its name, or leave out the pool's `profile` and your own devicePlugin.config."
        return Finding(message, fix, pool=pool.name)
    # Named before it exists, the ConfigMap would keep the device plugin from starting.
    is_coming = case.plan.changes_release(GPU_POOLS)
    when = ", which this run creates and then waits" if is_coming else ""
    fix = f"Have the ClusterPolicy's owner set devicePlugin.config.name to {CHARTS_PROFILES}{when}."
    return Finding(message, fix, Level.WARNING if is_coming else Level.BLOCKER, pool.name)


@rule()
def foreign_profile(case: PreflightContext) -> Iterator[Finding]:
    """No node of a time-sliced pool selects another device plugin profile of the user's, which would be replaced."""

    def fault(node: Tree) -> str | None:
        now, pool = time_slicing.selected_by(node), nodes.pool_of(node, case.spec.pools)
        is_foreign = now and not time_slicing.is_ours(now) and pool and not pool.own_profile
        return f"its label {PROFILE_LABEL} selects the profile {now}" if is_foreign else None

    fix = "Name that profile in the pool's `profile`, or remove the label."
    yield from case.on_nodes(fault, fix, only=PoolKind.TIME_SLICED)


@rule()
def fractions_on_slices(case: PreflightContext) -> Iterator[Finding]:
    """No fraction pod runs on a node of a time-sliced pool, where KAI takes each slice for a whole card."""
    for members in case.pools:
        if members.pool.replicas:
            names = {*map(objects.name, members.live), *members.left_out}
            found = [pod for pod in case.facts.gpu_pods if dig(pod, "spec.nodeName") in names]
            if fractions := [objects.full_name(pod) for pod in found if pods.is_fraction(pod)]:
                yield Finding(
                    f"the fraction pods {some(fractions)} run on its nodes, whose cards slices would overbook",
                    "Have their owners move them to a fractional pool. aliquot_pool_policy keeps new ones off.",
                    pool=members.pool.name,
                )


@rule()
def sliced_exclusive(case: PreflightContext) -> Iterator[Finding]:
    """No node of an exclusive pool offers slices."""
    step = case.plan.steps.get(GPU_POOLS)
    made_whole = {edit.name for edit in step.edits} if step else set()

    def fault(node: Tree) -> str | None:
        is_sliced = replicas_on(node) > 1 and objects.name(node) not in made_whole
        return "a pod that asks for a GPU gets a slice of one" if is_sliced else None

    fix = "Put these nodes in a pool of kind time_sliced, or turn the slicing off."
    yield from case.on_nodes(fault, fix, only=PoolKind.EXCLUSIVE, level=Level.WARNING)


@rule()
def karpenter_node_pools(case: PreflightContext) -> Iterator[Finding]:
    """Karpenter gives a time-sliced pool's profile to its nodes and to no others, and knows of the slices."""
    matters = any(pool.selector or pool.replicas for pool in case.spec.pools)
    has_karpenter = kinds.NODE_POOL.group in case.facts.api_groups
    node_pools = case.facts.cluster.list(kinds.NODE_POOL) if matters and has_karpenter else []
    theirs = {pool.own_profile for pool in case.spec.pools if pool.own_profile}
    for pool in case.spec.pools:
        own, profile = [each for each in node_pools if _launches(each, pool)], time_slicing.profile_of(pool)
        for node_pool in own:
            name, found = objects.name(node_pool), _template_labels(node_pool).get(PROFILE_LABEL)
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
            yield from _overlay_faults(case, pool, has_node_pool=bool(own))
            yield from _limits_below_one_node(
                pool, own, min(pool.karpenter.gpu_counts) * (pool.replicas or 1)
            )


def _limits_below_one_node(pool: Pool, node_pools: list[Tree], slices: int) -> Iterator[Finding]:
    """With an overlay, a NodePool's GPU limit counts slices. A limit of 0 is taken to be meant."""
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


def _overlay_faults(case: PreflightContext, pool: Pool, *, has_node_pool: bool) -> Iterator[Finding]:
    overlays = kinds.NODE_OVERLAY
    if case.facts.cluster.get(kinds.CRD, f"{overlays.plural}.{overlays.group}") is None:
        fix = "Install Karpenter v1.7 or later with the feature gate NodeOverlay, or leave out `karpenter`."
        yield Finding("the cluster has no NodeOverlay CRD", fix, pool=pool.name)
    elif not has_node_pool:
        fix = f"Give one the pool's selector and {PROFILE_LABEL}: {time_slicing.profile_of(pool)} as labels."
        yield Finding("no NodePool launches nodes for it", fix, Level.WARNING, pool.name)


def _template_labels(node_pool: Tree) -> dict[str, str]:
    return {
        **dig(node_pool, "spec.template.metadata.labels", {}),
        karpenter.POOL_LABEL: objects.name(node_pool),
    }


def _launches(node_pool: Tree, pool: Pool) -> bool:
    """Whether a NodePool's nodes can be in this pool. Without a selector, only the profile label tells."""
    labels = _template_labels(node_pool)
    if not pool.selector:
        return PROFILE_LABEL in labels and labels[PROFILE_LABEL] == time_slicing.profile_of(pool)
    choices = {
        each["key"]: each.get("values", [])
        for each in dig(node_pool, "spec.template.spec.requirements", [])
        if each.get("operator") == "In"
    } | {key: [value] for key, value in labels.items()}
    return all(value in choices.get(key, ()) for key, value in pool.selector.items())


@rule(waivable=False)
def policy_exemptions(case: PreflightContext) -> Iterator[Finding]:
    """The pool policy passes over the reservation and scaling pods of a KAI that someone else configures."""
    spec = case.spec
    if spec.pool_policy is PoolPolicy.OFF or spec.components[KAI_SCHEDULER].managed:
        return
    keys = ("spec.binder.resourceReservation.namespace", "spec.nodeScaleAdjuster.args.nodeScaleNamespace")
    used = {namespace for key in keys if (namespace := dig(case.facts.kai_config, key))}
    if missing := used - {*stack_namespaces(spec), *spec.pool_policy_exempt}:
        yield Finding(
            f"KAI keeps GPU pods of its own in {some(missing)}, where the pool policy would judge them",
            "Add that to aliquot_pool_policy_exempt.",
        )
