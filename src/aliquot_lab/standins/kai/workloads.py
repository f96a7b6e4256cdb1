"""A PodGroup with its pods: the unit that KAI places and evicts."""

from dataclasses import dataclass, field

from aliquot_lab.kube import quantity
from aliquot_lab.kube.objects import Json, age_seconds, annotations_of, dig, name_of, namespace_of, uid_of
from aliquot_lab.standins.kai.snapshot import Task

LAST_EVICTION = "kai.scheduler/last-eviction-timestamp"


@dataclass(eq=False)
class Workload:
    """A PodGroup and its pods."""

    group: Json
    tasks: list[Task] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{namespace_of(self.group)}/{name_of(self.group)}"

    @property
    def queue(self) -> str:
        return self.tasks[0].queue

    @property
    def priority(self) -> int:
        return self.tasks[0].priority

    @property
    def preemptible(self) -> bool:
        return self.tasks[0].preemptible

    @property
    def min_member(self) -> int:
        return int(dig(self.group, "spec", "minMember", default=1))

    @property
    def placed(self) -> list[Task]:
        return [task for task in self.tasks if task.node and not task.leaving]

    @property
    def pending(self) -> list[Task]:
        waiting = (task for task in self.tasks if not (task.node or task.leaving))
        return [task for task in waiting if not task.pod["spec"].get("schedulingGates")]

    @property
    def is_complete(self) -> bool:
        """Whether the workload has enough pods to start."""
        return len(self.placed) + len(self.pending) >= self.min_member

    @property
    def elastic_rank(self) -> int:
        """Within one priority, a workload below its minimum comes first, then one at it, then one above it."""
        # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/plugins/elastic/elastic.go
        return max(-1, min(1, len(self.placed) - self.min_member))

    def next_gang(self) -> list[Task]:
        """Return the pods that must be placed together: up to the minimum at once, and then one by one."""
        return self.pending[: max(1, self.min_member - len(self.placed))]

    def eviction_steps(self) -> list[list[Task]]:
        """Return the pods in the order of eviction: those above the minimum singly, the rest together."""
        core, surplus = self.placed[: self.min_member], self.placed[self.min_member :]
        return [*([task] for task in reversed(surplus)), *([core] if core else [])]

    def delay_left(self) -> float:
        """Return for how many more seconds the workload may cause no eviction."""
        delay = quantity.seconds(dig(self.group, "spec", "preemptionDelay", default="")) or 0
        since = annotations_of(self.group).get(LAST_EVICTION, self.group["metadata"]["creationTimestamp"])
        return max(0, delay - age_seconds(since)) if delay else 0


def workloads_of(tasks: list[Task]) -> list[Workload]:
    found: dict[str, Workload] = {}
    for task in tasks:
        if task.group:
            found.setdefault(uid_of(task.group), Workload(task.group)).tasks.append(task)
    return list(found.values())
