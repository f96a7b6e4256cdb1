"""A card that two of the suite's pods have booked whole: the only place where it over-allocates or faults."""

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
        return {"node": self.node, "gpu_uuid": self.uuid, "gpu_name": self.a.device["name"]}

    def booking(self) -> SharedGpu:
        """The card as KAI has booked it now. Stops the check unless it is still ours alone."""
        group = self.occupancy().groups.get(self.b.group or "", SharedGpu())
        self.a.confirm_alive()
        self.b.confirm_alive()
        if group.tenants:
            raise Untested(
                f"{self.node}: {', '.join(group.tenants)} joined the suite's GPU, so the check stopped."
            )
        return group

    def misplacement(self) -> str | None:
        """Why the halves may not be on the card that was booked for them."""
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
        if misplacement := self.misplacement():
            raise Untested(f"{self.node}: {misplacement}, so filling it could hurt a tenant.")

    @property
    def half_mib(self) -> int:
        return int(self.label_mib * HALF)

    def limit_mib(self, pod: ProbePod, asked_mib: int | None = None) -> int:
        """The limit to hold a pod to. Unless told otherwise, it asked for a half."""
        return self.guarantees.limit_mib(self.label_mib, asked_mib or self.half_mib, pod.device["total_mib"])
