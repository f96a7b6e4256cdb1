"""Defines the booked card, which is the only place where the suite over-allocates or faults a kernel."""

from collections.abc import Callable
from dataclasses import dataclass

from aliquot.suite.cluster.occupancy import NodeOccupancy, SharedGpu
from aliquot.suite.guarantees import ModeGuarantees
from aliquot.suite.outcomes import Untested
from aliquot.suite.pods.probes import ProbePod
from aliquot.util.trees import Tree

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

    @property
    def uuid(self) -> str:
        return str(self.a.device["uuid"])

    @property
    def evidence(self) -> Tree:
        """Return the node and the GPU, as a check records them."""
        return {"node": self.node, "gpu_uuid": self.uuid, "gpu_name": self.a.device["name"]}

    def booking(self) -> SharedGpu:
        """Return the card as KAI has booked it now. Raise Untested if a pod has ended or a tenant has joined."""
        group = self.occupancy().groups.get(self.b.group or "", SharedGpu())
        self.a.confirm_alive()
        self.b.confirm_alive()
        if group.tenants:
            raise Untested(
                f"{self.node}: {', '.join(group.tenants)} joined the suite's GPU, so the check stopped."
            )
        return group

    def misplacement(self) -> str | None:
        """Return why the pods may not be on the card that was booked for them, or None if they are."""
        seen_by_b, booked = self.b.device["uuid"], self.booking().uuid or ""
        if seen_by_b != self.uuid:
            return (
                f"KAI booked one GPU for both halves, but {self.a} sees {self.uuid} and {self.b} {seen_by_b}"
            )
        if booked.startswith("GPU-") and booked != self.uuid:
            return f"KAI booked {booked} for both halves, but they see {self.uuid}"
        if (count := max(len(half.device["devices"]) for half in (self.a, self.b))) > 1:
            return f"each half should see one GPU, but one sees {count}"
        return None

    def confirm_placement(self) -> None:
        """Raise Untested unless both pods see the booked card and no other."""
        if misplacement := self.misplacement():
            raise Untested(f"{self.node}: {misplacement}, so filling it could hurt a tenant.")

    @property
    def half_mib(self) -> int:
        return int(self.label_mib * HALF)

    def limit_mib(self, pod: ProbePod, asked_mib: int | None = None) -> int:
        """Return the limit to hold the pod to. `asked_mib` is its request, by default half of the card."""
        return self.guarantees.limit_mib(self.label_mib, asked_mib or self.half_mib, pod.device["total_mib"])
