"""Tries placements on a copy of the bookings, so that a gang or an eviction is decided before anything moves."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from aliquot_lab.kube.objects import Json, name_of
from aliquot_lab.standins.kai.placement import Placer
from aliquot_lab.standins.kai.queues import Queues, Unschedulable
from aliquot_lab.standins.kai.snapshot import Machine, Snapshot, Task


@dataclass(frozen=True)
class Placement:
    """The node and the GPU groups that were chosen for a pod."""

    task: Task
    machine: Machine
    gpu_groups: list[str]

    def commit(self) -> None:
        """Keep the placements' resources booked for the rest of this cycle."""
        self.task.node, self.task.gpu_groups = name_of(self.machine.node), self.gpu_groups


@dataclass
class Trial:
    """A copy of the bookings on which placements are tried."""

    placer: Placer
    machines: dict[str, Machine]
    queues: Queues

    def place(self, gang: list[Task]) -> list[Placement]:
        """Book all of a gang. If that raises, this trial must be discarded."""
        placements: list[Placement] = []
        for task in gang:
            try:
                placements.append(self._place(task))
            except Unschedulable as refusal:
                if len(gang) == 1 or refusal.reason != "PodSchedulingErrors":
                    raise
                message = (
                    f"Resources were found for {len(placements)} pods while {len(gang)} are required for "
                    f"gang scheduling. Additional pods cannot be scheduled due to: {refusal.on_pod}"
                )
                raise Unschedulable(refusal.reason, message) from refusal
        return placements

    def attempt(self, gang: list[Task]) -> list[Placement] | None:
        try:
            return self.place(gang)
        except Unschedulable:
            return None

    def _place(self, task: Task) -> Placement:
        self.queues.check(task, task.charge(None))
        machine, groups = self.placer.choose(task, self.machines.values())
        self.queues.check(task, task.charge(machine))
        machine.book(replace(task, gpu_groups=groups))
        self.queues.charge(task, task.charge(machine))
        return Placement(task, machine, groups)


@dataclass(frozen=True)
class Bookings:
    """The bookings of one cycle, from which each trial starts."""

    snapshot: Snapshot
    queues: list[Json]
    placer: Placer
    applies_bounds: bool

    def now(self) -> Trial:
        return self._trial([task for task in self.snapshot.tasks if task.node], with_idle_reservations=True)

    def soon(self, evicted: Collection[Task] = ()) -> Trial:
        """Return a trial without the pods that are being deleted, and without these."""
        staying = [
            task for task in self.snapshot.tasks if task.node and not (task.leaving or task in evicted)
        ]
        return self._trial(staying, with_idle_reservations=False)

    def _trial(self, holders: list[Task], *, with_idle_reservations: bool) -> Trial:
        machines = self.snapshot.machines(holders, with_idle_reservations=with_idle_reservations)
        queues = Queues(self.queues, applies_bounds=self.applies_bounds)
        for task in holders:
            if not task.leaving:
                queues.charge(task, task.charge(machines.get(task.node)))
        return Trial(self.placer, machines, queues)
