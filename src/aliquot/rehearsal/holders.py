"""The half-GPU pods that hold a pattern in GPU memory throughout a change."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from aliquot.cluster import pods
from aliquot.errors import ClusterError
from aliquot.kube import ApiError, kinds
from aliquot.rehearsal.observed import Clock, HolderOutcome, MemoryHolder, ProofResult, Transition
from aliquot.suite.gpu.booked_card import HALF, BookedCard
from aliquot.suite.gpu.limit_proof import LimitProof
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.guarantees import PROMISES
from aliquot.suite.outcomes import CheckEnded, CheckResult, Failed, Untested
from aliquot.suite.pods import probe_log
from aliquot.suite.pods.manifests import NAMESPACE, STEPS_ANNOTATION
from aliquot.suite.pods.probe_specs import HALF_GPU, PROBE, ProbeSpec
from aliquot.suite.pods.probes import ProbePod, describe
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

PATTERN_SHARE = 0.25
"""Of its half, so that a card keeps room for newcomers that get no cap."""
RETRY_SECONDS = 1.0
PATIENCE_SECONDS = 30
"""After this a replacement that has not started makes way for another."""


@dataclass
class HolderSlot:
    """A place for one holder. A lost one is replaced, so that the rest of the change is watched too."""

    probe: ProbePod | None = None
    holder: MemoryHolder | None = None
    tried: float = 0


def _always_restart(pod: Tree) -> None:
    pod["spec"]["restartPolicy"] = "Always"


class MemoryHolders:
    """Those of one node."""

    def __init__(self, bench: NodeUnderTest, leg: Transition, clock: Clock) -> None:
        self._bench, self._leg, self._clock = bench, leg, clock
        self._half_mib = int(bench.card_mib * HALF)
        # Written in advance, because KAI refuses any update to a pod while its webhook is away.
        self._fill = f"allocate:mib={int(self._half_mib * PATTERN_SHARE)}"
        steps = {STEPS_ANNOTATION: f"open {self._fill}"}
        self._ask = ProbeSpec("holder", {**HALF_GPU.annotations, **steps}, edit=_always_restart)
        self._seats: list[HolderSlot] = []
        self._seen: Mapping[str, Tree] = {}
        self.replaces = True

    def start(self) -> None:
        """Fill a card with two, unless the stream needs the other half of it."""
        number = 2 if self._bench.survey().free_gpus > 1 else 1
        for probe in self._bench.book(*[self._ask] * number):
            self._bench.open(probe)
            self._seats.append(HolderSlot(probe, self._enrol(probe, probe.device, probe.step(self._fill))))

    def see(self, found: Mapping[str, Tree]) -> None:
        self._seen = found
        for holder in [seat.holder for seat in self._seats]:
            if holder and holder.lost is None and (loss := _loss(found.get(holder.name))):
                holder.fate, holder.detail = loss
                holder.lost = self._clock()

    def advance(self) -> None:
        for seat in self._seats:
            if seat.holder and seat.holder.lost is not None:
                self._vacate(seat)
            elif seat.probe and not seat.holder:
                self._await_pattern(seat, seat.probe)
            elif not seat.probe and self.replaces and self._clock() - seat.tried > RETRY_SECONDS:
                seat.tried = self._clock()
                with suppress(ApiError, Failed):  # admission is down, or in a mode that refuses fractions
                    seat.probe = self._bench.submit(self._ask)

    def examine(self) -> None:
        """Have each survivor compare its memory, and then try its cap."""
        for seat in self._seats:
            if not seat.holder or seat.holder.lost is not None:
                self._vacate(seat)
        alive = {seat.probe: seat.holder for seat in self._seats if seat.probe and seat.holder}
        for probe, holder in alive.items():
            holder.data = holder.cap = ProofResult.UNTESTED
            try:
                self._verify(probe, holder)
            except (CheckEnded, ClusterError) as error:
                holder.detail = str(error)
        emptied = [probe for probe, holder in alive.items() if holder.data is ProofResult.HELD]
        for probe in emptied:
            try:
                alive[probe].cap = self._try_cap(probe, alive[probe], emptied)
            except (CheckEnded, ClusterError) as error:
                alive[probe].detail = str(error)

    def _enrol(self, probe: ProbePod, device: Tree, allocation: Tree) -> MemoryHolder:
        tolerance = max(PROMISES[mode].tolerance_mib(self._bench.card_mib) for mode in self._leg.modes)
        is_share = abs(device["total_mib"] - self._half_mib) <= tolerance
        holder = MemoryHolder(probe.name, self._bench.node, self._clock(), allocation["held_mib"], is_share)
        self._leg.holders.append(holder)
        return holder

    def _await_pattern(self, seat: HolderSlot, probe: ProbePod) -> None:
        pod = self._seen.get(probe.name)
        if (pod and _loss(pod)) or self._clock() - seat.tried > PATIENCE_SECONDS:
            self._vacate(seat)
        elif dig(pod, "status.phase") == "Running":
            log = self._bench.cluster.logs(probe.name, NAMESPACE, container=PROBE)
            steps = [
                record for record in map(probe_log.parse, log.splitlines()) if record and "step" in record
            ]
            if not all(record["ok"] for record in steps):
                self._vacate(seat)
            elif len(steps) == 2:
                seat.holder = self._enrol(probe, *steps)

    def _vacate(self, seat: HolderSlot) -> None:
        if seat.probe:
            self._bench.cluster.delete(kinds.POD, seat.probe.name, NAMESPACE)
        seat.probe = seat.holder = None

    def _verify(self, probe: ProbePod, holder: MemoryHolder) -> None:
        if not probe.device:  # a replacement: asking for its first steps only reads the answers
            self._bench.open(probe)
            probe.step(self._fill)
        answer = probe.attempt("verify")
        if not answer["ok"]:
            holder.data, holder.detail = ProofResult.BROKEN, f"it can no longer compute: {answer['message']}"
        elif answer["wrong_words"]:
            holder.data, holder.detail = ProofResult.BROKEN, f"{answer['wrong_words']:,} words have changed"
        else:
            holder.data = ProofResult.HELD
            probe.step("free")

    def _try_cap(self, probe: ProbePod, holder: MemoryHolder, emptied: list[ProbePod]) -> ProofResult:
        """The suite's own proof, with the other half of the card as the witness."""
        bench, capping = self._bench, [mode for mode in self._leg.modes if PROMISES[mode].caps_memory]
        if not capping or not (holder.is_told_its_share or len(capping) == 2):
            return ProofResult.NOT_APPLICABLE
        witness = next((each for each in emptied if each is not probe and each.group == probe.group), None)
        if witness is None:
            try:
                bench.open(witness := bench.join(probe, HALF_GPU))
            except Failed as failure:
                raise Untested(f"no second half could join it: {failure}") from None
        mode = max(capping, key=lambda each: PROMISES[each].limit_tolerance)
        card = BookedCard(probe, witness, bench.node, bench.card_mib, PROMISES[mode], bench.survey)
        card.confirm_placement()
        ceiling = LimitProof(card, mode, probe, witness, card.limit_mib(probe))
        try:
            ceiling.prove(CheckResult())
            proof = ProofResult.HELD
        except Failed:
            proof = ProofResult.BROKEN
        holder.detail = f"it got {ceiling.held_mib:,} MiB, and its limit is {ceiling.limit_mib:,} MiB"
        with suppress(CheckEnded):
            probe.step("free")
        return proof


def _loss(pod: Tree | None) -> tuple[HolderOutcome, str] | None:
    # Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/eviction/helpers.go
    if pod is None or objects.is_deleting(pod) or dig(pod, "status.reason") == "Evicted":
        return HolderOutcome.EVICTED, objects.condition(pod or {}, "DisruptionTarget").get(
            "message", "it was deleted"
        )
    for status in dig(pod, "status.containerStatuses", []):
        ended = dig(status, "state.terminated") or dig(status, "lastState.terminated")
        if ended or status.get("restartCount"):
            return (
                HolderOutcome.RESTARTED,
                f"its container ended with code {dig(ended, 'exitCode', 'unknown')}",
            )
    return (HolderOutcome.RESTARTED, describe(pod)) if pods.has_ended(pod) else None
