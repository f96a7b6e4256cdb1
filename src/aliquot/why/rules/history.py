"""This rule judges a pod by its workload's history. A pod that is replaced again and again always looks new."""

from collections.abc import Iterator
from datetime import timedelta

from aliquot.cluster import pods
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.upstream import kai_messages, kube_messages
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.why import owners, selection
from aliquot.why.findings import UNPLACED, Stage, duration, quote_event, quoted, rule
from aliquot.why.pod_context import PodContext
from aliquot.why.snapshot import last_seen, occurrences

SHORT_LIFE = timedelta(minutes=20)
"""Pods that last longer than this on average are taken to end for ordinary reasons, such as a node that leaves."""
FEWEST_REPLACEMENTS = 3

_MAKERS = ("ReplicaSet", "StatefulSet", "Job")
"""A DaemonSet is left out, since it rightly makes a pod for every node that comes."""


@rule("pods-replaced", *UNPLACED, Stage.PLACED)
def pods_replaced(context: PodContext) -> Finding | None:
    maker, snapshot = next(iter(context.owners), None), context.snapshot
    if not maker or maker["kind"] not in _MAKERS or context.age > SHORT_LIFE or pods.has_ended(context.pod):
        return None
    made, deleted = (
        [
            each
            for each in snapshot.events(maker, reason)
            if not kube_messages.ABOUT_A_CLAIM.search(each.get("message", ""))
        ]
        for reason in (kube_messages.POD_CREATED, kube_messages.POD_DELETED)
    )
    total, wanted = (
        sum(map(occurrences, made)),
        max(dig(maker, "spec.replicas") or dig(maker, "spec.parallelism", 1), 1),
    )
    # The controller's own deletions are for scaling and rollouts, and a Job makes a pod for each completion.
    replaced = total - sum(map(occurrences, deleted)) - dig(maker, "status.succeeded", 0) - wanted
    if replaced < max(FEWEST_REPLACEMENTS, 2 * wanted):
        return None
    span = max(snapshot.since(each.get("firstTimestamp") or last_seen(each)) for each in made)
    if span * wanted / replaced > SHORT_LIFE:
        return None
    taints = _expiring_taints(context)
    record = f"has made {count(total, 'pod')} in {duration(span)}, and wants {wanted}"
    is_working = objects.holds(context.pod, "Ready") and not taints
    return Finding(
        f"{maker['kind']} {objects.name(maker)} {record}. "
        + (
            f"The taint {some(taints)} on {context.node_name} ends each."
            if taints
            else "Something ends each."
        ),
        "Tolerate that taint without tolerationSeconds, or keep the pods off such nodes."
        if taints
        else f"Read `kubectl get events -n {context.namespace}` for what deletes or fails the pods.",
        Level.WARNING if is_working else Level.BLOCKER,
        details=(
            *(f"The pod tolerates {taint} for {seconds} s." for taint, seconds in taints.items()),
            *list(_endings(context, maker))[:3],
        ),
    )


def _expiring_taints(context: PodContext) -> dict[str, int]:
    """Return the NoExecute taints of the pod's node that will evict it, each with the seconds that it may stay."""
    node, found = context.snapshot.peek(kinds.NODE, context.node_name or ""), {}
    for taint in dig(node, "spec.taints", []):
        matching = [
            each for each in dig(context.pod, "spec.tolerations", []) if objects.tolerates([each], taint)
        ]
        seconds = matching[0].get("tolerationSeconds") if matching else 0  # the first match counts
        if taint["effect"] == "NoExecute" and seconds is not None:
            found[selection.describe_taint(taint)] = seconds
    return found


def _endings(context: PodContext, maker: Tree) -> Iterator[str]:
    """Describe how earlier pods of the same maker ended, the latest first."""
    prefix = f"{objects.name(maker)}-"
    for event in sorted(context.snapshot.seen(kinds.EVENT, context.namespace), key=last_seen, reverse=True):
        reason, about = event.get("reason"), dig(event, "involvedObject.name", "")
        if reason == kai_messages.EVICT:
            if f"{context.namespace}/{prefix}" in event.get("message", ""):
                yield quote_event(event)
        elif reason in (kube_messages.TAINT_EVICTION, *kube_messages.EVICTION_REASONS) and about.startswith(
            prefix
        ):
            yield quote_event(event)
    for pod in sorted(context.snapshot.seen(kinds.POD, context.namespace), key=context.snapshot.age):
        if dig(pod, "status.phase") == "Failed" and dig(owners.owner_of(pod), "name") == objects.name(maker):
            yield quoted(
                f"Pod {objects.name(pod)} failed", dig(pod, "status.message") or str(pods.trouble(pod))
            )
