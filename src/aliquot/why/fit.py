"""This module works out what keeps a pod off each node. A filter returns its objection to a node, or None."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

from aliquot.cluster import nodes, pods
from aliquot.cluster.gpu_requests import effective_requests, read_gpu_request
from aliquot.model.gpu_request import in_mib
from aliquot.model.modes import Mode
from aliquot.model.queues import describe, to_kai_units
from aliquot.upstream import kai_messages, node_labels
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.why import closed_nodes, selection
from aliquot.why.pod_context import PodContext, per_context

NodeFilter = Callable[[PodContext, Tree], str | None]


def unselected(context: PodContext, node: Tree) -> str | None:
    return None if selection.selects(context.terms, node) else "not selected by the pod"


def without_gpus(context: PodContext, node: Tree) -> str | None:
    has_any = any(name.startswith(node_labels.NVIDIA_PREFIX) for name in dig(node, "status.allocatable", {}))
    has_any = has_any or objects.name(node) in context.stack.dra_gpus
    return "no GPU" if context.request.wants_gpu and not (has_any or nodes.is_gpu_node(node)) else None


def other_shard(context: PodContext, node: Tree) -> str | None:
    shard = context.stack.shard_of(node)
    if not context.is_for_kai or shard == context.shard:
        return None
    return f"in the node pool {shard}" if shard else "in no node pool"


def unavailable(context: PodContext, node: Tree) -> str | None:
    if objects.condition(node, "Ready").get("status", "True") != "True":
        return "NotReady"
    cordon = {"key": f"{node_labels.STATE_TAINT_PREFIX}unschedulable", "effect": "NoSchedule"}
    if dig(node, "spec.unschedulable") and selection.untolerated(context.pod, [cordon]):
        upgrade = objects.labels(node).get(node_labels.UPGRADE_STATE_LABEL, node_labels.UPGRADE_DONE)
        return (
            "cordoned"
            if upgrade == node_labels.UPGRADE_DONE
            else f"cordoned for a driver upgrade ({upgrade})"
        )
    taints = selection.untolerated(context.pod, dig(node, "spec.taints", []))
    states = [
        each["key"].removeprefix(node_labels.STATE_TAINT_PREFIX)
        for each in taints
        if each["key"].startswith(node_labels.STATE_TAINT_PREFIX)
    ]
    return ", ".join(states) or None


def tainted(context: PodContext, node: Tree) -> str | None:
    taints = selection.untolerated(context.pod, dig(node, "spec.taints", []))
    own = [
        selection.describe_taint(each)
        for each in taints
        if not each["key"].startswith(node_labels.STATE_TAINT_PREFIX)
        and each != closed_nodes.admission_taint(context, node)
    ]
    return f"the taint {', '.join(own)}" if own else None


def closed(context: PodContext, node: Tree) -> str | None:
    state = closed_nodes.state_of(context, node)
    return f"closed by admission{f' ({state.reason})' if state.reason else ''}" if state else None


def not_offered(context: PodContext, node: Tree) -> str | None:
    wanted = [name for name in context.resources if "/" in name]
    wanted += [node_labels.GPU_RESOURCE] if context.request.is_fraction else []
    missing = [name for name in wanted if not _allocatable(node, name)]
    return f"no allocatable {', '.join(missing)}" if missing else None


def unfit_for_fractions(context: PodContext, node: Tree) -> str | None:
    if not context.request.is_fraction:
        return None
    labels, offered = objects.labels(node), dig(node, "status.allocatable", {})
    has_mig = any(
        name.startswith(node_labels.MIG_PREFIX) and quantity.parse(each) for name, each in offered.items()
    )
    is_mig = labels.get(node_labels.MIG_ENABLED_LABEL, str(has_mig).lower()) == "true"
    if is_mig and labels.get(node_labels.MIG_STRATEGY_LABEL) in ("single", "mixed"):
        return "MIG is on"
    condition = objects.condition(node, node_labels.FRACTIONING_READY)
    is_gated = context.stack.mode is Mode.NV_FRACTIONS or context.scheduler_says(
        kai_messages.NOT_READY_FOR_FRACTIONS
    )
    if is_gated and condition.get("status") != "True":
        detail = " ".join(filter(None, map(condition.get, ("status", "reason", "message"))))
        return f"{node_labels.FRACTIONING_READY} is {detail or 'absent'}"
    return None


def unlabelled(context: PodContext, node: Tree) -> str | None:
    is_unsized = context.request.is_by_memory and context.stack.card_mib(node) is None
    return f"no label {node_labels.MEMORY_LABEL}" if is_unsized and nodes.allocatable_gpus(node) else None


def too_small(context: PodContext, node: Tree) -> str | None:
    request, card = context.request, context.stack.card_mib(node)
    if request.share_of(card) > 1:
        return f"KAI counts {in_mib(Fraction(card or 0))} on each GPU"
    wanted = context.resources | (
        {node_labels.GPU_RESOURCE: Fraction(request.device_count)} if request.is_fraction else {}
    )
    short = [
        f"{_described(name, has)} in all, for a request of {_described(name, each)}"
        for name, each in wanted.items()
        if 0 < (has := _allocatable(node, name)) < each
    ]
    return "; ".join(short) or None


def shared_gpus(context: PodContext, node: Tree) -> dict[str, Fraction]:
    """Return the part of each of the node's shared GPUs that the pod cannot have, by KAI's id for the GPU."""
    card, mode = context.stack.card_mib(node), pods.compute_mode(context.pod)
    shared: dict[str, Fraction] = defaultdict(Fraction)
    for pod in context.stack.occupants.get(objects.name(node), []):
        if groups := pods.groups_of(pod):
            request = read_gpu_request(pod)
            is_apart = request.has_fraction_annotation and pods.compute_mode(pod) != mode
            for group in set(groups):
                shared[group] += 1 if is_apart else request.share_of(card)
    return shared


def gpus_taken(context: PodContext, node: Tree) -> str | None:
    request, card = context.request, context.stack.card_mib(node)
    if not (request.is_fraction or request.devices) or not_offered(context, node) or too_small(context, node):
        return None
    taken: Counter[str] = Counter()
    shared = shared_gpus(context, node)
    for pod in context.stack.occupants.get(objects.name(node), []):
        if (devices := read_gpu_request(pod).devices) and not pods.is_reservation(pod):
            for each in devices:
                taken[each.resource] += each.amount
    taken[node_labels.GPU_RESOURCE] += len(shared)
    wanted = {each.resource: each.amount for each in request.devices}
    if request.is_fraction:  # it needs a free GPU only where no shared one has enough left
        with_space = sum(booked + request.share_of(card) <= 1 for booked in shared.values())
        wanted = {node_labels.GPU_RESOURCE: request.device_count - with_space} | wanted
    free = {name: max(int(_allocatable(node, name)) - taken[name], 0) for name in wanted}
    if not (name := next((each for each in wanted if free[each] < wanted[each]), None)):
        return None
    text = f"{free[name]} of {_described(name, _allocatable(node, name))} free"
    if shared and (gap := 1 - min(shared.values())) > 0:
        size = in_mib(gap * card) if card and request.is_by_memory else f"{float(gap):.2g}"
        text += f", and at most {size} left on a shared one"
    return text


def otherwise_full(context: PodContext, node: Tree) -> str | None:
    others = context.stack.occupants.get(objects.name(node), [])
    if 0 < _allocatable(node, "pods") <= len(others):
        return "no free pod slot"
    requests = list(filter(None, map(effective_requests, others)))
    for name in ("cpu", "memory"):
        if 0 < (wanted := context.resources.get(name, 0)) <= (has := _allocatable(node, name)):
            left = has - sum(each[name] for each in requests if name in each)
            if left < wanted:
                return f"less than {_described(name, Fraction(wanted))} of {name} free"
    return None


FILTERS: tuple[NodeFilter, ...] = (
    unselected,
    without_gpus,
    other_shard,
    unavailable,
    tainted,
    not_offered,
    unfit_for_fractions,
    unlabelled,
    too_small,
    gpus_taken,
    otherwise_full,
    closed,
)
_FINAL_FILTERS = (unselected, without_gpus, other_shard)
"""If one of these objects to a node, the later filters are skipped."""


@dataclass(frozen=True)
class NodeFit:
    """The objections of all filters to all nodes, for one pod."""

    objections: dict[str, dict[NodeFilter, str]]
    """Each node's objections by its name, in the order of FILTERS."""

    @property
    def has_fitting_node(self) -> bool:
        return not all(self.objections.values())

    @cached_property
    def nearest(self) -> list[str]:
        """The nodes that pass the most filters before one objects."""
        reach = {name: _reach(found) for name, found in self.objections.items()}
        furthest = max(reach.values(), default=0)
        return [name for name in reach if reach[name] == furthest]

    @property
    def candidates(self) -> list[str]:
        """The GPU nodes that the pod selects."""
        return [name for name, found in self.objections.items() if _reach(found) >= len(_FINAL_FILTERS)]

    def stops_at(self, node_filter: NodeFilter) -> bool:
        """Return whether the filter objects to every one of the nearest nodes."""
        return bool(self.objections) and all(node_filter in self.objections[name] for name in self.nearest)

    def summary(self, node_filter: NodeFilter | None = None, most: int = 5) -> list[str]:
        """Return a line for each group of nodes with the same first objection. The nearest nodes show this filter's."""
        nearest = set(self.nearest)
        groups: dict[str, list[str]] = defaultdict(list)
        for name, found in sorted(self.objections.items(), key=lambda each: -_reach(each[1])):
            if found:
                first = next(iter(found.values()))
                groups[found.get(node_filter, first) if node_filter and name in nearest else first].append(
                    name
                )
        lines = [f"{count(len(names), 'node')} ({some(names, 3)}): {why}" for why, names in groups.items()]
        return lines[:most] + ([f"and {len(lines) - most} more such groups"] if len(lines) > most else [])


@per_context
def fit_of(context: PodContext) -> NodeFit:
    """Return the objections to every node. Raise NotInSnapshot if not all nodes were seen."""
    return NodeFit({objects.name(node): objections_to(context, node) for node in context.nodes})


def objections_to(context: PodContext, node: Tree) -> dict[NodeFilter, str]:
    found = {}
    for node_filter in FILTERS:
        if objection := node_filter(context, node):
            found[node_filter] = objection
            if node_filter in _FINAL_FILTERS:
                break
    return found


def _reach(objections: dict[NodeFilter, str]) -> int:
    return FILTERS.index(next(iter(objections))) if objections else len(FILTERS)


def _allocatable(node: Tree, resource: str) -> Fraction:
    return quantity.parse(dig(node, "status.allocatable", {}).get(resource, "0"))


@lru_cache(maxsize=256)
def _described(resource: str, number: Fraction) -> str:
    word = "gpu" if resource == node_labels.GPU_RESOURCE else resource
    if word in ("gpu", "cpu", "memory"):
        return describe(word, to_kai_units(word, "1") * number)
    return f"{int(number)} {resource}"
