"""What keeps a pod off each node. A hurdle returns its objection, or None."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from aliquot.cluster import nodes, pods
from aliquot.model.modes import Mode
from aliquot.model.queues import describe, to_kai_units
from aliquot.upstream.node_labels import (
    FRACTIONING_READY,
    GPU_RESOURCE,
    MEMORY_LABEL,
    MIG_PREFIX,
    NVIDIA_PREFIX,
    STATE_TAINT_PREFIX,
    UPGRADE_DONE,
    UPGRADE_STATE_LABEL,
)
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.why import selection
from aliquot.why.kept_fields import amount
from aliquot.why.pod_context import PodContext, once
from aliquot.why.request import in_mib

Hurdle = Callable[[PodContext, Tree], str | None]

# Source: kai-scheduler/KAI-Scheduler@667f3f77 pkg/scheduler/plugins/gpusharingnodevalidation/gpusharingnodevalidation.go
NOT_READY_FOR_FRACTIONS = "not ready for fractional"


def unselected(case: PodContext, node: Tree) -> str | None:
    return None if selection.selects(case.terms, node) else "not selected by the pod"


def without_gpus(case: PodContext, node: Tree) -> str | None:
    has_any = any(name.startswith(NVIDIA_PREFIX) for name in dig(node, "status.allocatable", {}))
    return "no GPU" if case.request.wants_gpu and not (has_any or nodes.is_gpu_node(node)) else None


def unavailable(case: PodContext, node: Tree) -> str | None:
    if objects.condition(node, "Ready").get("status", "True") != "True":
        return "NotReady"
    cordon = {"key": f"{STATE_TAINT_PREFIX}unschedulable", "effect": "NoSchedule"}
    if dig(node, "spec.unschedulable") and selection.untolerated(case.pod, [cordon]):
        upgrade = objects.labels(node).get(UPGRADE_STATE_LABEL, UPGRADE_DONE)
        return "cordoned" if upgrade == UPGRADE_DONE else f"cordoned for a driver upgrade ({upgrade})"
    taints = selection.untolerated(case.pod, dig(node, "spec.taints", []))
    states = [
        each["key"].removeprefix(STATE_TAINT_PREFIX)
        for each in taints
        if each["key"].startswith(STATE_TAINT_PREFIX)
    ]
    return ", ".join(states) or None


def tainted(case: PodContext, node: Tree) -> str | None:
    taints = selection.untolerated(case.pod, dig(node, "spec.taints", []))
    own = [
        selection.describe_taint(each) for each in taints if not each["key"].startswith(STATE_TAINT_PREFIX)
    ]
    return f"the taint {', '.join(own)}" if own else None


def not_offered(case: PodContext, node: Tree) -> str | None:
    wanted = [name for name in case.request.resources if "/" in name]
    wanted += [GPU_RESOURCE] if case.request.is_fraction else []
    missing = [name for name in wanted if not _allocatable(node, name)]
    return f"no allocatable {', '.join(missing)}" if missing else None


def unfit_for_fractions(case: PodContext, node: Tree) -> str | None:
    if not case.request.is_fraction:
        return None
    labels, offered = objects.labels(node), dig(node, "status.allocatable", {})
    has_mig = any(name.startswith(MIG_PREFIX) and amount(each) for name, each in offered.items())
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go
    is_mig = labels.get("node-role.kubernetes.io/mig-enabled", str(has_mig).lower()) == "true"
    if is_mig and labels.get("nvidia.com/mig.strategy") in ("single", "mixed"):
        return "MIG is on"
    condition = objects.condition(node, FRACTIONING_READY)
    is_gated = case.stack.mode is Mode.NV_FRACTIONS or NOT_READY_FOR_FRACTIONS in case.said
    if is_gated and condition.get("status") != "True":
        detail = " ".join(filter(None, map(condition.get, ("status", "reason", "message"))))
        return f"{FRACTIONING_READY} is {detail or 'absent'}"
    return None


def unlabelled(case: PodContext, node: Tree) -> str | None:
    is_unsized = case.request.is_by_memory and case.stack.card_mib(node) is None
    return f"no label {MEMORY_LABEL}" if is_unsized and nodes.allocatable_gpus(node) else None


def too_small(case: PodContext, node: Tree) -> str | None:
    request, card = case.request, case.stack.card_mib(node)
    if request.share_of(card) > 1:
        return f"KAI counts {in_mib(Fraction(card or 0))} on each GPU"
    wanted = request.resources | ({GPU_RESOURCE: Fraction(request.devices)} if request.is_fraction else {})
    short = [
        f"{_described(name, has)} in all, for a request of {_described(name, each)}"
        for name, each in wanted.items()
        if 0 < (has := _allocatable(node, name)) < each
    ]
    return "; ".join(short) or None


def gpus_taken(case: PodContext, node: Tree) -> str | None:
    request, card = case.request, case.stack.card_mib(node)
    if not request.wants_gpu or not_offered(case, node) or too_small(case, node):
        return None
    whole: Counter[str] = Counter()
    shared: dict[str, Fraction] = defaultdict(Fraction)
    for pod, other in case.stack.occupants.get(objects.name(node), []):
        for group in set(pods.groups_of(pod)):
            shared[group] += other.share_of(card)
        if not pods.is_reservation(pod):
            whole.update({name: int(each) for name, each in other.gpu_resources.items()})
    whole[GPU_RESOURCE] += len(shared)
    free = {
        name: max(int(_allocatable(node, name)) - whole[name], 0) for name in (*whole, *request.resources)
    }
    if request.is_fraction:
        roomy = sum(booked + request.share_of(card) <= 1 for booked in shared.values())
        fits = free[GPU_RESOURCE] + roomy >= request.devices
    else:
        fits = all(free[name] >= each for name, each in request.gpu_resources.items())
    if fits:
        return None
    name = next(iter(request.gpu_resources), GPU_RESOURCE)
    text = f"{free[name]} of {_described(name, _allocatable(node, name))} free"
    if shared and (gap := 1 - min(shared.values())) > 0:
        size = in_mib(gap * card) if card and request.is_by_memory else f"{float(gap):.2g}"
        text += f", and at most {size} left on a shared one"
    return text


def otherwise_full(case: PodContext, node: Tree) -> str | None:
    others = [request for _, request in case.stack.occupants.get(objects.name(node), [])]
    if 0 < _allocatable(node, "pods") <= len(others):
        return "no free pod slot"
    for name in ("cpu", "memory"):
        if 0 < (wanted := case.request.resources.get(name, 0)) <= (has := _allocatable(node, name)):
            left = has - sum(each.resources.get(name, 0) for each in others)
            if left < wanted:
                return f"less than {_described(name, Fraction(wanted))} of {name} free"
    return None


HURDLES: tuple[Hurdle, ...] = (
    unselected,
    without_gpus,
    unavailable,
    tainted,
    not_offered,
    unfit_for_fractions,
    unlabelled,
    too_small,
    gpus_taken,
    otherwise_full,
)
_HOPELESS = (unselected, without_gpus)
"""Nothing more is worth saying of such a node."""


@dataclass(frozen=True)
class NodeFit:
    objections: dict[str, dict[Hurdle, str]]
    """By node name, in the order of HURDLES."""

    @property
    def has_room(self) -> bool:
        return not all(self.objections.values())

    @property
    def nearest(self) -> list[str]:
        """The nodes that come furthest before their first hurdle."""
        reach = {name: _reach(found) for name, found in self.objections.items()}
        furthest = max(reach.values(), default=0)
        return [name for name in reach if reach[name] == furthest]

    @property
    def candidates(self) -> list[str]:
        """The GPU nodes that the pod selects."""
        return [name for name, found in self.objections.items() if _reach(found) >= len(_HOPELESS)]

    def stops_at(self, hurdle: Hurdle) -> bool:
        """Whether it stands between the pod and every one of the nearest nodes."""
        return bool(self.objections) and all(hurdle in self.objections[name] for name in self.nearest)

    def account(self, hurdle: Hurdle | None = None, most: int = 5) -> list[str]:
        """Nodes grouped by objection: the nearest ones' to this hurdle, then the others' first."""
        nearest = set(self.nearest)
        groups: dict[str, list[str]] = defaultdict(list)
        for name, found in sorted(self.objections.items(), key=lambda each: -_reach(each[1])):
            if found:
                first = next(iter(found.values()))
                groups[found.get(hurdle, first) if hurdle and name in nearest else first].append(name)
        lines = [f"{count(len(names), 'node')} ({some(names, 3)}): {why}" for why, names in groups.items()]
        return lines[:most] + ([f"and {len(lines) - most} more such groups"] if len(lines) > most else [])


@once
def fit_of(case: PodContext) -> NodeFit:
    return NodeFit({objects.name(node): _objections(case, node) for node in case.nodes})


def _objections(case: PodContext, node: Tree) -> dict[Hurdle, str]:
    found = {}
    for hurdle in HURDLES:
        if objection := hurdle(case, node):
            found[hurdle] = objection
            if hurdle in _HOPELESS:
                break
    return found


def _reach(objections: dict[Hurdle, str]) -> int:
    return HURDLES.index(next(iter(objections))) if objections else len(HURDLES)


def _allocatable(node: Tree, resource: str) -> Fraction:
    return amount(dig(node, "status.allocatable", {}).get(resource, "0"))


def _described(resource: str, number: Fraction) -> str:
    word = "gpu" if resource == GPU_RESOURCE else resource
    if word in ("gpu", "cpu", "memory"):
        return describe(word, to_kai_units(word, "1") * number)
    return f"{int(number)} {resource}"
