"""Changes to the tree of queues that reach workloads which are already in it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from aliquot.cluster import pods
from aliquot.cluster.facts import Facts
from aliquot.deploy.plan.consent import digest
from aliquot.deploy.plan.model import Action, Disruption, Step
from aliquot.kube import kinds
from aliquot.model.spec import TENANCY, Spec
from aliquot.upstream.pod_keys import POD_GROUP_ANNOTATION, QUEUE_LABEL, SCHEDULER_NAME
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.util.wording import some


class QueueMove(NamedTuple):
    queue: str
    token: str
    """How consent names it."""
    effect: str


def disruptions(spec: Spec, steps: dict[str, Step], facts: Facts) -> Iterator[Disruption]:
    step = steps.get(TENANCY)
    if step is None or step.action is Action.KEEP:
        return
    parents = {name: dig(queue, "spec.parentQueue") or None for name, queue in facts.queues.items()}
    moves = sorted(_moves(spec, step, parents))
    under = _pods_under(parents, facts) if moves else {}
    if busy := [move for move in moves if move.queue in under]:
        # Idle queues are in the target too, so that it holds still while workloads come and go.
        target = ",".join(move.token for move in moves)
        yield Disruption(
            "queue_change",
            target,
            digest(moves),
            "Queues that have workloads leave the inventory or change their place in the tree. aliquot deletes no "
            "queue and no pod.",
            tuple(f"{move.queue} {move.effect}: {some(under[move.queue])}" for move in busy),
        )


def _moves(spec: Spec, step: Step, parents: Mapping[str, str | None]) -> Iterator[QueueMove]:
    wanted = {queue.name: queue.parent or None for queue in spec.queues}
    old = step.release.values if step.release else {}
    for name in {queue["name"] for key in ("queues", "manifests") for queue in old.get(key, [])}:
        if name in parents and name not in wanted:
            yield QueueMove(name, f"{name}:removed", "stays on the cluster, with nobody to keep its quota")
    for name, parent in wanted.items():
        if name in parents and parents[name] != parent:
            yield QueueMove(
                name,
                f"{name}:under:{parent}" if parent else f"{name}:top",
                f"moves from {parents[name] or 'the top'} to {parent or 'the top'}, so KAI may reclaim its GPUs",
            )
    for name in set(wanted.values()) - set(parents.values()):
        if name and name in parents:
            yield QueueMove(name, f"{name}:parent", "becomes a parent, in which KAI starts no pod")


def _pods_under(parents: Mapping[str, str | None], facts: Facts) -> dict[str, list[str]]:
    """The unfinished pods of each queue and of all below it. A pod's queue may be set on its owner alone."""
    groups = {
        objects.full_name(each): dig(each, "spec.queue") for each in facts.cluster.list(kinds.POD_GROUP)
    }
    under = defaultdict(list)
    unfinished = f"spec.schedulerName={SCHEDULER_NAME},{pods.UNFINISHED}"
    for pod in facts.cluster.list(kinds.POD, fields=unfinished, metadata_only=True):
        group = f"{objects.namespace(pod)}/{objects.annotations(pod).get(POD_GROUP_ANNOTATION)}"
        queue, chain = groups.get(group) or objects.labels(pod).get(QUEUE_LABEL), set()
        while queue and queue not in chain:
            chain.add(queue)
            under[queue].append(objects.full_name(pod))
            queue = parents.get(queue)
    return dict(under)
