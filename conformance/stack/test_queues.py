"""Checks that the queues on the cluster are those that the inventory declares."""

from collections.abc import Iterator
from math import isclose

from aliquot.kube import kinds
from aliquot.model.queues import RESOURCES, Queue
from aliquot.suite import CheckResult, CheckScope, ClusterUnderTest, NotApplicable, Profile, check
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count


@check(
    "stack.queues",
    "The inventory's queues exist, with the declared parent, quotas, limits and weights.",
    profile=Profile.READ_ONLY,
    scope=CheckScope.CLUSTER,
)
def test_the_queues_match(cluster: ClusterUnderTest, result: CheckResult) -> None:
    if not (declared := cluster.spec.queues):
        raise NotApplicable("the inventory declares no queue")

    live = {objects.name(queue): queue for queue in cluster.api.list(kinds.QUEUE)}

    faults = [f"queue {queue.name} {fault}" for queue in declared for fault in differences(queue, live)]
    result.record(declared=len(declared), on_cluster=len(live))
    result.expect_none(faults, "Run site.yml, or correct the inventory.")
    result.passed(f"{count(len(declared), 'queue')} as declared")


def differences(queue: Queue, live: dict[str, Tree]) -> Iterator[str]:
    """Yield how the live queue differs from the declared one, in KAI's units. KAI reads an unset number as 0."""
    if queue.name not in live:
        yield "does not exist"
        return
    spec = live[queue.name].get("spec", {})
    if (parent := spec.get("parentQueue") or None) != queue.parent:
        yield f"has the parent {parent}, not {queue.parent}"
    elif parent and parent not in live:
        yield f"has the parent {parent}, which does not exist"
    priority = dig(queue.definition, "spec.priority" if queue.is_manifest else "priority")
    if priority is not None and spec.get("priority") != priority:
        yield f"has priority {spec.get('priority')}, not {priority}"
    for resource in RESOURCES:
        share = queue.shares[resource]
        wanted = {
            "quota": float(share.quota),
            "limit": float(share.limit),
            "overQuotaWeight": weight(queue, resource),
        }
        for term, amount in wanted.items():
            if not isclose(seen := dig(spec, f"resources.{resource}.{term}", 0), amount, rel_tol=1e-6):
                yield f"has {resource}.{term} {seen:g}, not {amount:g}"


def weight(queue: Queue, resource: str) -> float:
    """Return the queue's declared overQuotaWeight for a resource."""
    if queue.is_manifest:
        return float(dig(queue.definition, f"spec.resources.{resource}.overQuotaWeight", 0))
    return float(dig(queue.definition, f"{resource}.weight", 1))
