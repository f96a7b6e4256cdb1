"""Holders are fraction pods that keep a pattern in GPU memory throughout a change.

The first ones are halves of an idle card. KAI may put a replacement beside a tenant, and two halves would leave no
room to try a cap safely. So a replacement is a small fraction, which a guard joins for the proof.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from aliquot.cluster import pods
from aliquot.errors import ClusterError
from aliquot.kube import ApiError, kinds
from aliquot.model.modes import Mode
from aliquot.rehearsal.observed import Clock, HolderOutcome, MemoryHolder, ProofResult, Transition
from aliquot.rehearsal.stream import probe_steps
from aliquot.suite.gpu.booked_card import HALF, BookedCard
from aliquot.suite.gpu.limit_proof import LimitProof
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.gpu.small_fractions import size_for, small
from aliquot.suite.guarantees import GUARANTEES
from aliquot.suite.outcomes import CheckEnded, CheckResult, Failed, Untested
from aliquot.suite.pods.manifests import NAMESPACE, STEPS_ANNOTATION
from aliquot.suite.pods.probe_specs import HALF_GPU, NO_GPU, PROBE, ProbeSpec
from aliquot.suite.pods.probes import ProbePod, describe
from aliquot.upstream.kube_messages import EVICTED
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

PATTERN_SHARE = 0.25
"""A holder fills this much of its share, so that the card has memory left for new pods that get no cap."""
RETRY_SECONDS = 1.0
START_SECONDS = 30
"""A replacement that has not started in this time is replaced itself."""


@dataclass
class HolderSlot:
    """A slot has at most one holder. A lost one is replaced, so that the rest of the change is watched too."""

    probe: ProbePod | None = None
    holder: MemoryHolder | None = None
    last_try: float = 0


def _always_restart(pod: Tree) -> None:
    pod["spec"]["restartPolicy"] = "Always"


@dataclass(frozen=True)
class HolderSize:
    """The pod of a holder of one size, with the step that writes its pattern."""

    probe_spec: ProbeSpec
    share_mib: int

    @property
    def fill(self) -> str:
        return f"allocate:mib={int(self.share_mib * PATTERN_SHARE)}"

    @property
    def with_steps(self) -> ProbeSpec:
        """Return the spec with its first steps, because KAI refuses any update to a pod while its webhook is away."""
        steps = {STEPS_ANNOTATION: f"open {self.fill}"}
        return replace(self.probe_spec, annotations={**self.probe_spec.annotations, **steps})


class MemoryHolders:
    """Starts, replaces and examines the holders of one node."""

    def __init__(self, node: NodeUnderTest, leg: Transition, clock: Clock) -> None:
        self._node, self._leg, self._clock = node, leg, clock
        self.node_name = node.name
        self._capping = [mode for mode in leg.modes if GUARANTEES[mode].caps_memory]
        self._mode: Mode = max(self._capping or leg.modes, key=lambda each: GUARANTEES[each].limit_tolerance)
        """The mode that a cap is held to. A holder may have started under either, so it is the more lenient."""
        self._pair = size_for(node.card_mib, GUARANTEES[self._mode])
        half = replace(HALF_GPU, name="holder", edit=_always_restart)
        replacement = small(replace(NO_GPU, edit=_always_restart), "holder", self._pair.prober_mib)
        self._half = HolderSize(half, int(node.card_mib * HALF))
        self._small = HolderSize(replacement, self._pair.prober_mib)
        self._halves: list[ProbePod] = []
        self._slots: list[HolderSlot] = []
        self._seen: Mapping[str, Tree] = {}
        self.replaces_lost = True

    def start(self) -> None:
        """Start two holders on one card, or only one if the new pods need the card's other half."""
        number = 2 if self._node.occupancy().free_gpus > 1 else 1
        self._halves = self._node.book(*[self._half.with_steps] * number)
        for probe in self._halves:
            self._node.open(probe)
            holder = self._record(probe, probe.device, probe.step(self._half.fill))
            self._slots.append(HolderSlot(probe, holder))

    def on_change(self, found: Mapping[str, Tree]) -> None:
        """Note the holders that are lost, given the namespace's pods by name."""
        self._seen = found
        for holder in [slot.holder for slot in self._slots]:
            if holder and holder.lost is None and (loss := _loss(found.get(holder.name))):
                holder.fate, holder.detail = loss
                holder.lost = self._clock()

    def advance(self) -> None:
        """Take the next step in replacing each lost holder."""
        for slot in self._slots:
            if slot.holder and slot.holder.lost is not None:
                self._clear(slot)
            elif slot.probe and not slot.holder:
                self._await_pattern(slot, slot.probe)
            elif not slot.probe and self.replaces_lost and self._clock() - slot.last_try > RETRY_SECONDS:
                slot.last_try = self._clock()
                with suppress(ApiError, Failed):  # admission is down, or in a mode that refuses fractions
                    slot.probe = self._node.submit(self._small.with_steps)

    def examine(self, changed_node: NodeUnderTest | None = None) -> None:
        """Have each survivor compare its memory, and then try its cap.

        `changed_node` is the same node under the new mode, by which its tenants' caps are judged.
        """
        changed_node = changed_node or self._node
        for slot in self._slots:
            if not slot.holder or slot.holder.lost is not None:
                self._clear(slot)
        alive = {slot.probe: slot.holder for slot in self._slots if slot.probe and slot.holder}
        for probe, holder in alive.items():
            holder.data = holder.cap = ProofResult.UNTESTED
            try:
                self._verify(probe, holder)
            except (CheckEnded, ClusterError) as error:
                holder.detail = str(error)
        emptied = [probe for probe, holder in alive.items() if holder.data is ProofResult.HELD]
        # Replacements go first and then leave, since a half needs the rest of its card.
        for probe in sorted(emptied, key=lambda each: each in self._halves):
            earlier = set(changed_node.probes) - {probe}
            try:
                alive[probe].cap = self._prove_cap(probe, alive[probe], emptied, changed_node)
            except (CheckEnded, ClusterError) as error:
                alive[probe].detail = str(error)
            if probe not in self._halves:
                with suppress(CheckEnded, ClusterError):  # The next proof says so if it lacks the room.
                    changed_node.remove(*{probe, *changed_node.probes} - earlier)

    def _record(self, probe: ProbePod, device: Tree, allocation: Tree) -> MemoryHolder:
        tolerance = max(GUARANTEES[mode].tolerance_mib(self._node.card_mib) for mode in self._leg.modes)
        size = self._half if probe in self._halves else self._small
        is_share = abs(device["total_mib"] - size.share_mib) <= tolerance
        holder = MemoryHolder(probe.name, self._node.name, self._clock(), allocation["held_mib"], is_share)
        self._leg.holders.append(holder)
        return holder

    def _await_pattern(self, slot: HolderSlot, probe: ProbePod) -> None:
        pod = self._seen.get(probe.name)
        if (pod and _loss(pod)) or self._clock() - slot.last_try > START_SECONDS:
            self._clear(slot)
        elif dig(pod, "status.phase") == "Running":
            log = self._node.api.logs(probe.name, NAMESPACE, container=PROBE)
            steps = probe_steps(log)
            if not all(record["ok"] for record in steps):
                self._clear(slot)
            elif len(steps) == 2:
                slot.holder = self._record(probe, *steps)

    def _clear(self, slot: HolderSlot) -> None:
        if slot.probe:
            self._node.api.delete(kinds.POD, slot.probe.name, NAMESPACE)
        slot.probe = slot.holder = None

    def _verify(self, probe: ProbePod, holder: MemoryHolder) -> None:
        if not probe.device:  # a replacement: asking for its first steps only reads the answers
            self._node.open(probe)
            probe.step(self._small.fill)
        answer = probe.attempt("verify")
        if not answer["ok"]:
            holder.data, holder.detail = ProofResult.BROKEN, f"it can no longer compute: {answer['message']}"
        elif answer["wrong_words"]:
            holder.data, holder.detail = ProofResult.BROKEN, f"{answer['wrong_words']:,} words have changed"
        else:
            holder.data = ProofResult.HELD
            probe.step("free")

    def _prove_cap(
        self, probe: ProbePod, holder: MemoryHolder, emptied: list[ProbePod], changed_node: NodeUnderTest
    ) -> ProofResult:
        """Run the suite's proof of the limit. The neighbour is the card's other half, or a replacement's guard."""
        if not self._capping or not (holder.is_told_its_share or len(self._capping) == 2):
            return ProofResult.NOT_APPLICABLE
        card: BookedCard
        if probe in self._halves:
            card = self._whole_card(probe, [each for each in emptied if each in self._halves])
        else:
            card = changed_node.beside_tenants.guard(probe, self._pair)
            card = replace(card, guarantees=GUARANTEES[self._mode])
        card.confirm_placement()
        limit_proof = LimitProof(card, self._mode, probe, card.b, card.limit_mib(probe))
        try:
            limit_proof.prove(CheckResult())
            proof = ProofResult.HELD
        except Failed:
            proof = ProofResult.BROKEN
        holder.detail = f"it got {limit_proof.held_mib:,} MiB, and its limit is {limit_proof.limit_mib:,} MiB"
        with suppress(CheckEnded):
            probe.step("free")
        return proof

    def _whole_card(self, probe: ProbePod, halves: list[ProbePod]) -> BookedCard:
        node = self._node
        neighbour = next((each for each in halves if each is not probe and each.group == probe.group), None)
        if neighbour is None:
            try:
                node.open(neighbour := node.join(probe, HALF_GPU))
            except Failed as failure:
                raise Untested(f"no second half could join it: {failure}") from None
        return BookedCard(probe, neighbour, node.name, node.card_mib, GUARANTEES[self._mode], node.occupancy)


def _loss(pod: Tree | None) -> tuple[HolderOutcome, str] | None:
    """Return how a holder's pod lost its GPU memory, or None if it still has it."""
    if pod is None or objects.is_deleting(pod) or dig(pod, "status.reason") == EVICTED:
        cause = objects.condition(pod or {}, "DisruptionTarget").get("message", "it was deleted")
        return HolderOutcome.EVICTED, cause
    for status in dig(pod, "status.containerStatuses", []):
        ended = dig(status, "state.terminated") or dig(status, "lastState.terminated")
        if ended or status.get("restartCount"):
            code = dig(ended, "exitCode", "unknown")
            return HolderOutcome.RESTARTED, f"its container ended with code {code}"
    return (HolderOutcome.RESTARTED, describe(pod)) if pods.has_ended(pod) else None
