"""Explains a wait that timed out, by the objects that are stuck, their events and the end of their logs."""

from collections.abc import Callable, Iterable, Iterator

from aliquot.cluster import listing, pods
from aliquot.deploy.gates.waiting import GateTimeoutError, UnmetCondition, wait_until_met
from aliquot.errors import ClusterError
from aliquot.kube import Cluster, kinds
from aliquot.util import objects
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree, dig

MOST_SUBJECTS = 4
MOST_SUSPECTS = 2
MOST_LINES = 3
LONGEST_LINE = 240


def await_or_explain(
    cluster: Cluster,
    check: Callable[[], Iterable[UnmetCondition]],
    timeout: float,
    failure: str,
    on_waiting: Callable[[list[UnmetCondition]], None] = lambda _: None,
    remarks: Iterable[str] = (),
) -> None:
    """Wait until `check` returns nothing. On a timeout, raise ClusterError with `failure` and the evidence."""
    try:
        wait_until_met(check, timeout, cluster.retry_policy, on_waiting)
    except GateTimeoutError as stuck:
        lines = [
            f"{failure}: {stuck}.",
            *_explain(cluster, stuck.unmet),
            *(f"  ({each})" for each in remarks),
        ]
        raise ClusterError("\n".join(lines)) from None


def _explain(cluster: Cluster, unmet: list[UnmetCondition]) -> list[str]:
    lines = [f"  {entry}. {entry.next_step}".rstrip() for entry in unmet[:MOST_SUBJECTS]]
    if len(unmet) > MOST_SUBJECTS:
        lines.append(f"  ... and {len(unmet) - MOST_SUBJECTS} more.")
    suspects = [suspect for entry in unmet for suspect in entry.suspects]
    return lines + list(events_and_log(cluster, suspects))


def unfinished_hooks(cluster: Cluster, namespace: str) -> list[str]:
    """Return the events and last log lines of the Jobs that a failed Helm operation left unfinished."""
    try:
        jobs = [job for job in cluster.list(kinds.JOB, namespace) if not objects.holds(job, "Complete")]
        uids = {job["metadata"]["uid"] for job in jobs}
        own = listing.read_pods(cluster, namespace, only=lambda pod: dig(pods.controller(pod), "uid") in uids)
    except ClusterError:
        return []
    return list(events_and_log(cluster, own or jobs))


def events_and_log(cluster: Cluster, suspects: Iterable[Tree]) -> Iterator[str]:
    """Yield the state, latest warning events and last log lines of the first few objects, with secrets masked."""
    for suspect in list(suspects)[:MOST_SUSPECTS]:
        is_pod = suspect["kind"] == "Pod"
        state = f" ({pods.trouble(suspect) or 'Ready'})" if is_pod else ""
        yield f"  {suspect['kind']} {objects.full_name(suspect)}{state}"
        for source, lines in (("event", _warnings), ("log", _log_tail)):
            try:
                found = lines(cluster, suspect)
            except ClusterError:  # a container that never started has no log
                continue
            yield from (f"    {source}: {scrub(line)[:LONGEST_LINE]}" for line in found[-MOST_LINES:])


def _warnings(cluster: Cluster, item: Tree) -> list[str]:
    fields = f"involvedObject.uid={item['metadata']['uid']},type=Warning"
    events = cluster.list(kinds.EVENT, objects.namespace(item), fields=fields)
    events.sort(key=lambda event: event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])
    return list(dict.fromkeys(f"{event.get('reason')}: {event.get('message')}" for event in events))


def _log_tail(cluster: Cluster, item: Tree) -> list[str]:
    if item["kind"] != "Pod":
        return []
    container = dig(pods.stuck_container(item), "name") or objects.containers(item)[0]["name"]
    text = cluster.logs(objects.name(item), objects.namespace(item), container=container, tail=MOST_LINES)
    return [line for line in text.splitlines() if line.strip()]
