"""Runs a check on the nodes that it applies to, several at a time, and gathers their results."""

import math
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from aliquot.cluster.nodes import pool_of
from aliquot.errors import AliquotError, ClusterError
from aliquot.model.finding import Finding
from aliquot.suite import node_eligibility, outcomes
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.declaration import Check, CheckScope, GpuNeed, Profile
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.outcomes import (
    CheckEnded,
    CheckResult,
    Failed,
    NoFreeGpu,
    NotApplicable,
    NotPlaced,
    Outcome,
    RoomTaken,
    Untested,
)
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.suite.runner.coverage_report import NO_ROOM
from aliquot.suite.runner.node_choice import HAS_LEFT, NodeChoice, choose_nodes, why_out_of_reach
from aliquot.suite.runner.skip_advice import SkipAdvice

Body = Callable[[NodeUnderTest, CheckResult], object]

_TRIES = 4
"""How often a check starts over, on another node if there is one, after a tenant took its room."""
_RECOVERY_WAIT_SECONDS = 120
_RECOVERY_POLL_SECONDS = 5


def once_recovered(
    cluster: ClusterUnderTest, check: Check, result: CheckResult, action: Callable[[], object]
) -> None:
    """Run a cluster-wide check. Retry a read-only one that fails while controllers recover from an API outage.

    An audit check is never retried, since it could then pass only because the uncapped tenant has ended.
    """
    retries, give_up = cluster.api.retry_policy, time.monotonic() + _RECOVERY_WAIT_SECONDS
    may_try_again = check.profile is Profile.READ_ONLY and check.area != "audit"
    calm_since, first_failure = -math.inf, ""
    while True:
        try:
            action()
            break
        except Failed as failure:
            first_failure = first_failure or str(failure)
            if not may_try_again or retries.last_outage <= calm_since:
                raise
            if time.monotonic() > give_up:
                raise Untested.because(
                    "the check may have failed only because the API server keeps going down", failure
                ) from None
        time.sleep(min(retries.recovery_left, _RECOVERY_POLL_SECONDS))
        if not retries.recovery_left:
            calm_since = time.monotonic()
        result.evidence.clear()
        cluster.read_nodes()  # which also drops what the checks share of the pods
    if first_failure:
        warning = f"it failed at first, after an outage of the API server: {first_failure}"
        result.record(warnings=[*result.evidence.get("warnings", ()), warning])


