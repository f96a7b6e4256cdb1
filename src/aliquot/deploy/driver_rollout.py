"""Restarting the driver one node at a time. At every moment all nodes but one are held.

All nodes are read a few times in all. One node's turn reads that node, and what label selectors pick out.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from aliquot import nodes, objects, versions
from aliquot.deploy import clearing, holds
from aliquot.deploy.driver_pods import DriverPods
from aliquot.errors import ClusterError
from aliquot.facts import oldest_cluster_policy
from aliquot.gates.diagnosis import await_or_explain
from aliquot.gates.waiting import Look, StuckError, Unmet, wait_until_met
from aliquot.gates.workloads import Workloads
from aliquot.kube import Cluster, kinds
from aliquot.object_names import GPU_OPERATOR_DEPLOYMENT
from aliquot.spec import GPU_OPERATOR
from aliquot.trees import Tree, dig

REACTION_SECONDS = 30
"""How long an operator that is up may take to win its lease and notice an outdated driver."""
EVICTION_SECONDS = 600
MOST_TRIES = 3

_RESTARTS_IN_PLACE = "v26.7.0"
"""From here the operator evicts nothing for a change that leaves the driver's own settings alone."""
_STATE = nodes.UPGRADE_STATE_LABEL
_NOT_DONE = f"{_STATE},{_STATE}!={holds.DONE}"
_HALF_WAY = f"{_STATE},{_STATE} notin ({holds.DONE},{holds.REQUIRED})"
_NOT_SKIPPED = f"{holds.SKIP_LABEL}!=true"
_RESUME = (
    "The other nodes keep their driver and their pods. Fix the cause, or pin the old versions, and run again."
)


