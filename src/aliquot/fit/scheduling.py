"""This module places a workload's pods one by one, with the node filters and the queue arithmetic of `why`.

Where a pod gets no place, the rules of `why` for a waiting pod say what stops it, or that a node would be started.
"""

import math
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

from aliquot.cluster import nodes
from aliquot.cluster.gpu_requests import is_size_key
from aliquot.fit import limits, pod_fields, rules
from aliquot.fit.bookings import Bookings, PlannedBooking
from aliquot.fit.neighbours import PodAffinity
from aliquot.fit.planned_pod import PlannedPod
from aliquot.fit.workloads import PlannedWorkload, PodSet
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.upstream.karpenter import NODES_RESOURCE
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.upstream.pod_keys import FRACTION_ANNOTATION
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count
from aliquot.why import fit, node_sources, scale_up, selection
from aliquot.why.diagnosis import POD_RULES, run_rules
from aliquot.why.findings import Stage, rules_of
from aliquot.why.node_sources import NodeSource
from aliquot.why.pod_context import PodContext
from aliquot.why.quota_violations import violations_of
from aliquot.why.rules import admission, autoscaling, kai, placement, queues, requests, slicing

_JUDGED_ELSEWHERE = [*rules_of(requests), queues.label_ignored, kai.gated, kai.gang_incomplete]
_SCHEDULING_RULES = [
    each for each in POD_RULES if Stage.WAITING in each.stages and each not in _JUDGED_ELSEWHERE
]
_NODE_IS_COMING = (autoscaling.expected.id, autoscaling.coming.id)
_ABOUT_NODES = {each.id for each in rules_of(placement, slicing, admission, autoscaling)}


@dataclass
class Schedule:
    """How far a workload's pods got."""

    bookings: list[PlannedBooking] = field(default_factory=list)
    whole_batches: int = 0
    on_new_nodes: int = 0
    findings: list[Finding] = field(default_factory=list)
    """What the rules found on the way: that a node would be started, or that something is in doubt."""
    stop: list[Finding] = field(default_factory=list)
    """What keeps the first pod that got no place from running. It is empty if all got one."""
    lacks_node: bool = False
    """Whether that pod lacks only a node, so that an autoscaler could change the answer."""
    doubts: list[str] = field(default_factory=list)
    """The reasons why it is not known whether a new node would help."""


@dataclass(frozen=True)
class _Member:
    """One pod to place. A DaemonSet's pod, and one that names its node, can go to that node only."""

    pod_set: PodSet
    node_name: str | None = None


def counts(batches: list[list[_Member]]) -> Counter[PodSet]:
    """Return how many pods of each template the batches hold."""
    return Counter(member.pod_set for batch in batches for member in batch)


