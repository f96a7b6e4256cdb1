"""Checks that KAI's reservation pods hold no GPU for nothing."""

from contextlib import suppress

from aliquot.cluster.pods import groups_of, has_ended, is_reservation
from aliquot.kube import kinds
from aliquot.suite import CheckResult, CheckScope, ClusterUnderTest, Profile, check
from aliquot.suite.cluster.snapshot import living_pods
from aliquot.suite.waiting import TimedOut, wait_for
from aliquot.upstream.pod_keys import GROUP_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count

MOST_NAMED = 50
"""A label selector names at most this many GPU groups."""


@check(
    "stack.reservations",
    "Every reservation pod is alive, and holds a GPU for at least one fraction.",
    profile=Profile.READ_ONLY,
    scope=CheckScope.CLUSTER,
)
def test_no_reservation_pod_is_orphaned(cluster: ClusterUnderTest, result: CheckResult) -> None:
    pods = cluster.snapshot.every_pod
    total, suspects = sum(map(is_reservation, pods)), orphans(pods)

    def lingering(grouped: list[Tree]) -> str | None:
        return ", ".join(suspects.keys() & orphans(grouped)) or None

    if suspects:  # one is briefly alone before its first fraction is bound, and after its last has gone
        with suppress(TimedOut):
            what, seconds = "orphaned reservation pods to go", cluster.timeouts.orphan
            groups = {groups_of(pod)[0] for pod in pods if objects.full_name(pod) in suspects}
            labels = f"{GROUP_LABEL} in ({','.join(groups)})" if len(groups) <= MOST_NAMED else GROUP_LABEL
            wait_for(cluster.api, what, lingering, kinds.POD, labels=labels, seconds=seconds)
        now = orphans(living_pods(cluster.api))
        suspects = {name: now[name] for name in suspects if name in now}

    result.record(reservation_pods=total, orphaned=len(suspects))
    result.expect_none(
        (f"{name} {state}" for name, state in suspects.items()),
        "Read the binder's log, and delete such pods.",
    )
    result.passed(f"{count(total, 'reservation pod')}, none of them orphaned")


def orphans(pods: list[Tree]) -> dict[str, str]:
    """Return what is wrong with each reservation pod that has ended or serves no fraction, by its full name."""
    used = {
        group for pod in pods if not is_reservation(pod) and not has_ended(pod) for group in groups_of(pod)
    }
    return {
        objects.full_name(pod): f"on {dig(pod, 'spec.nodeName')} "
        + ("has ended" if has_ended(pod) else "holds a GPU for no fraction")
        for pod in filter(is_reservation, pods)
        if has_ended(pod) or groups_of(pod)[0] not in used
    }
