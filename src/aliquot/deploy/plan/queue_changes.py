"""Finds the changes to the tree of queues that reach workloads which are already in it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from aliquot.deploy.plan.consent import digest
from aliquot.deploy.plan.model import Action, Disruption, Step
from aliquot.deploy.plan.state import ClusterState, DesiredState, Tenants
from aliquot.model.spec import TENANCY, Spec
from aliquot.util.trees import dig
from aliquot.util.wording import some


class QueueMove(NamedTuple):
    queue: str
    token: str
    """The name of this move in `aliquot_allow`."""
    effect: str


def find_moves(desired: DesiredState, state: ClusterState, steps: Mapping[str, Step]) -> list[QueueMove]:
    """Return the existing queues that leave the inventory, get another parent or get their first child."""
    step = steps.get(TENANCY)
    return (
        sorted(_moves(desired.spec, step, _parents(state))) if step and step.action is not Action.KEEP else []
    )


def disruptions(moves: list[QueueMove], state: ClusterState, tenants: Tenants) -> Iterator[Disruption]:
    """Yield one disruption if any of the moved queues has pods in it or below it."""
    parents, under = _parents(state), defaultdict[str, list[str]](list)
    for pod in (use for use in tenants.queue_uses if use.is_pod):
        chain: list[str] = []
        queue = next(iter(pod.queues), None)
        while queue and queue not in chain:
            chain.append(queue)
            under[queue].append(str(pod))
            queue = parents.get(queue)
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
        if name in parents and name not in wanted and name not in spec.retired_queues:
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


def _parents(state: ClusterState) -> dict[str, str | None]:
    return {name: dig(queue, "spec.parentQueue") or None for name, queue in state.queues.items()}
