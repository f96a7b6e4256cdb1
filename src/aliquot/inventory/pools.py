"""Turns `aliquot_pools` into Pools, and reports the errors that the inventory alone shows."""

from aliquot.model.modes import Mode
from aliquot.model.problems import Problems
from aliquot.model.spec import GPU_OPERATOR, Karpenter, Pool, PoolKind, PoolPolicy, Spec
from aliquot.upstream.node_labels import CHANGING_LABELS
from aliquot.upstream.platforms import PLATFORMS
from aliquot.util.trees import Tree, dig
from aliquot.values import time_slicing


def read_pools(entries: list[Tree], mode: Mode, problems: Problems) -> tuple[Pool, ...]:
    """Return the declared pools, or else one default pool of every GPU node."""
    if not entries:
        return (Pool("default", PoolKind.EXCLUSIVE if mode is Mode.DISABLED else PoolKind.FRACTIONAL),)
    pools: list[Pool] = []
    for index, entry in enumerate(entries):
        where, pool = f"aliquot_pools[{index}]", _pool(entry)
        for other in pools:
            if other.name == pool.name:
                problems.error(where, f"there is already a pool named {pool.name}.")
            elif other.selector == pool.selector:
                problems.error(
                    where, f"{pool.name} has the same selector as {other.name}. A node is in one pool."
                )
            elif (
                pool.own_profile and pool.own_profile == other.own_profile and pool.replicas != other.replicas
            ):
                problems.error(where, f"{pool.name} has the profile of {other.name}, but other replicas.")
        is_sliced = pool.kind is PoolKind.TIME_SLICED
        if is_sliced != (pool.replicas is not None):
            problems.error(
                f"{where}.replicas", "is required for a time_sliced pool, and allowed for no other."
            )
        for key in ("profile", "karpenter"):
            if key in entry and not is_sliced:
                problems.error(f"{where}.{key}", "is allowed only for a time_sliced pool.")
        if time_slicing.is_ours(pool.own_profile):
            problems.error(f"{where}.profile", "is a name that aliquot gives its own profiles. Leave it out.")
        if pool.karpenter and not pool.autoscaled:
            problems.error(f"{where}.karpenter", "needs autoscaled: true.")
        if is_sliced and (changing := sorted(pool.selector.keys() & CHANGING_LABELS)):
            problems.error(
                f"{where}.selector",
                f"time-slicing changes the label {changing[0]}, so it cannot choose the nodes to slice. "
                "Use a label of your own.",
            )
        if pool.kind is PoolKind.FRACTIONAL and mode is Mode.DISABLED:
            problems.warn(where, f"{pool.name} is fractional, but the sharing mode is Disabled.")
        pools.append(pool)
    return tuple(pools)


def _pool(entry: Tree) -> Pool:
    karpenter = entry.get("karpenter")
    return Pool(
        name=entry["name"],
        kind=PoolKind(entry["kind"]),
        selector=entry.get("selector", {}),
        taints=tuple({"effect": "NoSchedule"} | taint for taint in entry.get("taints", ())),
        replicas=int(entry["replicas"]) if "replicas" in entry else None,
        autoscaled=entry.get("autoscaled", False),
        own_profile=entry.get("profile"),
        karpenter=karpenter
        and Karpenter(tuple(map(int, karpenter["gpu_counts"])), karpenter.get("gpu_count_label")),
    )


def check_pools(spec: Spec, problems: Problems) -> None:
    """Report each pool that the rest of the inventory cannot support."""
    operator = spec.components[GPU_OPERATOR]
    for index, pool in enumerate(spec.pools):
        where = f"aliquot_pools[{index}]"
        if spec.platform != "auto" and time_slicing.lacks_count_label(pool, spec.platform):
            known = " and ".join(name for name, each in PLATFORMS.items() if each.gpu_count_label)
            problems.error(
                f"{where}.karpenter",
                f"has several gpu_counts, and only on {known} is the label known that tells them apart. "
                "Set gpu_count_label.",
            )
        if spec.pool_policy is not PoolPolicy.OFF and not pool.selector and len(spec.pools) > 1:
            problems.error(
                f"{where}.selector",
                f"is needed with aliquot_pool_policy: {spec.pool_policy}, or no pod could name the pool {pool.name}.",
            )
        if pool.replicas and operator.managed and dig(operator.values, "devicePlugin.enabled") is False:
            problems.error(
                where,
                f"{pool.name} is time-sliced by the GPU Operator's device plugin, which "
                f"{operator.source_of('devicePlugin.enabled')} turns off.",
            )