class PodPlacer:
    """A PodPlacer books one workload's pods, for as long as they fit."""

    def __init__(self, bookings: Bookings, workload: PlannedWorkload, pods: Mapping[PodSet, Tree]) -> None:
        """`pods` has each template's pod as its scheduler would see it."""
        self._bookings, self._workload, self._pods = bookings, workload, pods
        self._schedule = Schedule()
        self._open_nodes: dict[_Member, deque[Tree]] = {}
        """The nodes that may still take a pod like this, in the order in which they are tried."""
        self._examined: set[PodSet] = set()
        self._needs_new_nodes: set[PodSet] = set()
        self._left_on_new_gpu = Fraction(0)

    @cached_property
    def batches(self) -> list[list[_Member]]:
        """The workload's pods in the order of their placement. Those of one list start together or not at all."""
        first = self._context(_Member(self._workload.pod_sets[0]))
        if self._workload.is_a(kinds.DAEMON_SET):
            wanted = [
                objects.name(node)
                for node in first.snapshot.seen(kinds.NODE)
                if not (fit.unselected(first, node) or fit.tainted(first, node))
            ]
            (only,) = self._workload.pod_sets
            return [[_Member(only, name)] for name in wanted] or [[_Member(only)]]
        minimum = self._workload.minimum(first.stack.version) if first.is_for_kai else 1
        return [
            [_Member(each, self._pods[each]["spec"].get("nodeName")) for each in batch]
            for batch in self._workload.batches(minimum)
        ]

    @property
    def batches_at_once(self) -> list[list[_Member]]:
        """The batches that must have room at the same time."""
        return self.batches[:1] if self._workload.takes_turns else self.batches

    def place(self, batches: list[list[_Member]]) -> Schedule:
        """Book the batches in order, up to the first that does not fit as a whole."""
        schedule = self._schedule
        left = counts(batches)
        for batch in batches:
            before, on_new_nodes = len(schedule.bookings), schedule.on_new_nodes
            for member in batch:
                if self._place(member, left[member.pod_set]):
                    left[member.pod_set] -= 1
                    continue
                self._explain_stop(len(batch), len(schedule.bookings) - before)
                while len(schedule.bookings) > before:
                    self._bookings.release(schedule.bookings.pop())
                schedule.on_new_nodes = on_new_nodes
                return schedule
            schedule.whole_batches += 1
        return schedule

    def place_one(self, pod_set: PodSet) -> Schedule:
        """Book one pod of a template, whatever its replicas."""
        return self.place([[_Member(pod_set)]])

    def _place(self, member: _Member, left: int) -> bool:
        """Book one pod and return True, or record what stops it. `left` counts the pods like it that have no place."""
        context = self._context(member)
        if member not in self._open_nodes:
            only = context.snapshot.peek(kinds.NODE, member.node_name or "")
            self._open_nodes[member] = deque([only] if only else _in_packing_order(context))
        if _is_over_bounds(context):
            return self._stop(self._diagnose(context.changed(context.pod, left)))
        are_nodes_known = context.snapshot.is_complete(kinds.NODE)
        # A cause that has nothing to do with room, such as a missing queue, shows at the first pod.
        if member.pod_set not in self._examined and (self._open_nodes[member] or not are_nodes_known):
            self._examined.add(member.pod_set)
            ungrouped = run_rules([kai.grouper_down], PodContext(context.stack, context.pod))
            if found := ungrouped or _blockers(self._diagnose(context)):
                return self._stop(found)
        if not are_nodes_known:
            return self._book(_sized_for(context, _largest_node(context)), None)
        affinity = PodAffinity(context, pod_fields.further_spec(member.pod_set.pod))
        open_nodes, over_bounds = self._open_nodes[member], None
        while open_nodes:
            node = open_nodes[0]
            if affinity.allows(node) and not any(each(context, node) for each in fit.FILTERS):
                if not _is_over_bounds(sized := _sized_for(context, node)):
                    return self._book(context, node)
                over_bounds = sized
            open_nodes.popleft()
        if over_bounds:
            return self._stop(self._diagnose(context.changed(over_bounds.pod, left)))
        return self._place_on_new_node(member, context)

    def _place_on_new_node(self, member: _Member, context: PlannedPod) -> bool:
        schedule, request = self._schedule, context.request
        like = _largest_node(context)
        share = limits.portion(context, like) * request.device_count
        if member.pod_set in self._needs_new_nodes and 0 < share <= self._left_on_new_gpu:
            self._left_on_new_gpu -= share
        else:
            sources = [
                each
                for each in node_sources.matching_sources(context)
                if not (
                    member.node_name
                    or scale_up.limits_reached(context, each)
                    or scale_up.faults(context, each)
                )
            ]
            if not (sources and member.pod_set in self._needs_new_nodes) and not self._is_node_coming(
                context
            ):
                return False
            self._needs_new_nodes.add(member.pod_set)
            self._left_on_new_gpu = math.ceil(share) - share
            if sources and sources[0].node_pool:
                self._bookings.buy(sources[0].node_pool, request.gpus + math.ceil(share))
        schedule.on_new_nodes += 1
        schedule.bookings.append(self._bookings.book(_sized_for(context, like), None))
        return True

    def _is_node_coming(self, context: PlannedPod) -> bool:
        """Return whether a node would be started for a pod that fits on none, and otherwise record what stops it."""
        schedule, found, node_fit = self._schedule, self._diagnose(context), fit.fit_of(context)
        coming = next((each for each in found if each.id in _NODE_IS_COMING), None)
        could_scale = context.snapshot.seen(kinds.NODE_POOL) or node_sources.gpu_sources(context)
        if node_fit.has_fitting_node and not _blockers(found):
            found = [rules.affinity_unmet()]
            schedule.doubts += ["Whether an autoscaler would meet its pod affinity is not evaluated."] * bool(
                could_scale
            )
        elif coming and node_fit.stops_at(fit.too_small):
            found = [
                replace(each, id=placement.too_large.id)
                for each in [placement.too_large.check(context)]
                if each
            ]
            schedule.doubts.append(
                "Whether the autoscaler can start a node that is large enough is not known."
            )
        elif (
            coming
            and (sources := node_sources.matching_sources(context))
            and all(_is_nearly_full(context, each) for each in sources)
        ):
            schedule.doubts.append(
                "Its NodePool is at or near its limits, so it is not known whether a node would be left for it."
            )
        elif coming and coming.level is Level.NOTE:
            context.stack.assumed["the cloud has a machine for it, with GPUs that are large enough"] = None
            schedule.findings += [
                each for each in found if each.id not in {one.id for one in schedule.findings}
            ]
            return True
        elif coming or not (_blockers(found) or any(each.level is Level.NOTE for each in found)):
            schedule.doubts.append("No node takes it now, and it is not known whether one will.")
        elif could_scale and not context.request.wants_gpu:
            schedule.doubts.append(
                "Whether an autoscaler starts a node for a pod with no GPU is not evaluated."
            )
        elif (
            node_sources.matching_sources(context) and context.request.is_fraction and not context.stack.mode
        ):
            schedule.doubts.append(
                "Whether KAI asks the autoscaler for a node is in its Config, which was not seen."
            )
        return self._stop(found or [rules.no_node(node_fit)])

    def _book(self, context: PlannedPod, node: Tree | None) -> bool:
        """Book the pod, unless KAI's binder would then fail to put it on the node."""
        booking = self._bookings.book(context, node)
        found = run_rules([kai.binder_down], context) if context.is_for_kai else []
        found += filter(None, [rules.unsizable(context, node)] if node else [])
        found += filter(None, [rules.blocked_by_scaling_pod(context)] if booking.opens_gpu else [])
        if found:
            self._bookings.release(booking)
            return self._stop(found)
        self._schedule.bookings.append(booking)
        return True

    def _stop(self, found: list[Finding]) -> bool:
        self._schedule.stop = found
        self._schedule.lacks_node = all(each.id in _ABOUT_NODES for each in _blockers(found))
        return False

    def _explain_stop(self, gang: int, placed: int) -> None:
        """Say that the figures count the pods that were placed before, and that a gang starts as a whole."""
        schedule = self._schedule
        if before := len(schedule.bookings):
            line = f"That is with {count(before, 'pod')} of this workload counted in."
            schedule.stop = [replace(each, details=(*each.details, line)) for each in schedule.stop]
        if placed and schedule.lacks_node:
            schedule.stop.insert(0, rules.gang_does_not_fit(placed, gang))

    def _context(self, member: _Member) -> PlannedPod:
        pod = self._pods[member.pod_set]
        if "nodeName" in pod["spec"]:  # The kubelet does not look at the taints that only schedulers obey.
            tolerations = [
                *pod["spec"].get("tolerations", []),
                {"operator": "Exists", "effect": "NoSchedule"},
            ]
            pod = pod_fields.with_spec(pod, nodeName=None, tolerations=tolerations, schedulerName=None)
        context = PlannedPod(self._bookings.stack, self._workload, pod)
        if member.node_name:
            only = {"key": selection.NAME_FIELD, "operator": "In", "values": [member.node_name]}
            context.terms = [[*term, only] for term in context.terms]
        return context

    def _diagnose(self, context: PlannedPod) -> list[Finding]:
        return run_rules(_SCHEDULING_RULES, context)


