"""Chooses a node for a pod, and the shared GPUs on it."""

import math
from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass
from uuid import uuid4

from aliquot_lab.faults import Fault
from aliquot_lab.kube import selectors
from aliquot_lab.kube.objects import find_condition, holds, name_of, namespace_of
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.standins.fractioning.operator import NODE_CONDITION
from aliquot_lab.standins.kai.fractions import Share
from aliquot_lab.standins.kai.queues import NO_REASON, TOLERANCE, Unschedulable
from aliquot_lab.standins.kai.snapshot import Machine, Task

SHORTAGE = "node(s) didn't have enough resources: "
UNSPOKEN = "unspoken"
"""KAI gives no reason when a request in MiB would fit a card, but none has room."""
TITLES = {GPU: "GPUs", "cpu": "CPU cores"}


@dataclass(frozen=True)
class Placer:
    """Chooses nodes and shared GPUs for pods."""

    packs: bool
    needs_node_condition: bool
    faults: Set[Fault]

    def choose(self, task: Task, machines: Iterable[Machine]) -> tuple[Machine, list[str]]:
        """Return the node and its GPU groups, which may be new, or raise with each node's objection."""
        objections = [(machine, self._objection(task, machine)) for machine in machines]
        if fitting := [machine for machine, objection in objections if not objection]:
            best = min(fitting, key=lambda machine: self._rank(task, machine))
            return best, self._groups(task.share, best) if task.share else []
        counts = Counter(objection for _, objection in objections if objection != UNSPOKEN)
        listed = " \n".join(f"{count} {objection}." for objection, count in sorted(counts.items()))
        on_pod = f"no nodes with enough resources were found: {listed}" if listed else ""
        where = f"{namespace_of(task.pod)}/{name_of(task.pod)}"
        message = f"Resources were not found for pod {where} due to: {on_pod or NO_REASON}"
        raise Unschedulable("PodSchedulingErrors", message, on_pod=on_pod)

    def _objection(self, task: Task, machine: Machine) -> str:
        spec, node, share = task.pod["spec"], machine.node, task.share
        for resource, amount in task.requests.items():
            if amount > machine.free[resource] + TOLERANCE:
                return SHORTAGE + TITLES.get(resource, resource)
        new_groups = max(0, share.devices - len(self._joinable_gpus(share, machine))) if share else 0
        if share and share.mib > machine.gpu_mib:
            return SHORTAGE + "GPU memory"
        if share and new_groups > max(0, machine.free[GPU]):
            return UNSPOKEN if share.mib else SHORTAGE + "GPUs"
        if machine.free["pods"] < 1 + new_groups:
            return "node(s) pod number exceeded"
        if not holds(node):
            return "node(s) were not ready"
        if not selectors.wants_node(spec, node):
            return "node(s) didn't match Pod's node affinity/selector"
        if selectors.untolerated(spec, node):
            return (
                "node(s) were unschedulable"
                if node["spec"].get("unschedulable")
                else "node(s) had untolerated taint(s)"
            )
        if share and self.needs_node_condition and not holds(node, NODE_CONDITION):
            reason = find_condition(node, NODE_CONDITION).get("reason", "ConditionNotFound")
            return f"node(s) not ready for fractional GPU scheduling: {reason}"
        return ""

    def _rank(self, task: Task, machine: Machine) -> tuple[bool, float, str]:
        """Return a sort key, lowest first. A share prefers a shared GPU, and other pods a node without GPUs."""
        if task.share or GPU in task.requests:
            second_choice = (
                task.share is not None and self.packs and not self._joinable_gpus(task.share, machine)
            )
            free = machine.free[GPU] + sum(
                1 - gpu.booked_mib / machine.gpu_mib for gpu in machine.shared.values()
            )
        else:
            second_choice, free = machine.has_gpus, machine.free["cpu"]
        return second_choice, free if self.packs else -free, name_of(machine.node)

    def _groups(self, share: Share, machine: Machine) -> list[str]:
        fullest_first = sorted(
            self._joinable_gpus(share, machine), key=lambda group: -machine.shared[group].booked_mib
        )
        fresh = [str(uuid4()) for _ in range(int(machine.free[GPU]))]
        return (fullest_first + fresh if self.packs else fresh + fullest_first[::-1])[: share.devices]

    def _joinable_gpus(self, share: Share, machine: Machine) -> list[str]:
        """Return the shared GPUs that a share can join. One with no tenant is about to be released."""
        most = (
            math.inf
            if Fault.SCHEDULER_OVERBOOKS in self.faults
            else machine.gpu_mib - share.booked_mib(machine.gpu_mib)
        )
        mixes = Fault.COMPUTE_MODE_IGNORED in self.faults
        return [
            group
            for group, gpu in machine.shared.items()
            if (mixes or gpu.compute_mode == share.compute_mode) and 0 < gpu.booked_mib <= most
        ]
