"""Finds out whether a limit counts the memory that a process keeps without a live allocation.

No figure inside a capped container shows what the card really holds. So the neighbour fills the card, and what it
gains when the keeping process ends is what that process had.
"""

from aliquot.model.modes import Mode
from aliquot.suite.gpu.booked_card import BookedCard
from aliquot.suite.gpu.limit_proof import DRIFT_MIB, LimitProof, escape
from aliquot.suite.guarantees import OVERSHOOT_MIB, EnforcementGap
from aliquot.suite.outcomes import CheckResult, Untested
from aliquot.suite.pods.probes import ProbeProcess


class KeptMemory:
    """This is a trial on a card whose pod A has one more process, `holder`. It starts by proving A's limit."""

    def __init__(self, card: BookedCard, mode: Mode, holder: ProbeProcess, result: CheckResult) -> None:
        self._card, self._mode, self._holder, self._result = card, mode, holder, result
        self.limit_mib = card.limit_mib(card.a)
        proof = LimitProof(card, mode, card.a, card.b, self.limit_mib, processes=2)
        proof.prove(result)
        card.a.step("free")
        self.first_mib = proof.held_mib
        """What pod A's first process could allocate while the holder kept nothing."""
        self._context_mib = (self.limit_mib - self.first_mib) // 2
        self._reached_mib = self._neighbour_mib = 0
        result.record(reached_without_mib=self.first_mib)

    def judge(self, kept_mib: int, keeper: str, gap: EnforcementGap) -> None:
        """Pass if the kept memory lowers what pod A can allocate, or if the driver has taken it back.

        `keeper` names what keeps the memory, as in "a pool".
        """
        card, result = self._card, self._result
        result.record(kept_mib=kept_mib)
        if kept_mib <= 2 * DRIFT_MIB:
            raise Untested(
                f"{card.node}: {self._holder} could get only {kept_mib:,} MiB for {keeper} to keep."
            )
        reached_mib = self.fill()
        if reached_mib + kept_mib <= self.first_mib + DRIFT_MIB:
            result.passed(f"{card.a} was stopped at {reached_mib:,} MiB while {keeper} kept {kept_mib:,} MiB")
            return
        neighbour_mib = self.fill_neighbour()
        if reached_mib + kept_mib + neighbour_mib + 2 * self._context_mib > card.label_mib:
            result.passed(f"the driver took back the {kept_mib:,} MiB that {keeper} in {card.a} was to keep")
            return
        if not (held_mib := self.end_holder()):
            raise Untested(
                f"{card.node}: {card.b} got only {neighbour_mib:,} MiB, and little more once {keeper} in "
                f"{card.a} was gone.",
                f"Look for other users of {card.uuid}.",
            )
        seen = (
            f"{card.node}: {card.a} held at least {held_mib:,} MiB, with the {kept_mib:,} MiB that {keeper} "
            f"kept; its limit is {self.limit_mib:,} MiB"
        )
        raise escape(self._mode, card.node, seen, gap)

    def fill(self) -> int:
        """Have pod A allocate until it is refused, and return what it holds. With no cap left, the check fails."""
        card = self._card
        card.booking()
        self._reached_mib = int(card.a.step(f"allocate:mib={self.limit_mib + OVERSHOOT_MIB}")["held_mib"])
        self._result.record(reached_mib=self._reached_mib)
        if self._reached_mib > self.limit_mib:
            seen = f"{card.node}: {card.a} allocated {self._reached_mib:,} MiB; its limit is {self.limit_mib:,} MiB"
            raise escape(self._mode, card.node, seen)
        return self._reached_mib

    def fill_neighbour(self) -> int:
        """Have pod B take all that it can, and return what it holds."""
        self._neighbour_mib = self._top_up_neighbour()
        self._result.record(neighbour_mib=self._neighbour_mib)
        return self._neighbour_mib

    def end_holder(self) -> int | None:
        """Kill the holder, after both pods have filled. Return what pod A had held, if that was past its limit."""
        self._holder.kill()
        gained_mib = self._top_up_neighbour() - self._neighbour_mib
        self._result.record(neighbour_gained_mib=gained_mib)
        held_mib = self._reached_mib + self._context_mib + gained_mib
        return held_mib if held_mib > self.limit_mib + DRIFT_MIB else None

    def _top_up_neighbour(self) -> int:
        neighbour = self._card.b
        rest_mib = self._card.limit_mib(neighbour) - self._neighbour_mib
        return int(neighbour.step(f"allocate:mib={rest_mib}")["held_mib"])
