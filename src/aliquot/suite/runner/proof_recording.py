"""Decides what a check's result means for the record of proofs, and when stored proofs stand in for a new one."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime

from aliquot.cluster import pods
from aliquot.cluster.proofs.coverage import FractionStart, ProofCoverage, ProofState
from aliquot.errors import AliquotError
from aliquot.model.finding import Finding
from aliquot.suite.causes.tracing import explaining
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.declaration import Check, OptIn
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.guarantees import CAPPING
from aliquot.suite.outcomes import (
    CapNotHolding,
    CheckResult,
    Failed,
    KnownLimit,
    NoFreeGpu,
    NotApplicable,
    NotPlaced,
    Outcome,
    finding_of,
)
from aliquot.suite.runner.coverage_report import (
    FAILED_NODES_CHECK,
    FRACTIONS_CHECK,
    NO_ROOM,
    UNCAPPED_PODS_CHECK,
)
from aliquot.util.trees import dig
from aliquot.util.wording import count

_JUDGING_CHECKS = frozenset({FAILED_NODES_CHECK, FRACTIONS_CHECK})


class ProofRecorder:
    """Surrounds each check of a run, and passes what it shows about a node's cap to the cluster's ProofKeeper."""

    def __init__(
        self, cluster: ClusterUnderTest, collected: Collection[Check], selected: Collection[Check]
    ) -> None:
        self._cluster, self._proofs = cluster, cluster.proofs
        self._proofs.inapplicable = [
            check.id for check in collected if check.why_not_applicable(cluster.spec, frozenset(OptIn))
        ]
        judging = {check.id for check in selected} & _JUDGING_CHECKS
        self._is_judged = judging == _JUDGING_CHECKS and not any(map(cluster.options.skip_reason, judging))
        self._is_reported = bool(judging) or any(
            check.proves_enforcement or check.id == UNCAPPED_PODS_CHECK for check in selected
        )

    @contextmanager
    def on_cluster(self, check: Check, result: CheckResult) -> Iterator[None]:
        """Surround a cluster-wide check, and note the containers that it saw capped, or was sure have no cap."""
        try:
            yield
        finally:
            if uids := set(result.evidence.get("seen_capped", ())):
                starts = map(FractionStart.of, self._cluster.snapshot.running_fractions)
                self._proofs.seen_capped |= {each.key for each in starts if each.uid in uids}
            if (
                held_mib := result.evidence.get("seen_uncapped")
            ) and not self._cluster.upgrades.disturbance():
                starts = map(FractionStart.of, self._cluster.snapshot.running_fractions)
                self._proofs.note_uncapped(
                    check, {each: held_mib[each.full_name] for each in starts if each.full_name in held_mib}
                )

    @contextmanager
    def on_nodes(self, check: Check, result: CheckResult) -> Iterator[None]:
        """Surround a check's run on all of its nodes. If none had room for the proof, stored proofs may stand in."""
        self._proofs.begin()
        if not (self._proofs.is_recording and check.proves_enforcement):
            yield
            return
        try:
            yield
        except NoFreeGpu as busy:
            if result.nodes or isinstance(busy, NotPlaced) or not (proved := self._proofs_standing_in()):
                raise
            result.record(**{NO_ROOM: True})
            raise NotApplicable(
                f"the stored proofs of {count(proved, 'node')} are used instead: {busy.finding.message}"
            ) from None
        self._proofs.flush()

    @contextmanager
    def on_node(self, check: Check, node: NodeUnderTest, result: CheckResult) -> Iterator[None]:
        """Surround a check's run on one node, and note whether the cap held, and if not, why."""
        if not self._proofs.is_recording:
            yield
            return
        tested = self._cluster.nodes[node.name]
        has_failed = self._proofs.has_failed(check, tested)
        if check.proves_enforcement:
            self._proofs.fingerprints.update(self._cluster.read_fingerprint(node.name))
        try:
            with explaining(check, node, result):
                yield
        except KnownLimit:
            # The check has tried the same thing again, and what it found is now no fault of this node.
            if has_failed and not check.proves_enforcement:
                self._note_pass(check, node, result)
            raise
        except BaseException as ended:
            failure = (
                ended if check.proves_enforcement and isinstance(ended, Failed) else _escape_behind(ended)
            )
            if failure and not self._cluster.upgrades.disturbance():
                self._proofs.note_failure(check, tested, failure.finding)
            raise
        if result.outcome is Outcome.PASSED and (check.proves_enforcement or result.ceilings or has_failed):
            self._note_pass(check, node, result)

    def coverage_to_report(self, problems: list[Finding]) -> ProofCoverage | None:
        """Return the coverage, even if its checks were skipped, or None if the selection is not about the cap."""
        if not self._is_reported or self._cluster.spec.mode not in CAPPING:
            return None
        try:
            return self._cluster.final_coverage
        except AliquotError as error:
            cause = finding_of(error)
            problems.append(Finding(f"could not work out the coverage: {cause.message}", cause.next_step))
            return None

    def _proofs_standing_in(self) -> int:
        """Return how many nodes' stored proofs stand in for a new one. None do unless the coverage is judged."""
        if self._cluster.options.nodes or not self._is_judged:
            return 0
        return len(self._proofs.coverage(self._cluster.coverage_inputs()).having(ProofState.PROVED))

    def _note_pass(self, check: Check, node: NodeUnderTest, result: CheckResult) -> None:
        if not self._cluster.upgrades.disturbance():
            self._proofs.note_pass(check, self._cluster.nodes[node.name], _probe_starts(node, result))


def _escape_behind(ended: BaseException | None) -> CapNotHolding | None:
    """Return the escape that ended a check, even if an interrupt or an error in tidying up then took its place."""
    while ended is not None and not isinstance(ended, CapNotHolding):
        ended = ended.__context__
    return ended


def _probe_starts(node: NodeUnderTest, result: CheckResult) -> list[datetime]:
    """Return when the check's probes started, on the node's clock. That is when their caps were set."""
    given = result.evidence.get("probe_started")
    seen = (
        dig(status, "state.running.startedAt") for probe in node.probes for status in pods.statuses(probe.pod)
    )
    return [datetime.fromisoformat(each) for each in ([given] if given else seen) if each]
