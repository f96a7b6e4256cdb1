"""Checks the queues as a tree."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from aliquot.model.problems import Problems
from aliquot.model.queues import RESOURCES, UNLIMITED, Queue, describe
from aliquot.upstream.object_names import DEFAULT_PARENT_QUEUE, DEFAULT_QUEUE
from aliquot.util.wording import did_you_mean

KAI_DEFAULT_QUEUES = (DEFAULT_PARENT_QUEUE, DEFAULT_QUEUE)
"""KAI's chart creates these, so they may be parents without being declared."""
_MOST_HINTS = 10
"""This many unknown parents get a suggestion, which takes a search of every name."""


def check_tree(queues: Sequence[Queue], problems: Problems) -> None:
    """Report duplicate names, unknown or circular parents, and quotas and limits that contradict each other."""
    by_name: dict[str, Queue] = {}
    for queue in queues:
        if (first := by_name.setdefault(queue.name, queue)) is not queue:
            problems.error(queue.where, f"the queue {queue.name} is already defined by {first.where}.")
    children_of: dict[str | None, list[Queue]] = defaultdict(list)
    for queue in by_name.values():
        children_of[queue.parent].append(queue)
    unknown = [
        name for name in children_of if name and name not in by_name and name not in KAI_DEFAULT_QUEUES
    ]
    hints = dict.fromkeys(unknown, "") | {name: did_you_mean(name, by_name) for name in unknown[:_MOST_HINTS]}
    cycles = {cycle[0]: cycle for cycle in _cycles(by_name)}
    for queue in by_name.values():
        if queue.parent in hints:
            problems.error(
                queue.where,
                f"the parent {queue.parent} is not defined, so KAI would ignore {queue.name}.{hints[queue.parent]}",
            )
        if cycle := cycles.get(queue.name):
            problems.error(queue.where, f"the parents form a cycle: {' -> '.join([*cycle, queue.name])}.")
        children = children_of[queue.name]
        for resource in RESOURCES:
            for message in _contradictions(resource, queue, children):
                problems.warn(queue.where, message)
        if children and queue.namespaces:
            problems.warn(
                queue.where, f"{queue.name} has children, so no pod can run in it. Name a leaf queue."
            )


def _cycles(by_name: Mapping[str, Queue]) -> Iterator[list[str]]:
    """Yield each cycle of parents once, from its first name in the alphabet. No queue is visited twice."""
    unvisited = {name: queue.parent or "" for name, queue in by_name.items()}
    for start in by_name:
        name, chain = start, []
        while name in unvisited:
            chain.append(name)
            name = unvisited.pop(name)
        if name in chain:
            cycle = chain[chain.index(name) :]
            first = cycle.index(min(cycle))
            yield cycle[first:] + cycle[:first]


def _contradictions(resource: str, queue: Queue, children: Sequence[Queue]) -> Iterator[str]:
    quota, limit = queue.shares[resource]
    if quota > limit > 0:
        yield (
            f"the {resource} quota of {queue.name}, {describe(resource, quota)}, is above its limit, "
            f"{describe(resource, limit)}, which is reached first."
        )
    for child in children:
        if limit != UNLIMITED and child.shares[resource].limit > limit:
            yield (
                f"the {resource} limit of {child.name}, {describe(resource, child.shares[resource].limit)}, is above "
                f"that of its parent {queue.name}, {describe(resource, limit)}, which is reached first."
            )
    promised = sum((max(child.shares[resource].quota, Fraction(0)) for child in children), Fraction(0))
    if quota != UNLIMITED and promised > quota:
        yield (
            f"the children of {queue.name} have {resource} quotas of {describe(resource, promised)} in all, but "
            f"{queue.name} has only {describe(resource, quota)} to guarantee."
        )
