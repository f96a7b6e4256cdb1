"""Takes a check to the nodes that it should run on, several at a time, and gathers what it found."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aliquot.cluster.nodes import pool_of
from aliquot.errors import AliquotError
from aliquot.model.finding import Finding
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
    conclude,
)
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.util.wording import some

__all__ = ["Dispatcher", "conclude", "once_recovered"]

Body = Callable[[NodeUnderTest, CheckResult], object]

_TRIES = 3
"""How often a check starts over, on another node if there is one, after a tenant took its GPU."""
_RECOVERY_WAIT_SECONDS = 120
_RECOVERY_POLL_SECONDS = 5


def once_recovered(
    cluster: ClusterUnderTest, check: Check, result: CheckResult, action: Callable[[], object]
) -> None:
    """An outage of the API server makes controllers restart. What only reads is not failed until they had time to.

    No outage excuses what the audit finds of a tenant, which could otherwise pass because the tenant has ended.
    """
    patience, give_up = cluster.cluster.patience, time.monotonic() + _RECOVERY_WAIT_SECONDS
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
                raise Untested.because("the API server keeps going away, which may be why", failure) from None
        time.sleep(min(patience.recovery_left, _RECOVERY_POLL_SECONDS))
        if not patience.recovery_left:
            calm_since = time.monotonic()
        result.evidence.clear()
        cluster.read_nodes()  # which also drops what the checks share of the pods
    if first_failure:
        warning = f"it failed at first, after an outage of the API server: {first_failure}"
        result.record(warnings=[*result.evidence.get("warnings", ()), warning])


class Dispatcher:
    def __init__(self, cluster: ClusterUnderTest, problems: list[Finding]) -> None:
        self._cluster, self._problems = cluster, problems
        self._nodes: dict[str, NodeUnderTest] = {}
        self.passed_over: dict[str, str] = {}
        """Why a node could not take a probe, when last considered."""

    def run(self, check: Check, body: Body, result: CheckResult) -> None:
        self._cluster.workspace.sweep()
        occupancies = self._cluster.survey_all()
        sorts = self._eligible(check, occupancies)
        keepers = {nodes[0] for nodes in sorts}
        if check.reach is CheckScope.ONE_NODE:
            everywhere = [node for nodes in sorts for node in nodes]
            sorts = [sorted(everywhere, key=lambda node: -occupancies[node].free_gpus - self._has_card(node))]
        elif check.reach is CheckScope.EVERY_NODE:
            sorts = [[node] for nodes in sorts for node in nodes]

        workers = ThreadPoolExecutor(self._cluster.options.parallel)
        try:
            crowded = list(
                filter(None, workers.map(partial(self._visit, check, body, result, keepers), sorts))
            )
        finally:
            workers.shutdown(wait=False, cancel_futures=True)
        if not result.nodes:
            raise crowded[0]
        if check.reach is not CheckScope.ONE_NODE:
            self._own_up_to_gaps(check, result)
        result.adopt_worst()

    def _visit(
        self, check: Check, body: Body, result: CheckResult, keepers: set[str], nodes: list[str]
    ) -> CheckEnded | None:
        """Run the check on one of these nodes. Only the `keepers` hold on to a card for the next check."""
        for attempt in range(_TRIES):
            name, found = nodes[attempt % len(nodes)], CheckResult()
            node = self._nodes.setdefault(name, NodeUnderTest(self._cluster, name))
            stop = conclude(found, partial(body, node, found))
            try:
                node.clean_up(keep_card=name in keepers and found.outcome is not Outcome.UNTESTED)
            except (CheckEnded, AliquotError) as error:
                message = f"could not clean up after {check.id} on {name}: {error}"
                self._problems.append(Finding(message, f"Look in the namespace {NAMESPACE}."))
            if not isinstance(stop, NoFreeGpu):
                result.nodes[name] = found
                return None
            self.passed_over[name] = "too few of its GPUs stayed free"
        return stop

    def _eligible(self, check: Check, occupancies: dict[str, NodeOccupancy]) -> list[list[str]]:
        """The nodes with a free GPU, sorted by pool and model, the best of each sort first."""
        cluster = self._cluster
        if not any(pool.kind in check.pool_kinds for pool in cluster.spec.pools):
            raise NotApplicable(
                f"the inventory declares no pool of {'whole GPUs' if check.whole_gpus else 'fractions'}"
            )
        served = [pool for pool in cluster.spec.pools if pool.kind in check.pool_kinds]
        if check.pool_kind and (absence := cluster.why_none_in(served)):
            raise NotApplicable(absence)
        sorts, reasons = defaultdict(list), {}
        for name in sorted(occupancies, key=lambda name: self._preference(name, occupancies[name])):
            if reason := node_eligibility.unfit(cluster.nodes[name], cluster.spec, check.pool_kinds):
                reasons[name] = reason
            elif not occupancies[name].free_gpus and not self._has_card(name):
                reasons[name] = "every GPU is in use"
            else:
                sorts[self._sort_of(name)].append(name)
        # That a node is of another kind of pool is no news to a check for one kind, and would hide a better reason.
        of_its_kind = cluster.members_of(check.pool_kind) if check.pool_kind else occupancies.keys()
        self.passed_over |= {name: reason for name, reason in reasons.items() if name in of_its_kind}
        if not sorts:
            detail = some((f"{name}: {why}" for name, why in reasons.items()), 5) or "there is no GPU node"
            raise NoFreeGpu(f"no free GPU ({detail}). The suite needs one that no pod uses.")
        return list(sorts.values())

    def _own_up_to_gaps(self, check: Check, result: CheckResult) -> None:
        """A node that the user named, or a model that the report will list as tested, is not passed over in silence."""
        cluster, covered = self._cluster, set(map(self._sort_of, result.nodes))
        for name in dict.fromkeys([*cluster.options.nodes, *cluster.tested]):
            pool = pool_of(cluster.nodes[name], cluster.spec.pools)
            if name in result.nodes or (pool and pool.kind not in check.pool_kinds):
                continue
            is_owed = name in cluster.options.nodes and check.reach is CheckScope.EVERY_NODE
            if is_owed or self._sort_of(name) not in covered:
                result.nodes[name] = CheckResult(
                    message=f"{name}: {self.passed_over.get(name, 'it has left the cluster')}."
                )

    def _sort_of(self, name: str) -> str:
        return node_eligibility.sort_of(self._cluster.nodes[name], self._cluster.spec)

    def _preference(self, name: str, occupancy: NodeOccupancy) -> tuple[bool, int, int, str]:
        """Stay where a card is booked. Else the most room, and the fewest tenants to land beside."""
        return not self._has_card(name), -occupancy.free_gpus, len(occupancy.groups), name

    def _has_card(self, name: str) -> bool:
        return name in self._nodes and self._nodes[name].has_card
