"""Each queue's fair share, and who may therefore reclaim from whom.

Upstream also rounds the surplus to whole GPUs, and can weigh past usage. Neither is modelled.
"""

import math
from collections import defaultdict

from aliquot_lab.kube.objects import name_of
from aliquot_lab.standins.kai.queues import RESOURCES, TOLERANCE, Resource
from aliquot_lab.standins.kai.snapshot import Amounts, Task
from aliquot_lab.standins.kai.trial import Bookings


class FairShares:
    """The fair share of each queue in one scheduling cycle."""

    def __init__(self, bookings: Bookings) -> None:
        trial = bookings.soon()
        self._queues, self._machines = trial.queues, trial.machines
        self._requested: dict[tuple[str, str], float] = defaultdict(float)
        self._fair: dict[tuple[str, str], float] = {}
        for task in bookings.snapshot.tasks:
            for queue in [] if task.leaving else self._path(task):
                for name, amount in self._cost([task]).items():
                    self._requested[queue, name] += amount
        empty = bookings.snapshot.machines([], with_idle_reservations=False).values()
        for resource in RESOURCES:
            self._divide(
                sum(machine.free[resource.name] for machine in empty), self._queues.roots(), resource
            )

    def may_reclaim(self, gang: list[Task]) -> bool:
        """Return whether a gang's queue stays within its fair share once the gang runs."""
        path, cost = self._path(gang[0]), self._cost(gang)
        return bool(path) and not self._exceeds(path[-1], cost, self._fair_share(path[-1]))

    def allow(self, gang: list[Task], victims: list[list[Task]]) -> bool:
        """Return whether the victims may be evicted. Each is judged where its queue's branch parts from the gang's."""
        cost, taken = self._cost(gang), defaultdict[str, list[Task]](list)
        for victim in victims:
            parting = zip(self._path(gang[0]), self._path(victim[0]), strict=False)
            ours, theirs = next((pair for pair in parting if pair[0] != pair[1]), ("", ""))
            if not ours:
                return False
            quota, fair = self._quota(theirs), self._fair_share(theirs)
            allowed = {name: max(quota[name], fair[name]) for name in quota}
            before = self._cost(taken[theirs], sign=-1)
            is_owed = not self._exceeds(ours, cost, self._quota(ours))
            if not self._exceeds(theirs, before, quota if is_owed else allowed):
                return False
            taken[theirs] += victim
            mine, other = (
                self._saturation(ours, cost),
                self._saturation(theirs, self._cost(taken[theirs], sign=-1)),
            )
            if any(mine[name] > 1 + TOLERANCE and fair[name] and mine[name] >= other[name] for name in fair):
                return False
        return True

    def _divide(self, total: float, siblings: list[str], resource: Resource) -> None:
        """Divide a share among queues: quotas first, then the surplus by priority, and within one by weight."""
        figure = self._queues.figure
        wants = {
            name: min(self._requested[name, resource.name], figure(name, resource, "limit"))
            for name in siblings
        }
        shares = {name: min(wants[name], figure(name, resource, "quota")) for name in siblings}
        for priority in sorted({self._queues.priority(name) for name in siblings}, reverse=True):
            tier = [name for name in siblings if self._queues.priority(name) == priority]
            weights = {
                name: weight for name in tier if (weight := figure(name, resource, "overQuotaWeight")) > 0
            }
            for name in sorted(weights, key=lambda name: (wants[name] - shares[name]) / weights[name]):
                surplus = max(0, total - sum(shares.values()))
                shares[name] = min(
                    wants[name], shares[name] + surplus * weights[name] / sum(weights.values())
                )
                del weights[name]
        for name, share in shares.items():
            self._fair[name, resource.name] = share
            self._divide(share, self._queues.children(name), resource)

    def _path(self, task: Task) -> list[str]:
        return [name_of(queue) for queue in reversed(self._queues.chain(task.queue))]

    def _cost(self, tasks: list[Task], sign: int = 1) -> Amounts:
        """Return what tasks cost their queues. A pending request in MiB is priced on the smallest card."""
        cards = [machine for machine in self._machines.values() if machine.has_gpus]
        smallest = min(cards, key=lambda machine: machine.gpu_mib, default=None)
        charges = [task.charge(self._machines.get(task.node, smallest)) for task in tasks]
        return {kind.name: sign * sum(charge.get(kind.name, 0) for charge in charges) for kind in RESOURCES}

    def _quota(self, queue: str) -> Amounts:
        return {resource.name: self._queues.figure(queue, resource, "quota") for resource in RESOURCES}

    def _fair_share(self, queue: str) -> Amounts:
        return {resource.name: self._fair[queue, resource.name] for resource in RESOURCES}

    def _exceeds(self, queue: str, change: Amounts, bound: Amounts) -> bool:
        used = self._queues.allocated
        return any(
            used[queue, name] + change[name] > bound[name] * (1 + TOLERANCE) + TOLERANCE for name in bound
        )

    def _saturation(self, queue: str, change: Amounts) -> Amounts:
        used = {name: self._queues.allocated[queue, name] + amount for name, amount in change.items()}
        return {
            name: used[name] / fair if fair else math.inf if used[name] > TOLERANCE else 0
            for name, fair in self._fair_share(queue).items()
        }
