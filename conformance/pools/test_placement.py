"""Taints and selectors. These pods ask for no GPU, so they take nothing from a tenant and need no free card."""

from collections.abc import Callable

from aliquot import objects
from aliquot.nodes import Members, pool_of
from aliquot.object_names import DEFAULT_SCHEDULER
from aliquot.pods import SCHEDULER_NAME
from aliquot.suite import Ask, Feature, Finding, NotApplicable, Reach, Subject, Untested, check, targets
from aliquot.trees import Tree, dig
from aliquot.wording import count, some

SCHEDULERS = (DEFAULT_SCHEDULER, SCHEDULER_NAME)


@check(
    "pools.taints",
    "A pod without the toleration stays off a pool's nodes.",
    needs=Feature.POOL_TAINT,
    reach=Reach.CLUSTER,
)
def test_a_pod_without_the_toleration_stays_off(subject: Subject, finding: Finding) -> None:
    pools = [members for members in subject.pools() if barriers(members)]
    finding.expect_none(
        (
            f"{objects.name(node)} lacks the taint {taint['key']}:{taint['effect']} of the pool {members.pool.name}"
            for members in pools
            for node in members.live
            for taint in barriers(members)
            if not any(
                taint.items() <= ({"value": ""} | each).items() for each in dig(node, "spec.taints", [])
            )
        ),
        "Taint the node and its node template, or correct aliquot_pools.",
    )

    tried = reachable(subject, pools)
    finding.record(nodes=tried)
    for node in tried.values():
        for scheduler in SCHEDULERS:
            finding.expect(
                lands_on(subject, node, under(scheduler, tolerations=[])) is None,
                f"{scheduler} put a pod with no toleration on {node}. Look for a webhook that adds tolerations.",
            )
            if lands_on(subject, node, under(scheduler)) != node:
                raise Untested(
                    f"{scheduler} keeps a pod off {node} even with the toleration, so that shows nothing."
                )
    finding.passed(
        f"both schedulers placed a pod on {some(tried.values())} with the toleration, and none without"
    )


@check(
    "pools.selector",
    "A pod with a pool's selector lands in that pool.",
    needs=Feature.POOL_SELECTOR,
    reach=Reach.CLUSTER,
)
def test_a_selector_lands_on_its_pool(subject: Subject, finding: Finding) -> None:
    pools = [members for members in subject.pools() if members.pool.selector]
    faults = [
        f"no node has the labels of the pool {members.pool.name}"
        for members in pools
        if not (members.live or members.left_out or members.pool.autoscaled or subject.options.nodes)
    ]
    faults += [
        f"{objects.name(node)} is in the pool {members.pool.name}, and has the labels of {other.pool.name} too"
        for members in pools
        for node in members.live
        for other in pools
        if other is not members and objects.matches(node, other.pool.selector)
    ]
    finding.expect_none(faults, "Label the nodes, or correct aliquot_pools.")

    candidates, landed = reachable(subject, pools), dict[str, str]()
    finding.record(landed=landed)
    for pool in (members.pool for members in pools if members.pool.name in candidates):
        pinned = candidates[pool.name] if subject.options.nodes else None
        node = lands_on(subject, pinned, under(SCHEDULER_NAME, nodeSelector=dict(pool.selector)))
        if node is None:
            raise Untested(f"KAI found no room for a small pod in the pool {pool.name}.")
        landed[pool.name] = node
        subject.read_nodes()
        finding.expect(
            node in subject.nodes and pool_of(subject.nodes[node], subject.spec.pools) == pool,
            f"a pod with the selector of the pool {pool.name} landed on {node}, outside it. "
            "Look for a webhook that changes node selectors.",
        )
    finding.passed(f"a pod landed in each of {count(len(landed), 'pool')}")


def barriers(members: Members) -> list[Tree]:
    return [dict(taint) for taint in members.pool.taints if taint["effect"] != "PreferNoSchedule"]


def reachable(subject: Subject, pools: list[Members]) -> dict[str, str]:
    """A node of each pool that has one. A pod for an empty pool could buy a node."""
    found = {
        members.pool.name: objects.name(node)
        for members in pools
        for node in reversed(members.live)
        if not targets.unreachable(node, subject.spec)
    }
    if found:
        return found
    if absence := subject.why_none_in([members.pool for members in pools]):
        raise NotApplicable(absence)
    raise Untested("no node of such a pool can take a pod now.")


def under(scheduler: str, **spec: object) -> Callable[[Tree], None]:
    def edit(pod: Tree) -> None:
        pod["spec"] |= {"schedulerName": scheduler, **spec}

    return edit


def lands_on(subject: Subject, node: str | None, edit: Callable[[Tree], None]) -> str | None:
    """Where the scheduler puts a pod, which is deleted at its first verdict."""
    probe = subject.workspace.submit(Ask("place", edit=edit), node)
    try:
        probe.await_placement(accept_refusal=lambda: True)
        return probe.node
    finally:
        subject.workspace.remove([probe])
