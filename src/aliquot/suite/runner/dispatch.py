"""Takes a check to the nodes that it should run on, several at a time, and gathers what it found."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aliquot.cluster.nodes import pool_of
from aliquot.errors import AliquotError
from aliquot.suite import node_eligibility
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.cluster.occupancy import NodeOccupancy
from aliquot.suite.declaration import Check, CheckScope, Profile
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.outcomes import (
    CheckEnded,
    CheckResult,
    Failed,
    NoFreeGpu,
    NotApplicable,
    Outcome,
    Untested,
)
from aliquot.util.wording import some

Body = Callable[[NodeUnderTest, CheckResult], object]

_TRIES = 3
"""How often a check starts over, on another node if there is one, after a tenant took its GPU."""
_RECOVERY_WAIT_SECONDS = 120
_RECOVERY_POLL_SECONDS = 5


def conclude(finding: CheckResult, action: Callable[[], object]) -> CheckEnded | None:
    """Run a check's body, and write down how it ended. Only a bug or an interrupt gets past this."""
    try:
        action()
        if finding.outcome is Outcome.UNTESTED and not finding.nodes:
            raise Untested("the check ended without a conclusion, which is a bug in the suite")
    except CheckEnded as stop:
        finding.outcome, finding.message = stop.outcome, str(stop)
        return stop
    except AliquotError as error:
        finding.outcome, finding.message = Outcome.UNTESTED, str(error)
    except BaseException as error:
        cause = "the run was interrupted" if isinstance(error, KeyboardInterrupt) else f"a bug: {error!r}"
        finding.outcome, finding.message = Outcome.UNTESTED, cause
        raise
    return None


def once_recovered(
    subject: ClusterUnderTest, check: Check, finding: CheckResult, action: Callable[[], object]
) -> None:
    """An outage of the API server makes controllers restart. What only reads is not failed until they had time to.

    No outage excuses what the audit finds of a tenant, which could otherwise pass because the tenant has ended.
    """
    patience, give_up = subject.cluster.patience, time.monotonic() + _RECOVERY_WAIT_SECONDS
    may_try_again = check.profile is Profile.READ_ONLY and check.area != "audit"
    calm_since, first_failure = -math.inf, ""
    while True:
        try:
            action()
            break
        except Failed as failure:
            first_failure = first_failure or str(failure)
            if not may_try_again or patience.last_outage <= calm_since:
                raise
            if time.monotonic() > give_up:
                raise Untested(f"the API server keeps going away, which may be why: {failure}") from None
        time.sleep(min(patience.recovery_left, _RECOVERY_POLL_SECONDS))
        if not patience.recovery_left:
            calm_since = time.monotonic()
        finding.evidence.clear()
        subject.read_nodes()  # which also drops what the checks share of the pods
    if first_failure:
        warning = f"it failed at first, after an outage of the API server: {first_failure}"
        finding.record(warnings=[*finding.evidence.get("warnings", ()), warning])