def _blockers(found: list[Finding]) -> list[Finding]:
    return [each for each in found if each.level is Level.BLOCKER]


def _is_over_bounds(context: PlannedPod) -> bool:
    return bool(violations_of(context))


def _is_nearly_full(context: PlannedPod, source: NodeSource) -> bool:
    """Return whether less is left under one of a NodePool's limits than its nodes have on average."""
    used = {
        name: quantity.parse(each) for name, each in dig(source.node_pool, "status.resources", {}).items()
    }
    machines = used.get(NODES_RESOURCE) or 1
    return bool(scale_up.limits_reached(context, source)) or any(
        quantity.parse(limit) - used[name] < used[name] / machines
        for name, limit in dig(source.node_pool, "spec.limits", {}).items()
        if name in used and name != GPU_RESOURCE
    )


def _sized_for(context: PlannedPod, node: Tree | None) -> PlannedPod:
    """Return a request for memory as the part of a GPU that it is on this node, which is what a queue is charged."""
    if not (context.request.is_by_memory and (share := limits.portion(context, node))):
        return context
    kept = {key: text for key, text in objects.annotations(context.pod).items() if not is_size_key(key)}
    written = kept | {FRACTION_ANNOTATION: f"{min(float(share), 0.999):g}"}  # KAI rounds that to a whole GPU.
    return context.changed(pod_fields.with_metadata(context.pod, annotations=written))


def _largest_node(context: PlannedPod) -> Tree | None:
    """Return the node with the largest GPUs that the pod selects. A new node is taken to be like it."""
    selected = (each for each in context.snapshot.seen(kinds.NODE) if not fit.unselected(context, each))
    return max(selected, key=lambda each: nodes.card_mib(each) or 0, default=None)


def _in_packing_order(context: PlannedPod) -> list[Tree]:
    """Return the nodes that could take the pod now, in about the order of KAI's default, bin packing."""

    def rank(node: Tree) -> tuple[bool, bool, int, str]:
        is_shared = context.request.is_fraction and any(
            each < 1 for each in fit.shared_gpus(context, node).values()
        )
        occupants = context.stack.occupants.get(objects.name(node), [])
        return (
            nodes.is_gpu_node(node) != context.request.wants_gpu,
            not is_shared,
            -len(occupants),
            objects.name(node),
        )

    found = context.attempt(lambda: fit.fit_of(context).objections, None) or {}
    return sorted(
        (each for each in context.snapshot.seen(kinds.NODE) if found.get(objects.name(each)) == {}), key=rank
    )
