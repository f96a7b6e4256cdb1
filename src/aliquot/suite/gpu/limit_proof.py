"""The proof that a limit holds. Only an allocation gives it, and only while the card has room."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from aliquot.model.modes import Mode
from aliquot.suite.gpu.booked_card import BookedCard
from aliquot.suite.gpu.limit_evidence import share_of
from aliquot.suite.guarantees import OVERSHOOT_MIB, PROMISES, EnforcementGap, usable_mib
from aliquot.suite.outcomes import CheckResult, Failed, KnownLimit, NotApplicable, Untested
from aliquot.suite.pods.probes import CudaError, ProbePod, ProbeProcess
from aliquot.util.trees import Tree

DRIFT_MIB = 64
"""How far a ceiling may move between two tries, as the driver's own buffers come and go."""
_CUDA_ERROR_NOT_SUPPORTED = 801


@dataclass
class LimitProof:
    """`prober` allocates up to its limit plus 1 GiB. `neighbour`, a neighbour that is empty, shows the room."""

    card: BookedCard
    mode: Mode
    prober: ProbePod | ProbeProcess
    neighbour: ProbePod
    limit_mib: int
    step: str = "allocate"
    circumstance: str = ""
    """Completes "allocated 21,504 MiB", as in " through a pool"."""
    gap: EnforcementGap | None = None
    """The known limit, in the modes that have it, that would explain an escape."""
    held_mib: int = 0
    """What the prober's container holds."""
    processes: int = 1
    _drawn: Tree = field(default_factory=dict, init=False)
    """This try's entry in the finding's `ceilings`."""

    def prove(self, result: CheckResult) -> None:
        """End the check unless the prober is stopped at its limit, less the context. Its memory stays held."""
        card = self.card
        result.record(
            **card.evidence, pod=self.prober.name, card_mib=card.label_mib, limit_mib=self.limit_mib
        )
        result.record(tried_mib=self.limit_mib + OVERSHOOT_MIB, least_mib=self._least_mib)
        self._drawn = self._outline()

        # A full card refuses too. So the neighbour must get what was refused, and the prober be refused again
        # once the neighbour has let go. Where limits are too low, the neighbour's own is no match for that much.
        refused_mib, reached_mib = self._overreach(result), self.held_mib
        wanted_mib = refused_mib if reached_mib >= self._least_mib else min(refused_mib, OVERSHOOT_MIB)
        room_mib = self.neighbour.step(f"allocate:mib={wanted_mib}")["allocated_mib"]
        self._drawn["neighbour"]["took_mib"] = room_mib
        self.neighbour.step("free")
        self._overreach(result)

        result.record(refused_mib=refused_mib, room_mib=room_mib)
        if room_mib < wanted_mib or self.held_mib > reached_mib + DRIFT_MIB:
            raise Untested(
                f"{card.node}: {self.prober} was refused {refused_mib:,} MiB, but the card may have been full: "
                f"{self.neighbour} then got {room_mib:,} MiB, and a second try "
                f"{self.held_mib - reached_mib:,} MiB.",
                f"Look for other users of {card.uuid}.",
            )
        result.expect(
            self.held_mib >= self._least_mib,
            f"{self._took} and was then refused, although the card had room; its limit should be "
            f"{self.limit_mib:,} MiB.",
            f"Check {card.guarantees.suspect} on {card.node}.",
        )
        result.passed(
            f"{self.prober} was stopped at {self.held_mib:,} MiB of its {self.limit_mib:,} MiB"
            f"{self.circumstance}, while {self.neighbour} could take the {refused_mib:,} MiB that were refused"
        )

    @property
    def _least_mib(self) -> int:
        return usable_mib(self.limit_mib, self.processes)

    @property
    def _took(self) -> str:
        return f"{self.card.node}: {self.prober} allocated {self.held_mib:,} MiB{self.circumstance}"

    def _outline(self) -> Tree:
        card = self.card
        pod = card.b if self.neighbour is card.a else card.a
        return {
            "gpu_uuid": card.uuid,
            "gpu_name": card.a.device["name"],
            "card_mib": card.label_mib,
            **share_of(pod, card.label_mib),
            "limit_mib": self.limit_mib,
            "neighbour": share_of(self.neighbour, card.label_mib) | {"took_mib": None},
        }

    def _overreach(self, result: CheckResult) -> int:
        """Returns what was refused."""
        self.card.booking()
        with nullcontext() if self.step == "allocate" else unless_unsupported(self.card, self.circumstance):
            attempt = self.prober.step(f"{self.step}:mib={self.limit_mib + OVERSHOOT_MIB - self.held_mib}")
        self.card.booking()
        self.held_mib += attempt["allocated_mib"]
        result.record(
            reached_mib=self.held_mib, **{key: attempt[key] for key in ("cuda_error", "cuda_error_name")}
        )
        if "reached_mib" not in self._drawn:
            result.ceilings.append(self._drawn)
        self._drawn |= {"reached_mib": self.held_mib, "stopped": bool(attempt["refused_mib"])}
        if self.held_mib > self.limit_mib:
            raise escape(
                self.mode, self.card.node, f"{self._took}; its limit is {self.limit_mib:,} MiB", self.gap
            )
        return int(attempt["refused_mib"])


@contextmanager
def unless_unsupported(card: BookedCard, way: str) -> Iterator[None]:
    """End the check as not applicable if the driver does not offer this way to allocate."""
    try:
        yield
    except CudaError as refusal:
        if refusal.cuda_error != _CUDA_ERROR_NOT_SUPPORTED:
            raise
        raise NotApplicable(f"the driver on {card.node} offers no memory{way}") from None


def escape(mode: Mode, node: str, seen: str, gap: EnforcementGap | None = None) -> KnownLimit | Failed:
    """What it means, in this mode, that a pod was not held to its limit."""
    promise = PROMISES[mode]
    if not promise.caps_memory:
        return KnownLimit(f"{seen}. Not enforced, as configured ({mode}).")
    if gap and gap in promise.gaps:
        return KnownLimit(f"{seen}. Under {mode}, {promise.gaps[gap]}.")
    return Failed(f"{seen}. {mode} is not enforcing here.", f"Check {promise.suspect} on {node}.")
