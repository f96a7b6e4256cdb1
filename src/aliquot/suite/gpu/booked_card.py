"""Defines the booked card, which is the only place where the suite over-allocates or faults a kernel."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

from aliquot.suite.cluster.occupancy import NodeOccupancy, SharedGpu
from aliquot.suite.guarantees import OVERSHOOT_MIB, ModeGuarantees, usable_mib
from aliquot.suite.outcomes import Untested
from aliquot.suite.pods.probes import ProbePod
from aliquot.util.trees import Tree, dig

HALF = 0.5


@dataclass
class BookedCard:
    """This is a card that two of the suite's pods, `a` and `b`, have booked whole."""

    a: ProbePod
    b: ProbePod
    node: str
    label_mib: int
    guarantees: ModeGuarantees
    occupancy: Callable[[], NodeOccupancy]
    asked_at: float = field(default_factory=time.monotonic)
    """When the suite began to book it, on the monotonic clock."""

    is_beside_tenants: ClassVar[bool] = False
    overshoot_mib: ClassVar[int] = OVERSHOOT_MIB
    """How far past its limit a pod may try to go here."""

    @property
    def is_fresh(self) -> bool:
        """Return whether its pods have half of their lifetime left, so that one more check can use them."""
        life_seconds: float = dig(self.a.pod, "spec.activeDeadlineSeconds", math.inf)
        return time.monotonic() - self.asked_at < life_seconds / 2

    @property
    def uuid(self) -> str:
        return str(self.a.device["uuid"])

    @property
    def evidence(self) -> Tree:
        """Return the node and the GPU, as a check records them."""
        return {"node": self.node, "gpu_uuid": self.uuid, "gpu_name": self.a.device["name"]}

    def booking(self) -> SharedGpu:
        """Return the card as KAI has booked it now. Raise Untested if a pod has ended or a tenant has joined."""
        group = self._group()
        if group.tenants:
            raise Untested(
                f"{self.node}: {', '.join(group.tenants)} joined the suite's GPU, so the check stopped."
            )
        return group

    def misplacement(self) -> str | None:
        """Return why the pods may not be on the card that was booked for them, or None if they are."""
        seen_by_b, booked = self.b.device["uuid"], self.booking().uuid or ""
        if seen_by_b != self.uuid:
            return f"KAI booked one GPU for both pods, but {self.a} sees {self.uuid} and {self.b} {seen_by_b}"
        if booked.startswith("GPU-") and booked != self.uuid:
            return f"KAI booked {booked} for both pods, but they see {self.uuid}"
        if (count := max(len(half.device["devices"]) for half in (self.a, self.b))) > 1:
            return f"each pod should see one GPU, but one sees {count}"
        return None

    def confirm_placement(self) -> None:
        """Raise Untested unless both pods see the booked card and no other."""
        if misplacement := self.misplacement():
            raise Untested(f"{self.node}: {misplacement}, so filling it could hurt a tenant.")

    @property
    def half_mib(self) -> int:
        return int(self.label_mib * HALF)

    def share_mib(self, pod: ProbePod) -> int:
        """Return the MiB that one of the two pods should be limited to, unless the check chose its request."""
        return self.half_mib

    def usable_mib(self, limit_mib: int, processes: int = 1) -> int:
        """Return the least that a container must be able to allocate here under a limit."""
        return usable_mib(limit_mib, processes)

    def was_full(self, seen: str) -> Untested:
        """Return the exception for a refusal that the card, and not a limit, may have caused."""
        return Untested(seen, f"Look for other users of {self.uuid}.")

    def limit_mib(self, pod: ProbePod, asked_mib: int | None = None) -> int:
        """Return the limit to hold the pod to. `asked_mib` is its request, by default its share."""
        return self.guarantees.limit_mib(
            self.label_mib, asked_mib or self.share_mib(pod), pod.device["total_mib"]
        )

    def _group(self) -> SharedGpu:
        group = self.occupancy().groups.get(self.b.group or "", SharedGpu())
        self.a.confirm_alive()
        self.b.confirm_alive()
        return group