@dataclass(frozen=True)
class DriverRollout:
    look: Look
    patience: int
    tell: Callable[[str], None]
    confirm_lock: Callable[[], None]
    """After an outage another run may have it, and two must not each take a node out of service."""

    @property
    def cluster(self) -> Cluster:
        return self.look.cluster

    def hold_all(self) -> None:
        self._hold(_NOT_SKIPPED)

    def finish(self) -> None:
        """After the release has changed: take each outdated node through its restart, then drop the holds."""
        self._await_operator()
        tries: Counter[str] = Counter()
        while waiting := [objects.name(node) for node in self._await_verdicts()]:
            for place, name in enumerate(waiting, start=1):
                while node := self._next_up_to(name):
                    self.confirm_lock()
                    tries[objects.name(node)] += 1
                    if tries[objects.name(node)] > MOST_TRIES:
                        self._give_up(node)
                    self.tell(
                        f"restarting the driver on {objects.name(node)} ({len(waiting) - place} to follow)"
                    )
                    self._restart(node)
        self._drop_holds()

    def _next_up_to(self, name: str) -> Tree | None:
        """A node that is half-way, for it is out of service; else this one, while it is outdated."""
        self._hold(f"{_STATE},{_NOT_SKIPPED}")  # a node may have joined
        if half_way := self._outdated(_HALF_WAY):
            return half_way[0]
        node = self.cluster.get(kinds.NODE, name)
        return node if node and _is_outdated(node) else None

    def _hold(self, labels: str) -> None:
        for node in filter(nodes.has_operator_driver, self.cluster.list(kinds.NODE, labels=labels)):
            holds.hold(self.cluster, node)

    def _drop_holds(self) -> None:
        outdated = self._drivers().outdated_nodes()
        for node in self._held():
            is_old = not objects.holds(node, "Ready") and objects.name(node) in outdated
            if holds.state_of(node) == holds.DONE and not is_old:
                holds.uncordon(self.cluster, node)
                holds.release(self.cluster, node)
            else:
                self.look.remarks.append(
                    f"node {objects.name(node)} is NotReady and stays held; run again when it is back"
                )

    def _await_operator(self) -> None:
        operator = self.look.spec.components[GPU_OPERATOR]
        self._await(
            lambda: Workloads(self.look, operator).rolled_out(GPU_OPERATOR_DEPLOYMENT),
            "the GPU Operator is not ready",
        )
        nothing_yet = [Unmet("the nodes", "one to need its driver restarted", "none")]
        with suppress(StuckError):  # the plan errs towards naming a restart, so there may be none
            wait_until_met(
                lambda: [] if self._outdated() or any(self._unnoticed()) else nothing_yet,
                REACTION_SECONDS,
                self.cluster.patience,
            )

    def _await_verdicts(self) -> list[Tree]:
        """The nodes that the operator wants to restart. None only when no held node has an old driver pod."""
        self.hold_all()
        self._await(
            lambda: [] if self._outdated() else self._unnoticed(),
            "the GPU Operator does not begin the driver's restart",
            "It waits while any GPU node lacks its driver pod or has a taint that the pod does not tolerate. "
            "The nodes stay held; run again.",
        )
        return self._outdated()

    def _unnoticed(self) -> Iterator[Unmet]:
        policy = oldest_cluster_policy(self.cluster)
        if dig(policy, "spec.driver.upgradePolicy.autoUpgrade") is not False:
            outdated = self._drivers().outdated_nodes()
            for node in self._held() if outdated else ():
                if objects.holds(node, "Ready") and objects.name(node) in outdated:
                    yield Unmet(
                        f"node {objects.name(node)}", holds.REQUIRED, f"{holds.DONE} with an old driver pod"
                    )

    def _restart(self, node: Tree) -> None:
        name, state, drivers = objects.name(node), holds.state_of(node), self._drivers()
        if state == holds.REQUIRED and drivers.is_current(name):
            holds.declare_done(self.cluster, node)  # the change was taken back before this node's turn
            return
        if state in (holds.REQUIRED, holds.FAILED):
            holds.cordon(self.cluster, node)
            is_able = not versions.below(self.look.spec.components[GPU_OPERATOR].version, _RESTARTS_IN_PLACE)
            if state == holds.FAILED or not (is_able and drivers.keeps_settings(name)):
                self._clear(name, is_intact=state == holds.REQUIRED)
        holds.let_through(self.cluster, node)
        self._await(lambda: self._under_way(name), f"the driver does not come back on {name}", _RESUME)
        if after := self.cluster.get(kinds.NODE, name):
            holds.hold(self.cluster, after)  # a new operator may change the driver's pod once more
            if holds.state_of(after) == holds.DONE:
                holds.uncordon(self.cluster, after)

    def _clear(self, name: str, *, is_intact: bool) -> None:
        seconds = self.look.spec.timeout or EVICTION_SECONDS
        try:
            self._await(
                lambda: clearing.clear(self.cluster, name), f"{name} cannot be cleared", _RESUME, seconds
            )
        except ClusterError:
            if is_intact and (node := self.cluster.get(kinds.NODE, name)):
                holds.uncordon(self.cluster, node)
            raise

    def _under_way(self, name: str) -> Iterator[Unmet]:
        node = self.cluster.get(kinds.NODE, name)
        if node and (state := holds.state_of(node)) not in (holds.DONE, holds.FAILED):
            yield Unmet(f"node {name}", holds.DONE, state)
            yield from self._drivers().trouble_on(objects.name(node))

    def _give_up(self, node: Tree) -> None:
        def failed() -> Iterator[Unmet]:
            yield Unmet(
                f"node {objects.name(node)}", holds.DONE, f"{holds.state_of(node)} after {MOST_TRIES} tries"
            )
            yield from self._drivers().trouble_on(objects.name(node))

        self._await(failed, f"the driver's restart fails on {objects.name(node)}", _RESUME, seconds=1)

    def _held(self) -> list[Tree]:
        return self.cluster.list(kinds.NODE, keep=lambda node: node if holds.is_held(node) else None)

    def _outdated(self, labels: str = _NOT_DONE) -> list[Tree]:
        """A node that an earlier run left half-way comes first."""
        return sorted(
            filter(_is_outdated, self.cluster.list(kinds.NODE, labels=labels)),
            key=lambda node: (
                holds.state_of(node) == holds.REQUIRED,
                not holds.is_cordoned_by_us(node),
                objects.name(node),
            ),
        )

    def _drivers(self) -> DriverPods:
        return DriverPods(self.cluster, self.look.spec.components[GPU_OPERATOR].namespace)

    def _await(
        self, look: Callable[[], Iterable[Unmet]], failure: str, advice: str = "", seconds: int | None = None
    ) -> None:
        await_or_explain(
            self.cluster, look, seconds or self.patience, failure, remarks=filter(None, [advice])
        )


def _is_outdated(node: Tree) -> bool:
    return holds.is_held(node) and holds.state_of(node) != holds.DONE and objects.holds(node, "Ready")
