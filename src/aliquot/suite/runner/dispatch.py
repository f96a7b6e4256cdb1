"""Runs a check on the nodes that it applies to, several at a time, and gathers their results."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aliquot.cluster.nodes import pool_of
from aliquot.errors import AliquotError
from aliquot.model.finding import Finding
from aliquot.suite import node_eligibility, outcomes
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
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.util.wording import some

Body = Callable[[NodeUnderTest, CheckResult], object]

_TRIES = 3
"""How often a check starts over, on another node if there is one, after a tenant took its GPU."""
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
                raise Untested.because("the API server keeps going away, which may be why", failure) from None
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
        """Why each node could not take a probe, when it was last considered."""

    def run(self, check: Check, body: Body, result: CheckResult) -> None:
        """Run the body on one node of each group of alike nodes, and give `result` the worst outcome."""
        self._cluster.workspace.sweep()
        occupancy = self._cluster.occupancy_by_node()
        groups = self._eligible(check, occupancy)
        keep_card_on = {names[0] for names in groups}
        eligible = [name for names in groups for name in names]
        if check.scope is CheckScope.ONE_NODE:
            groups = [sorted(eligible, key=lambda name: -occupancy[name].free_gpus - self._has_card(name))]
        elif check.scope is CheckScope.EVERY_NODE:
            groups = [[name] for name in eligible]

        workers = ThreadPoolExecutor(self._cluster.options.parallel)
        try:
            busy = list(workers.map(partial(self._run_on_one, check, body, result, keep_card_on), groups))
        finally:
            workers.shutdown(wait=False, cancel_futures=True)
        if not result.nodes:
            raise next(filter(None, busy))
        if check.scope is not CheckScope.ONE_NODE:
            self._mark_missed_nodes(check, result)
        result.adopt_worst()

    def _run_on_one(
        self, check: Check, body: Body, result: CheckResult, keep_card_on: set[str], names: list[str]
    ) -> CheckEnded | None:
        """Run the check on one of these nodes. Return the last NoFreeGpu if none had a GPU for it."""
        for attempt in range(_TRIES):
            name, node_result = names[attempt % len(names)], CheckResult()
            node = self._nodes.setdefault(name, NodeUnderTest(self._cluster, name))
            ended = outcomes.conclude(node_result, partial(body, node, node_result))
            try:
                node.clean_up(keep_card=name in keep_card_on and node_result.outcome is not Outcome.UNTESTED)
            except (CheckEnded, AliquotError) as error:
                message = f"could not clean up after {check.id} on {name}: {error}"
                cause = outcomes.finding_of(error).next_step if isinstance(error, AliquotError) else ""
                self._problems.append(Finding(message, f"{cause} Look in the namespace {NAMESPACE}.".strip()))
            if not isinstance(ended, NoFreeGpu):
                result.nodes[name] = node_result
                return None
            self.passed_over[name] = "too few of its GPUs stayed free"
        return ended

    def _eligible(self, check: Check, occupancy: dict[str, NodeOccupancy]) -> list[list[str]]:
        """Return the nodes that have a free GPU, grouped by pool and model, with the best of each group first."""
        cluster = self._cluster
        if not (pools := [pool for pool in cluster.spec.pools if pool.kind in check.pool_kinds]):
            wanted = "whole GPUs" if check.whole_gpus else "fractions"
            raise NotApplicable(f"the inventory declares no pool of {wanted}")
        if check.pool_kind and (absence := cluster.why_none_in(pools)):
            raise NotApplicable(absence)
        groups, reasons = defaultdict(list), {}
        for name in sorted(occupancy, key=lambda name: self._preference(name, occupancy[name])):
            if reason := node_eligibility.why_unfit(cluster.nodes[name], cluster.spec, check.pool_kinds):
                reasons[name] = reason
            elif not occupancy[name].free_gpus and not self._has_card(name):
                reasons[name] = "every GPU is in use"
            else:
                groups[self._group_of(name)].append(name)
        # A check for one kind of pool gives no reason for the other nodes, as that would hide a better one.
        of_its_kind = cluster.members_of(check.pool_kind) if check.pool_kind else occupancy.keys()
        self.passed_over |= {name: reason for name, reason in reasons.items() if name in of_its_kind}
        if not groups:
            detail = some((f"{name}: {why}" for name, why in reasons.items()), 5) or "there is no GPU node"
            raise NoFreeGpu(f"no free GPU ({detail}). The suite needs one that no pod uses.")
        return list(groups.values())

    def _mark_missed_nodes(self, check: Check, result: CheckResult) -> None:
        """Add an untested result for a missed node that the user named, or whose model the report calls tested."""
        cluster, covered = self._cluster, set(map(self._group_of, result.nodes))
        for name in dict.fromkeys([*cluster.options.nodes, *cluster.tested]):
            pool = pool_of(cluster.nodes[name], cluster.spec.pools)
            if name in result.nodes or (pool and pool.kind not in check.pool_kinds):
                continue
            is_required = name in cluster.options.nodes and check.scope is CheckScope.EVERY_NODE
            if is_required or self._group_of(name) not in covered:
                reason = self.passed_over.get(name, "it has left the cluster")
                result.nodes.setdefault(name, CheckResult()).not_tested(Finding(f"{name}: {reason}."))

    def _group_of(self, name: str) -> str:
        return node_eligibility.pool_and_model(self._cluster.nodes[name], self._cluster.spec)

    def _preference(self, name: str, occupancy: NodeOccupancy) -> tuple[bool, int, int, str]:
        """Return a sort key: a node with a booked card first, then the most free and the fewest shared GPUs."""
        return not self._has_card(name), -occupancy.free_gpus, len(occupancy.groups), name

    def _has_card(self, name: str) -> bool:
        return name in self._nodes and self._nodes[name].has_card
