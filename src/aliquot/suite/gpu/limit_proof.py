"""Proves that a memory limit holds, by an allocation that is refused while the card has room."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.model.modes import Mode
from aliquot.suite.gpu.booked_card import BookedCard
from aliquot.suite.guarantees import GUARANTEES, EnforcementGap
from aliquot.suite.outcomes import CapNotHolding, CheckResult, Failed, KnownLimit, NotApplicable
from aliquot.suite.pods.probes import CudaError, ProbePod, ProbeProcess, probe_statuses
from aliquot.util.trees import Tree, dig

DRIFT_MIB = 64
"""How far the memory that a pod can allocate may move between two tries, as the driver's own buffers come and go."""
_CUDA_ERROR_NOT_SUPPORTED = 801


@dataclass
class LimitProof:
    """In this proof, `prober` tries to allocate more than its limit, and the empty `neighbour` shows the room."""

    card: BookedCard
    mode: Mode
    prober: ProbePod | ProbeProcess
    neighbour: ProbePod
    limit_mib: int
    step: str = "allocate"
    circumstance: str = ""
    """The words that complete "allocated 21,504 MiB", as in " through a pool"."""
    gap: EnforcementGap | None = None
    """The known limit, in the modes that have it, that would explain an allocation past the limit."""
    held_mib: int = 0
    """What the prober's container holds."""
    processes: int = 1
    _entry: Tree = field(default_factory=dict, init=False)
    """This try's entry in the result's `ceilings`."""

    def prove(self, result: CheckResult) -> None:
        """End the check unless the prober is stopped at its limit, less the context. Its memory stays held."""
        card = self.card
        result.record(**card.evidence, pod=self.prober.name, card_mib=card.label_mib)
        result.record(limit_mib=self.limit_mib, tried_mib=self._tried_mib, least_mib=self._least_mib)
        for status in probe_statuses(self._pod.pod):
            if started := dig(status, "state.running.startedAt"):
                result.record(probe_started=started)
        self._entry = self._new_entry()

        # A full card refuses too. So the neighbour must get what was refused, and the prober be refused again
        # once the neighbour has let go. If the limits are too low, so is the neighbour's, and the overshoot must do.
        refused_mib, reached_mib = self._allocate_past_limit(result), self.held_mib
        wanted_mib = refused_mib if reached_mib >= self._least_mib else min(refused_mib, card.overshoot_mib)
        room_mib = self.neighbour.step(f"allocate:mib={wanted_mib}")["allocated_mib"]
        self._entry["neighbour"]["took_mib"] = room_mib
        self.neighbour.step("free")
        self._allocate_past_limit(result)

        result.record(refused_mib=refused_mib, room_mib=room_mib)
        if room_mib < wanted_mib or self.held_mib > reached_mib + DRIFT_MIB:
            raise card.was_full(
                f"{card.node}: {self.prober} was refused {refused_mib:,} MiB, but the card may have been full: "
                f"{self.neighbour} then got {room_mib:,} MiB, and a second try "
                f"{self.held_mib - reached_mib:,} MiB."
            )
        result.expect(
            self.held_mib >= self._least_mib,
            f"{self._allocated} and was then refused, although the card had room; its limit should be "
            f"{self.limit_mib:,} MiB.",
            f"Check {card.guarantees.suspect} on {card.node}.",
        )
        result.passed(
            f"{self.prober} was stopped at {self.held_mib:,} MiB of its {self.limit_mib:,} MiB"
            f"{self.circumstance}, while {self.neighbour} could take the {refused_mib:,} MiB that were refused"
        )

    @property
    def _least_mib(self) -> int:
        return self.card.usable_mib(self.limit_mib, self.processes)

    @property
    def _tried_mib(self) -> int:
        return self.limit_mib + self.card.overshoot_mib

    @property
    def _pod(self) -> ProbePod:
        """Return the pod in which the prober runs."""
        return self.card.b if self.neighbour is self.card.a else self.card.a

    @property
    def _allocated(self) -> str:
        return f"{self.card.node}: {self.prober} allocated {self.held_mib:,} MiB{self.circumstance}"

    def _new_entry(self) -> Tree:
        card = self.card
        return {
            "gpu_uuid": card.uuid,
            "gpu_name": card.a.device["name"],
            "card_mib": card.label_mib,
            **share_of(self._pod, card.label_mib),
            "limit_mib": self.limit_mib,
            "neighbour": share_of(self.neighbour, card.label_mib) | {"took_mib": None},
        }

    def _allocate_past_limit(self, result: CheckResult) -> int:
        """Have the prober try to pass its limit, and return the MiB that were refused. Raise if it passes."""
        self.card.booking()
        with nullcontext() if self.step == "allocate" else unless_unsupported(self.card, self.circumstance):
            attempt = self.prober.step(f"{self.step}:mib={self._tried_mib - self.held_mib}")
        self.held_mib += attempt["allocated_mib"]
        if self.held_mib > self.limit_mib:
            self._pod.confirm_alive()
        else:  # Who else has come to the card or left it may explain a refusal, but never an escape.
            self.card.booking()
        result.record(
            reached_mib=self.held_mib, **{key: attempt[key] for key in ("cuda_error", "cuda_error_name")}
        )
        if "reached_mib" not in self._entry:
            result.ceilings.append(self._entry)
        self._entry |= {"reached_mib": self.held_mib, "stopped": bool(attempt["refused_mib"])}
        if self.held_mib > self.limit_mib:
            raise escape(
                self.mode, self.card.node, f"{self._allocated}; its limit is {self.limit_mib:,} MiB", self.gap
            )
        return int(attempt["refused_mib"])


def share_of(pod: ProbePod, card_mib: int) -> Tree:
    """Return the pod's name, request and limit, as the report has them."""
    request = read_gpu_request(pod.pod)
    request_mib = request.booked_mib(card_mib) or 0
    limit_mib = math.ceil(request.limit_mib or request_mib)
    return {"pod": pod.name, "request_mib": request_mib, "limit_mib": limit_mib}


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
    """Return the exception for a pod that passed its limit: KnownLimit if the mode allows that, else Failed."""
    guarantees = GUARANTEES[mode]
    if not guarantees.caps_memory:
        return KnownLimit(f"{seen}. Not enforced, as configured ({mode}).")
    if gap and gap in guarantees.gaps:
        return KnownLimit(f"{seen}. Under {mode}, {guarantees.gaps[gap]}.")
    return CapNotHolding(f"{seen}. {mode} is not enforcing here.", f"Check {guarantees.suspect} on {node}.")