class Dispatcher:
    """A Dispatcher runs each check on the nodes that its scope calls for, and keeps cards booked between checks."""

    def __init__(self, cluster: ClusterUnderTest, problems: list[Finding]) -> None:
        self._cluster, self._problems = cluster, problems
        self._nodes: dict[str, NodeUnderTest] = {}
        self.passed_over: dict[str, str] = {}
        """Why each node could not take the proof or, until that has run, the last check that considered it."""
        self._has_run_proof = False
        self._had_idle_card: set[str] = set()
        """The nodes on which a check has run without turning to small fractions."""
        self._skip_advice = SkipAdvice(cluster.spec.skip_checks)

    def run(self, check: Check, body: Body, result: CheckResult) -> None:
        """Run the body on one node of each group of alike nodes, and give `result` the worst outcome."""
        self._cluster.workspace.sweep()
        for node in self._nodes.values():
            node.beside_tenants.forget_taken_room()
        choice = self._choose(check)
        reasons = dict(choice.reasons)
        try:
            no_room = self._run_on_groups(check, body, result, choice, reasons) or choice.no_room
            if check.scope is CheckScope.EVERY_NODE and result.nodes:
                # A round of all nodes takes long enough for some to have made room, and for others to have joined.
                # If the pools have scaled to zero or cannot be listed now, the results of the first round stand.
                with suppress(NotApplicable, ClusterError):
                    later = self._choose(check).without(result.nodes)
                    reasons = later.reasons | reasons
                    self._run_on_groups(check, body, result, later, reasons)
        finally:
            self._note_passed_over(check, result, reasons)
        if not result.nodes:
            raise self._for_want_of_room(check, result, no_room, is_busy=bool(choice.fit))
        if check.scope is not CheckScope.ONE_NODE:
            self._mark_missed_nodes(check, result, reasons)
        result.adopt_worst()

    def _choose(self, check: Check) -> NodeChoice:
        return choose_nodes(self._cluster, check, self._nodes)

    def _run_on_groups(
        self, check: Check, body: Body, result: CheckResult, choice: NodeChoice, reasons: dict[str, str]
    ) -> NoFreeGpu | None:
        """Run the check where its scope calls for. Return a NoFreeGpu of some group, and KAI's refusal first."""
        run_on_one = partial(self._run_on_one, check, body, result, choice.keep_card_on, reasons)
        workers = ThreadPoolExecutor(self._cluster.options.parallel)
        try:
            endings = filter(None, workers.map(run_on_one, choice.for_scope(check.scope)))
            return max(endings, key=lambda each: isinstance(each, NotPlaced), default=None)
        finally:
            workers.shutdown(wait=False, cancel_futures=True)

    def _run_on_one(
        self,
        check: Check,
        body: Body,
        result: CheckResult,
        keep_card_on: Collection[str],
        reasons: dict[str, str],
        names: list[str],
    ) -> NoFreeGpu | None:
        """Run the check on one of these nodes. Return the last NoFreeGpu if none had room for it."""
        no_room, undecided = None, dict[str, CheckResult]()
        is_round_of_all = check.scope is CheckScope.EVERY_NODE
        for attempt in range(_TRIES):
            name, node_result = names[attempt % len(names)], CheckResult()
            # An autoscaler may take a node away during its try or, in a long round of all nodes, before its turn.
            ended: CheckEnded | None = self._taken_away(name) if is_round_of_all else None
            if not ended:
                ended = self._try(check, body, name, node_result, keep_card=name in keep_card_on)
                if node_result.outcome is Outcome.UNTESTED and not isinstance(ended, NoFreeGpu | RoomTaken):
                    ended = self._taken_away(name) or ended
            if isinstance(ended, RoomTaken):
                undecided = {name: node_result}
            elif isinstance(ended, NoFreeGpu):
                no_room = ended
                reasons[name] = ended.finding.message.removeprefix(f"{name}: ").removesuffix(".")
            else:
                result.nodes[name] = node_result
                return None
        result.nodes.update(undecided)
        return no_room

    def _taken_away(self, name: str) -> NoFreeGpu | None:
        """Return the exception that passes a node over, if it has gone out of reach since it was chosen."""
        reason = why_out_of_reach(self._cluster, name)
        return NoFreeGpu(f"{name}: {reason}.", "Run it again.") if reason else None

    def _try(
        self, check: Check, body: Body, name: str, result: CheckResult, *, keep_card: bool
    ) -> CheckEnded | None:
        """Run the check once on a node and clean up after it. Return the exception that ended it, if any."""
        node = self._nodes.setdefault(name, NodeUnderTest(self._cluster, name))
        node.ran_beside_tenants = False
        ended = outcomes.conclude(result, partial(body, node, result))
        if node.ran_beside_tenants:
            result.record(beside_tenants=True)
        elif check.gpu_need is not GpuNeed.NOTHING and not isinstance(ended, NoFreeGpu):
            self._had_idle_card.add(name)
        try:
            node.clean_up(keep_card=keep_card and result.outcome is not Outcome.UNTESTED)
        except (CheckEnded, AliquotError) as error:
            message = f"could not clean up after {check.id} on {name}: {error}"
            cause = outcomes.finding_of(error).next_step if isinstance(error, AliquotError) else ""
            self._problems.append(
                Finding(message, f"{cause} Look for leftovers in the namespace {NAMESPACE}.".strip())
            )
        return ended

    def _note_passed_over(self, check: Check, result: CheckResult, reasons: dict[str, str]) -> None:
        if self._has_run_proof and not check.proves_enforcement:
            return
        self._has_run_proof = check.proves_enforcement
        # A check for one kind of pool gives no reason for the other nodes, as that would hide a better one.
        of_its_kind = self._cluster.members_of(check.pool_kind) if check.pool_kind else reasons.keys()
        self.passed_over.update({name: reason for name, reason in reasons.items() if name in of_its_kind})
        for name in result.nodes:
            self.passed_over.pop(name, None)

    def _for_want_of_room(
        self, check: Check, result: CheckResult, no_room: NoFreeGpu, *, is_busy: bool
    ) -> CheckEnded:
        """Return how a check ends that ran on no node. `is_busy` says that some node lacked only room."""
        cluster = self._cluster
        is_needed_proof = check.proves_enforcement and cluster.guarantees.caps_memory
        if is_needed_proof or check.best_effort or not is_busy or isinstance(no_room, NotPlaced):
            return no_room
        if cluster.options.profile is Profile.SMOKE:
            result.evidence[NO_ROOM] = True
            return NotApplicable(
                f"the smoke profile runs it only where there is room: {no_room.finding.message}"
            )
        return self._skip_advice.add(check.id, result, no_room)

    def _mark_missed_nodes(self, check: Check, result: CheckResult, reasons: dict[str, str]) -> None:
        """Add an untested result for a missed node that the user named, or whose model the report calls tested."""
        cluster, covered = self._cluster, set(map(self._group_of, result.nodes))
        if check.scope is CheckScope.EVERY_NODE:  # the coverage checks judge the nodes that nobody named
            missed = list(cluster.options.nodes)
        elif cluster.options.profile is Profile.SMOKE:
            missed = []
        else:
            expected = {*cluster.options.nodes, *(self._had_idle_card & cluster.tested.keys())}
            missed = [name for name in sorted(expected) if self._group_of(name) not in covered]
        for name in missed:
            pool = pool_of(cluster.nodes[name], cluster.spec.pools)
            if name not in result.nodes and (not pool or pool.kind in check.pool_kinds):
                reason = reasons.get(name, HAS_LEFT)
                next_step = "" if check.proves_enforcement else self._skip_advice.line([check.id])
                result.nodes.setdefault(name, CheckResult()).not_tested(
                    Finding(f"{name}: {reason}.", next_step)
                )

    def _group_of(self, name: str) -> str:
        return node_eligibility.pool_and_model(self._cluster.nodes[name], self._cluster.spec)