class Dispatcher:
    def __init__(self, subject: ClusterUnderTest, problems: list[str]) -> None:
        self._subject, self._problems = subject, problems
        self._benches: dict[str, NodeUnderTest] = {}
        self.passed_over: dict[str, str] = {}
        """Why a node could not take a probe, when last considered."""

    def run(self, check: Check, body: Body, finding: CheckResult) -> None:
        self._subject.workspace.sweep()
        rooms = self._subject.survey_all()
        sorts = self._eligible(check, rooms)
        keepers = {nodes[0] for nodes in sorts}
        if check.reach is CheckScope.ONE_NODE:
            everywhere = [node for nodes in sorts for node in nodes]
            sorts = [sorted(everywhere, key=lambda node: -rooms[node].free_gpus - self._has_card(node))]
        elif check.reach is CheckScope.EVERY_NODE:
            sorts = [[node] for nodes in sorts for node in nodes]

        workers = ThreadPoolExecutor(self._subject.options.parallel)
        try:
            crowded = list(
                filter(None, workers.map(partial(self._visit, check, body, finding, keepers), sorts))
            )
        finally:
            workers.shutdown(wait=False, cancel_futures=True)
        if not finding.nodes:
            raise crowded[0]
        if check.reach is not CheckScope.ONE_NODE:
            self._own_up_to_gaps(check, finding)
        finding.adopt_worst()

    def _visit(
        self, check: Check, body: Body, finding: CheckResult, keepers: set[str], nodes: list[str]
    ) -> CheckEnded | None:
        """Run the check on one of these nodes. Only the `keepers` hold on to a card for the next check."""
        for attempt in range(_TRIES):
            node, found = nodes[attempt % len(nodes)], CheckResult()
            bench = self._benches.setdefault(node, NodeUnderTest(self._subject, node))
            stop = conclude(found, partial(body, bench, found))
            try:
                bench.tidy(keep_card=node in keepers and found.outcome is not Outcome.UNTESTED)
            except (CheckEnded, AliquotError) as error:
                self._problems.append(f"could not clean up after {check.id} on {node}: {error}")
            if not isinstance(stop, NoFreeGpu):
                finding.nodes[node] = found
                return None
            self.passed_over[node] = "too few of its GPUs stayed free"
        return stop

    def _eligible(self, check: Check, rooms: dict[str, NodeOccupancy]) -> list[list[str]]:
        """The nodes with a free GPU, sorted by pool and model, the best of each sort first."""
        subject = self._subject
        if not any(pool.kind in check.pool_kinds for pool in subject.spec.pools):
            raise NotApplicable(
                f"the inventory declares no pool of {'whole GPUs' if check.whole_gpus else 'fractions'}"
            )
        served = [pool for pool in subject.spec.pools if pool.kind in check.pool_kinds]
        if check.pool_kind and (absence := subject.why_none_in(served)):
            raise NotApplicable(absence)
        sorts, reasons = defaultdict(list), {}
        for name in sorted(rooms, key=lambda name: self._preference(name, rooms[name])):
            if reason := node_eligibility.unfit(subject.nodes[name], subject.spec, check.pool_kinds):
                reasons[name] = reason
            elif not rooms[name].free_gpus and not self._has_card(name):
                reasons[name] = "every GPU is in use"
            else:
                sorts[self._sort_of(name)].append(name)
        # That a node is of another kind of pool is no news to a check for one kind, and would hide a better reason.
        of_its_kind = subject.members_of(check.pool_kind) if check.pool_kind else rooms.keys()
        self.passed_over |= {name: reason for name, reason in reasons.items() if name in of_its_kind}
        if not sorts:
            detail = some((f"{name}: {why}" for name, why in reasons.items()), 5) or "there is no GPU node"
            raise Untested(f"no free GPU ({detail}). The suite needs one that no pod uses.")
        return list(sorts.values())

    def _own_up_to_gaps(self, check: Check, finding: CheckResult) -> None:
        """A node that the user named, or a model that the report will list as tested, is not passed over in silence."""
        subject, covered = self._subject, set(map(self._sort_of, finding.nodes))
        for name in dict.fromkeys([*subject.options.nodes, *subject.tested]):
            pool = pool_of(subject.nodes[name], subject.spec.pools)
            if name in finding.nodes or (pool and pool.kind not in check.pool_kinds):
                continue
            is_owed = name in subject.options.nodes and check.reach is CheckScope.EVERY_NODE
            if is_owed or self._sort_of(name) not in covered:
                finding.nodes[name] = CheckResult(
                    message=f"{name}: {self.passed_over.get(name, 'it has left the cluster')}."
                )

    def _sort_of(self, name: str) -> str:
        return node_eligibility.sort_of(self._subject.nodes[name], self._subject.spec)

    def _preference(self, name: str, room: NodeOccupancy) -> tuple[bool, int, int, str]:
        """Stay where a card is booked. Else the most room, and the fewest tenants to land beside."""
        return not self._has_card(name), -room.free_gpus, len(room.groups), name

    def _has_card(self, name: str) -> bool:
        return name in self._benches and self._benches[name].has_card
