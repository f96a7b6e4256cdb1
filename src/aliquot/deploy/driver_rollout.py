"""Restarting the driver one node at a time. At every moment all nodes but one are held."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from aliquot import nodes, objects, versions
from aliquot.deploy import clearing, holds
from aliquot.errors import ClusterError
from aliquot.gates.diagnosis import await_or_explain
from aliquot.gates.waiting import Look, StuckError, Unmet, wait_until_met
from aliquot.gates.workloads import Workloads
from aliquot.kube import Cluster, kinds
from aliquot.spec import GPU_OPERATOR
from aliquot.trees import Tree, dig

REACTION_SECONDS = 30
"""How long an operator that is up may take to win its lease and notice an outdated driver."""
EVICTION_SECONDS = 600
MOST_TRIES = 3

_DRIVER = "nvidia-driver-daemonset"
_RESTARTS_IN_PLACE = "v26.7.0"
_RESUME = (
    "The other nodes keep their driver and their pods. Fix the cause, or pin the old versions, and run again."
)


@dataclass(frozen=True)
class DriverRollout:
    look: Look
    patience: int
    tell: Callable[[str], None]

    @property
    def cluster(self) -> Cluster:
        return self.look.cluster

    def hold_all(self) -> None:
        for node in filter(nodes.has_operator_driver, self.cluster.list(kinds.NODE)):
            if objects.labels(node).get(holds.SKIP_LABEL) != "true":
                holds.hold(self.cluster, node)

    def finish(self) -> None:
        """After the release has changed: take each outdated node through its restart, then drop the holds."""
        self._await_verdicts()
        tries: Counter[str] = Counter()
        while waiting := self._outdated():
            name = objects.name(waiting[0])
            tries[name] += 1
            if tries[name] > MOST_TRIES:
                self._give_up(waiting[0])
            self.tell(f"restarting the driver on {name} ({len(waiting) - 1} to follow)")
            self._restart(waiting[0])
        for node in self._held():
            if holds.state_of(node) == holds.DONE:
                holds.uncordon(self.cluster, node)
                holds.release(self.cluster, node)
            else:
                self.look.remarks.append(
                    f"node {objects.name(node)} is NotReady and stays held; run again when it is back"
                )

    def _await_verdicts(self) -> None:
        self._await(lambda: self._workloads().rolled_out("gpu-operator"), "the GPU Operator is not ready")
        nothing_yet = [Unmet("the nodes", "one to need its driver restarted", "none")]
        with suppress(StuckError):  # the plan errs towards naming a restart, so there may be none
            wait_until_met(lambda: [] if self._outdated() else nothing_yet, REACTION_SECONDS)

    def _restart(self, node: Tree) -> None:
        name, state = objects.name(node), holds.state_of(node)
        workloads = self._workloads()
        is_untouched = state == holds.REQUIRED and not dig(node, "spec.unschedulable")
        if is_untouched and self._has_current_driver(node, workloads):
            holds.declare_done(self.cluster, node)  # the change was taken back before this node's turn
            return
        if state in (holds.REQUIRED, holds.FAILED):
            holds.cordon(self.cluster, node)
            if state == holds.FAILED or not self._restarts_in_place(name, workloads):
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
            yield from self._workloads().daemons_on(_DRIVER, [node], current=False)

    def _give_up(self, node: Tree) -> None:
        def failed() -> Iterator[Unmet]:
            yield Unmet(
                f"node {objects.name(node)}", holds.DONE, f"{holds.state_of(node)} after {MOST_TRIES} tries"
            )
            yield from self._workloads().daemons_on(_DRIVER, [node], current=False)

        self._await(failed, f"the driver's restart fails on {objects.name(node)}", _RESUME, seconds=1)

    def _held(self) -> list[Tree]:
        return list(filter(holds.is_held, self.cluster.list(kinds.NODE)))

    def _outdated(self) -> list[Tree]:
        """A node that an earlier run left half-way comes first."""
        found = [
            node
            for node in self._held()
            if holds.state_of(node) != holds.DONE and objects.holds(node, "Ready")
        ]
        return sorted(
            found,
            key=lambda node: (
                holds.state_of(node) == holds.REQUIRED,
                not holds.is_cordoned_by_us(node),
                objects.name(node),
            ),
        )

    def _workloads(self) -> Workloads:
        return Workloads(self.look, self.look.spec.components[GPU_OPERATOR])

    def _has_current_driver(self, node: Tree, workloads: Workloads) -> bool:
        daemon_set = workloads.daemon_set(_DRIVER)
        pod = workloads.daemon_pods(daemon_set).get(objects.name(node)) if daemon_set else None
        if not (daemon_set and pod) or dig(daemon_set, "status.observedGeneration") != dig(
            daemon_set, "metadata.generation"
        ):
            return False
        revisions = self.cluster.list(kinds.CONTROLLER_REVISION, objects.namespace(daemon_set))
        own = [each for each in revisions if objects.name(each).startswith(f"{objects.name(daemon_set)}-")]
        newest = max(own, key=lambda each: each["revision"], default=None)
        key = "controller-revision-hash"
        return newest is not None and objects.labels(newest).get(key) == objects.labels(pod).get(key)

    def _restarts_in_place(self, name: str, workloads: Workloads) -> bool:
        """From v26.7 the operator evicts nothing for a change that leaves the driver's own settings alone."""
        daemon_set = workloads.daemon_set(_DRIVER)
        pod = workloads.daemon_pods(daemon_set).get(name) if daemon_set else None
        if not (daemon_set and pod):
            return False
        is_able = not versions.below(self.look.spec.components[GPU_OPERATOR].version, _RESTARTS_IN_PLACE)
        return is_able and _settings(pod["spec"]) == _settings(daemon_set["spec"]["template"]["spec"])

    def _await(
        self, look: Callable[[], Iterable[Unmet]], failure: str, advice: str = "", seconds: int | None = None
    ) -> None:
        await_or_explain(
            self.cluster, look, seconds or self.patience, failure, remarks=filter(None, [advice])
        )


def _settings(pod_spec: Tree) -> list[tuple[str, object]]:
    """The variables include the operator's own digest of the driver's configuration."""
    return [
        (each["image"], each.get("env"))
        for each in [*pod_spec.get("initContainers", []), *pod_spec["containers"]]
    ]
