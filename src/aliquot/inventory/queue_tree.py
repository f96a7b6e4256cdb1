"""Checks the queues as a tree."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from aliquot.model.problems import Problems
from aliquot.model.queues import RESOURCES, UNLIMITED, Queue, describe
from aliquot.upstream.object_names import DEFAULT_PARENT_QUEUE, DEFAULT_QUEUE
from aliquot.util.wording import did_you_mean

KAI_DEFAULT_QUEUES = (DEFAULT_PARENT_QUEUE, DEFAULT_QUEUE)
"""KAI's chart creates these, so they may be parents without being declared."""


def check_tree(queues: Sequence[Queue], problems: Problems) -> None:
    """Report duplicate names, unknown or circular parents, and quotas and limits that contradict each other."""
    by_name: dict[str, Queue] = {}
    for queue in queues:
        if (first := by_name.setdefault(queue.name, queue)) is not queue:
            problems.error(queue.where, f"the queue {queue.name} is already defined by {first.where}.")
    for queue in by_name.values():
        _check_parent(queue, by_name, problems)
        children = [child for child in by_name.values() if child.parent == queue.name]
        for resource in RESOURCES:
            for message in _contradictions(resource, queue, children):
                problems.warn(queue.where, message)
        if children and queue.namespaces:
            problems.warn(
                queue.where, f"{queue.name} has children, so no pod can run in it. Name a leaf queue."
            )


def _check_parent(queue: Queue, by_name: Mapping[str, Queue], problems: Problems) -> None:
    if queue.parent and queue.parent not in by_name and queue.parent not in KAI_DEFAULT_QUEUES:
        hint = did_you_mean(queue.parent, by_name)
        problems.error(
            queue.where, f"the parent {queue.parent} is not defined, so KAI would ignore {queue.name}.{hint}"
        )
    chain = [queue.name]
    while (parent := by_name[chain[-1]].parent or "") in by_name and parent not in chain:
        chain.append(parent)
    if parent == queue.name == min(chain):
        problems.error(queue.where, f"the parents form a cycle: {' -> '.join([*chain, queue.name])}.")


def _contradictions(resource: str, queue: Queue, children: Sequence[Queue]) -> Iterator[str]:
    quota, limit = queue.shares[resource]
    if quota > limit > 0:
        yield (
            f"the {resource} quota of {queue.name}, {describe(resource, quota)}, is above its limit, "
            f"{describe(resource, limit)}, which binds first."
        )
    for child in children:
        if limit != UNLIMITED and child.shares[resource].limit > limit:
            yield (
                f"the {resource} limit of {child.name}, {describe(resource, child.shares[resource].limit)}, is above "
                f"that of its parent {queue.name}, {describe(resource, limit)}, which binds first."
            )
    promised = sum((max(child.shares[resource].quota, Fraction(0)) for child in children), Fraction(0))
    if quota != UNLIMITED and promised > quota:
        yield (
            f"the children of {queue.name} have {resource} quotas of {describe(resource, promised)} in all, but "
            f"{queue.name} has only {describe(resource, quota)} to guarantee."
        )
