"""Restarts the driver one node at a time. At every moment all nodes but one are held.

The whole list of nodes is read only a few times. A node's turn reads that node, and what label selectors pick out.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from aliquot.cluster import nodes
from aliquot.cluster.stack import InstalledStack
from aliquot.deploy.apply import eviction, node_holds
from aliquot.deploy.apply.driver_pods import DriverPods
from aliquot.deploy.apply.restart_admission import RestartAdmission
from aliquot.deploy.gates.diagnosis import await_or_explain
from aliquot.deploy.gates.waiting import GateContext, GateTimeoutError, UnmetCondition, wait_until_met
from aliquot.deploy.gates.workloads import Workloads
from aliquot.deploy.plan import driver_holds
from aliquot.errors import ClusterError
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import GPU_OPERATOR
from aliquot.upstream.node_labels import UPGRADE_STATE_LABEL
from aliquot.upstream.object_names import GPU_OPERATOR_DEPLOYMENT
from aliquot.upstream.thresholds import OPERATOR_RESTARTS_DRIVER_IN_PLACE
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig

REACTION_SECONDS = 30
"""The seconds that an operator that is up may take to win its lease and notice an outdated driver."""
EVICTION_SECONDS = 600
MOST_TRIES = 3

_STATE = UPGRADE_STATE_LABEL
_NOT_DONE = f"{_STATE},{_STATE}!={driver_holds.DONE}"
_HALF_WAY = f"{_STATE},{_STATE} notin ({driver_holds.DONE},{driver_holds.REQUIRED})"
_NOT_SKIPPED = f"{driver_holds.SKIP_LABEL}!=true"
_RESUME = (
    "The other nodes keep their driver and their pods. Fix the cause, or pin the old versions, and run again."
)


@dataclass(frozen=True)
class DriverRollout:
    """One restart of the driver on all the nodes that need it."""

    context: GateContext
    seconds: int
    """How long each wait may go without progress."""
    show_progress: Callable[[str], None]
    confirm_lock: Callable[[], None]
    """Raises if another run has taken the lock, because two runs must not each take a node out of service."""
    admission: RestartAdmission | None = None
    """With this, each node is closed for its restart, and must pass a proof before the next one's turn."""

    @property
    def cluster(self) -> Cluster:
        return self.context.cluster

    def hold_all(self) -> None:
        self._hold(_NOT_SKIPPED)

    def finish(self) -> None:
        """Take each outdated node through its restart once the release has changed, and then drop the holds."""
        self._await_operator()
        tries: Counter[str] = Counter()
        while waiting := [objects.name(node) for node in self._await_outdated_nodes()]:
            for place, name in enumerate(waiting, start=1):
                while node := self._next_up_to(name):
                    self.confirm_lock()
                    tries[objects.name(node)] += 1
                    if tries[objects.name(node)] > MOST_TRIES:
                        self._give_up(node)
                    self.show_progress(
                        f"restarting the driver on {objects.name(node)} ({len(waiting) - place} to follow)"
                    )
                    self._restart(node)
        self._drop_holds()

    def _prove_restarted(self) -> None:
        if self.admission:
            self.admission.prove_restarted()

    def _next_up_to(self, name: str) -> Tree | None:
        """Return a node that is out of service, half-way or unproved, or else the named one while it is outdated."""
        self._hold(f"{_STATE},{_NOT_SKIPPED}")  # A node may have joined.
        if half_way := self._outdated(_HALF_WAY):
            return half_way[0]
        self._prove_restarted()
        if self.admission and (unproved := self._outdated(driver_holds.UNPROVED)):
            return unproved[0]
        node = self.cluster.get(kinds.NODE, name)
        return node if node and _is_outdated(node) else None

    def _hold(self, labels: str) -> None:
        for node in filter(nodes.has_operator_driver, self.cluster.list(kinds.NODE, labels=labels)):
            node_holds.hold(self.cluster, node)

    def _drop_holds(self) -> None:
        outdated = self._drivers().outdated_nodes()
        for node in self._held():
            is_old = not objects.holds(node, "Ready") and objects.name(node) in outdated
            if driver_holds.state_of(node) == driver_holds.DONE and not is_old:
                node_holds.uncordon(self.cluster, node)
                node_holds.release(self.cluster, node)
            else:
                self.context.remarks.append(
                    f"node {objects.name(node)} is NotReady, so its driver was not restarted; run again when it is back"
                )

    def _await_operator(self) -> None:
        operator = self.context.spec.components[GPU_OPERATOR]
        self._await(
            lambda: Workloads(self.context, operator).rolled_out(GPU_OPERATOR_DEPLOYMENT),
            "the GPU Operator is not ready",
        )
        nothing_yet = [UnmetCondition("the nodes", "one to need its driver restarted", "none")]
        with suppress(GateTimeoutError):  # The plan errs towards naming a restart, so there may be none.
            wait_until_met(
                lambda: [] if self._outdated() or any(self._unnoticed()) else nothing_yet,
                REACTION_SECONDS,
                self.cluster.retry_policy,
            )

    def _await_outdated_nodes(self) -> list[Tree]:
        """Return the nodes that the operator wants to restart, once it has noticed every old driver pod."""
        self.hold_all()
        self._prove_restarted()
        self._await(
            lambda: [] if self._outdated() else self._unnoticed(),
            "the GPU Operator does not begin the driver's restart",
            "It waits while any GPU node lacks its driver pod or has a taint that the pod does not tolerate. "
            "The nodes keep their driver until you run again.",
        )
        return self._outdated()

    def _unnoticed(self) -> Iterator[UnmetCondition]:
        policy = InstalledStack(self.cluster).cluster_policy
        if dig(policy, "spec.driver.upgradePolicy.autoUpgrade") is not False:
            outdated = self._drivers().outdated_nodes()
            for node in self._held() if outdated else ():
                if objects.holds(node, "Ready") and objects.name(node) in outdated:
                    yield UnmetCondition(
                        f"node {objects.name(node)}",
                        driver_holds.REQUIRED,
                        f"{driver_holds.DONE} with an old driver pod",
                    )

    def _restart(self, node: Tree) -> None:
        name, state, drivers = objects.name(node), driver_holds.state_of(node), self._drivers()
        if state == driver_holds.REQUIRED and drivers.is_current(name):
            node_holds.declare_done(self.cluster, node)  # The change was undone before this node's turn.
            return
        if state in (driver_holds.REQUIRED, driver_holds.FAILED):
            node_holds.cordon(self.cluster, node)
            is_able = not versions.below(
                self.context.spec.components[GPU_OPERATOR].version, OPERATOR_RESTARTS_DRIVER_IN_PLACE
            )
            if state == driver_holds.FAILED or not (is_able and drivers.keeps_settings(name)):
                self._clear(name, is_intact=state == driver_holds.REQUIRED)
        if self.admission:  # The node is cordoned by now, so no admitter opens it before the restart.
            self.admission.close(node)
        node_holds.let_through(self.cluster, node)
        self._await(lambda: self._under_way(name), f"the driver does not come back on {name}", _RESUME)
        if after := self.cluster.get(kinds.NODE, name):
            node_holds.hold(self.cluster, after)  # A new operator may change the driver's pod once more.
            if driver_holds.state_of(after) == driver_holds.DONE:
                node_holds.uncordon(self.cluster, after)

    def _clear(self, name: str, *, is_intact: bool) -> None:
        seconds = self.context.spec.timeout or EVICTION_SECONDS
        try:
            self._await(
                lambda: eviction.clear(self.cluster, name),
                f"the GPU pods cannot be evicted from {name}",
                _RESUME,
                seconds,
            )
        except ClusterError:
            if is_intact and (node := self.cluster.get(kinds.NODE, name)):
                node_holds.uncordon(self.cluster, node)
            raise

    def _under_way(self, name: str) -> Iterator[UnmetCondition]:
        node = self.cluster.get(kinds.NODE, name)
        if node and (state := driver_holds.state_of(node)) not in (driver_holds.DONE, driver_holds.FAILED):
            yield UnmetCondition(f"node {name}", driver_holds.DONE, state)
            yield from self._drivers().trouble_on(objects.name(node))

    def _give_up(self, node: Tree) -> None:
        def failed() -> Iterator[UnmetCondition]:
            yield UnmetCondition(
                f"node {objects.name(node)}",
                driver_holds.DONE,
                f"{driver_holds.state_of(node)} after {MOST_TRIES} tries",
            )
            yield from self._drivers().trouble_on(objects.name(node))

        self._await(failed, f"the driver's restart fails on {objects.name(node)}", _RESUME, seconds=1)

    def _held(self) -> list[Tree]:
        return self.cluster.list(kinds.NODE, keep=lambda node: node if driver_holds.is_held(node) else None)

    def _outdated(self, labels: str = _NOT_DONE) -> list[Tree]:
        """Return the held nodes that need a restart, those that an earlier run left half-way first."""
        return sorted(
            filter(_is_outdated, self.cluster.list(kinds.NODE, labels=labels)),
            key=lambda node: (
                driver_holds.state_of(node) == driver_holds.REQUIRED,
                not driver_holds.is_cordoned_by_us(node),
                objects.name(node),
            ),
        )

    def _drivers(self) -> DriverPods:
        return DriverPods(self.cluster, self.context.spec.components[GPU_OPERATOR].namespace)

    def _await(
        self,
        poll: Callable[[], Iterable[UnmetCondition]],
        failure: str,
        advice: str = "",
        seconds: int | None = None,
    ) -> None:
        await_or_explain(self.cluster, poll, seconds or self.seconds, failure, remarks=filter(None, [advice]))


def _is_outdated(node: Tree) -> bool:
    return (
        driver_holds.is_held(node)
        and driver_holds.state_of(node) != driver_holds.DONE
        and objects.holds(node, "Ready")
    )
