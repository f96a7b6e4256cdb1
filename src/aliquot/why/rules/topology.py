"""These rules find a pod whose workload asks KAI for a place in a topology, such as one rack, that it cannot have."""

from collections import defaultdict

from aliquot.kube import kinds
from aliquot.model.finding import Finding
from aliquot.upstream import kai_messages
from aliquot.upstream.pod_keys import TOPOLOGY_ANNOTATIONS
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, did_you_mean, some
from aliquot.why import fit
from aliquot.why.findings import Stage, rule
from aliquot.why.pod_context import PodContext

_NAME, _REQUIRED, _PREFERRED = TOPOLOGY_ANNOTATIONS


def constraint_of(context: PodContext) -> Tree:
    """Return the topology constraint that the pod's PodGroup has or will get. It is empty if it names no topology."""
    written = objects.annotations(context.grouped_by)
    found: Tree = dig(context.seen_group, "spec.topologyConstraint") or {
        field: written[key] for field, key in TOPOLOGY_ANNOTATIONS.items() if key in written
    }
    return found if context.is_for_kai and found.get(_NAME) else {}


@rule("topology-missing", Stage.WAITING, final=True)
def topology_missing(context: PodContext) -> Finding | None:
    constraint, evidence = constraint_of(context), tuple(context.scheduler_evidence)
    name = constraint.get(_NAME, "")
    levels = context.attempt(lambda: _levels(context, name), {}) if name else {}
    if levels is None:
        known = map(objects.name, context.snapshot.seen(kinds.TOPOLOGY))
        return Finding(
            f"The workload names the topology {name}, which does not exist.{did_you_mean(name, known)}",
            f"Correct the annotation {TOPOLOGY_ANNOTATIONS[_NAME]}, or create that Topology.",
            details=evidence,
        )
    for field in (_REQUIRED, _PREFERRED):
        if levels and constraint.get(field) and constraint[field] not in levels:
            return Finding(
                f"The topology {name} has no level {constraint[field]}.",
                f"Set the annotation {TOPOLOGY_ANNOTATIONS[field]} to one of: {some(levels)}.",
                details=evidence,
            )
    if context.scheduler_says(kai_messages.TOPOLOGY_MISSING):
        return Finding(
            "The workload names a topology, or a level of one, that KAI does not know.",
            f"Correct the annotation {TOPOLOGY_ANNOTATIONS[_NAME]} and its levels, or create that Topology.",
            details=evidence,
        )
    return None


@rule("topology-unmet", Stage.WAITING, final=True)
def topology_unmet(context: PodContext) -> Finding | None:
    constraint = constraint_of(context)
    if not (constraint or context.scheduler_says(kai_messages.TOPOLOGY_UNMET)):
        return None
    found = context.attempt(lambda: fit.fit_of(context), None)
    if found and not found.has_fitting_node:  # it would wait without the topology too
        return None
    name, level = constraint.get(_NAME, ""), constraint.get(_REQUIRED, "")
    levels = (context.attempt(lambda: _levels(context, name), None) if name else None) or {}
    free = [node for node in context.nodes if not found.objections[objects.name(node)]] if found else []
    inside = [node for node in free if set(levels.values()) <= objects.labels(node).keys()]
    if free and not inside:
        lacking = set(levels.values()) - objects.labels(free[0]).keys()
        return Finding(
            f"No node that has room for the pod is in the topology {name}: {objects.name(free[0])} lacks the "
            f"label {some(lacking)}.",
            f"Give the nodes the label of every level, or remove the annotation {TOPOLOGY_ANNOTATIONS[_NAME]}.",
            details=tuple(context.scheduler_evidence),
        )
    if not context.scheduler_says(kai_messages.TOPOLOGY_UNMET):
        return None
    domains = defaultdict(list)
    for node in inside if level in levels else ():
        domains[objects.labels(node)[levels[level]]].append(objects.name(node))
    return Finding(
        f"The workload must fit within one {level or 'domain'} of {f'the topology {name}' if name else 'its topology'}"
        ", and none has room for all its pods.",
        f"Require a wider level, use {TOPOLOGY_ANNOTATIONS[_PREFERRED]} in its place, or wait for other pods to end.",
        details=(
            *[
                f"{domain}: {count(len(names), 'node')} with room for a pod"
                for domain, names in domains.items()
            ][:5],
            *context.scheduler_evidence,
        ),
    )


def _levels(context: PodContext, name: str) -> dict[str, str] | None:
    """Return the node label of each of a topology's levels, by each of its names, or None if it does not exist."""
    if (topology := context.snapshot.get(kinds.TOPOLOGY, name)) is None:
        return None
    return {
        known_as: level["nodeLabel"]
        for level in dig(topology, "spec.levels", [])
        for known_as in filter(None, (level["nodeLabel"], level.get("alias")))
    }
