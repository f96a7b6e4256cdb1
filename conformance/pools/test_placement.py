"""Checks taints and selectors. These pods request no GPU, so they need no free card."""

from collections.abc import Callable

from aliquot.cluster.nodes import PoolNodes, pool_of
from aliquot.suite import (
    CheckResult,
    CheckScope,
    ClusterUnderTest,
    Feature,
    NotApplicable,
    ProbeSpec,
    Untested,
    check,
    node_eligibility,
)
from aliquot.upstream.object_names import DEFAULT_SCHEDULER
from aliquot.upstream.pod_keys import SCHEDULER_NAME
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some

SCHEDULERS = (DEFAULT_SCHEDULER, SCHEDULER_NAME)


@check(
    "pools.taints",
    "A pod without the toleration stays off a pool's nodes.",
    needs=Feature.POOL_TAINT,
    scope=CheckScope.CLUSTER,
)
def test_a_pod_without_the_toleration_stays_off(cluster: ClusterUnderTest, result: CheckResult) -> None:
    pools = [members for members in cluster.pools() if hard_taints(members)]
    result.expect_none(
        (
            f"{objects.name(node)} lacks the taint {taint['key']}:{taint['effect']} of the pool {members.pool.name}"
            for members in pools
            for node in members.live
            for taint in hard_taints(members)
            if not any(
                taint.items() <= ({"value": ""} | each).items() for each in dig(node, "spec.taints", [])
            )
        ),
        "Taint the node and its node template, or correct aliquot_pools.",
    )

    tried = reachable(cluster, pools)
    result.record(nodes=tried)
    # On a closed node the admission taint would keep the pod off, whatever became of the pool's.
    only_admission = cluster.spec.admission_tolerations
    for node in tried.values():
        for scheduler in SCHEDULERS:
            result.expect(
                lands_on(cluster, node, with_scheduler(scheduler, tolerations=only_admission)) is None,
                f"{scheduler} put a pod with no toleration on {node}.",
                "Look for a webhook that adds tolerations.",
            )
            if lands_on(cluster, node, with_scheduler(scheduler)) != node:
                raise Untested(
                    f"{scheduler} keeps a pod off {node} even with the toleration, so that shows nothing."
                )
    result.passed(
        f"both schedulers placed a pod on {some(tried.values())} with the toleration, and none without"
    )


@check(
    "pools.selector",
    "A pod with a pool's selector lands in that pool.",
    needs=Feature.POOL_SELECTOR,
    scope=CheckScope.CLUSTER,
)
def test_a_selector_lands_on_its_pool(cluster: ClusterUnderTest, result: CheckResult) -> None:
    pools = [members for members in cluster.pools() if members.pool.selector]
    faults = [
        f"no node has the labels of the pool {members.pool.name}"
        for members in pools
        if not (members.live or members.left_out or members.pool.autoscaled or cluster.options.nodes)
    ]
    faults += [
        f"{objects.name(node)} is in the pool {members.pool.name}, and has the labels of {other.pool.name} too"
        for members in pools
        for node in members.live
        for other in pools
        if other is not members and objects.matches(node, other.pool.selector)
    ]
    result.expect_none(faults, "Label the nodes, or correct aliquot_pools.")

    candidates, landed = reachable(cluster, pools), dict[str, str]()
    result.record(landed=landed)
    for pool in (members.pool for members in pools if members.pool.name in candidates):
        pinned = candidates[pool.name] if cluster.options.nodes else None
        node = lands_on(cluster, pinned, with_scheduler(SCHEDULER_NAME, nodeSelector=dict(pool.selector)))
        if node is None:
            raise Untested(f"KAI found no room for a small pod in the pool {pool.name}.")
        landed[pool.name] = node
        cluster.read_nodes()
        result.expect(
            node in cluster.nodes and pool_of(cluster.nodes[node], cluster.spec.pools) == pool,
            f"a pod with the selector of the pool {pool.name} landed on {node}, outside it.",
            "Look for a webhook that changes node selectors.",
        )
    result.passed(f"a pod landed in each of {count(len(landed), 'pool')}")


def hard_taints(members: PoolNodes) -> list[Tree]:
    return [dict(taint) for taint in members.pool.taints if taint["effect"] != "PreferNoSchedule"]


def reachable(cluster: ClusterUnderTest, pools: list[PoolNodes]) -> dict[str, str]:
    """Return a usable node of each pool that has one. A pod for an empty pool could buy a node."""
    found = {
        members.pool.name: objects.name(node)
        for members in pools
        for node in reversed(members.live)
        if not node_eligibility.why_unreachable(node, cluster.spec)
    }
    if found:
        return found
    if absence := cluster.why_none_in([members.pool for members in pools]):
        raise NotApplicable(absence)
    raise Untested("no node of such a pool can take a pod now.")


def with_scheduler(scheduler: str, **spec: object) -> Callable[[Tree], None]:
    def edit(pod: Tree) -> None:
        pod["spec"] |= {"schedulerName": scheduler, **spec}

    return edit


def lands_on(cluster: ClusterUnderTest, node: str | None, edit: Callable[[Tree], None]) -> str | None:
    """Return the node on which the scheduler puts a pod, or None. The pod is deleted at that decision."""
    probe = cluster.workspace.submit(ProbeSpec("place", edit=edit), node)
    try:
        probe.await_placement(accept_refusal=lambda: True)
        return probe.node
    finally:
        cluster.workspace.remove([probe])
