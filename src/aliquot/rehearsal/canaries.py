"""Canaries are pods that start before a change, are watched during it, and are examined after it.

They live in the conformance suite's namespace and under its Lease, so its next run removes any that are left.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest

from aliquot.kube import Cluster, kinds
from aliquot.model.spec import Spec
from aliquot.rehearsal.gaps import scheduling_gaps
from aliquot.rehearsal.holders import MemoryHolders
from aliquot.rehearsal.observed import Clock, NewPodResult, Outages, Transition
from aliquot.rehearsal.stream import NewPodStream
from aliquot.rehearsal.watchers import Watchers, follow_driver_restarts, follow_enforcers
from aliquot.suite import node_eligibility
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.guarantees import GUARANTEES
from aliquot.suite.options import Options
from aliquot.suite.outcomes import Untested
from aliquot.suite.pods import manifests
from aliquot.suite.runner import report
from aliquot.suite.timeouts import Timeouts
from aliquot.util.trees import Tree
from aliquot.util.wording import some

MOST_NODES = 4
PODS_THAT_MUST_RUN = 3
"""This many new pods show that the cluster works, before the change and after it."""
TICK_SECONDS = 0.1
ADMISSION_SECONDS = 0.25
DRAIN_SECONDS = 10
"""The last new pods have this long to end, or to show after a failed change that any pod still runs."""
_TIMEOUTS = Timeouts(pod_life=24 * 3600)


class Canaries:
    """The memory holders and the stream of new pods of one change. What they show goes into `leg`."""

    def __init__(self, cluster: Cluster, before: Spec, after: Spec, leg: Transition, clock: Clock) -> None:
        # Canaries stand for tenants, who do not tolerate the admission taint.
        before, after = (replace(spec, node_admission=False) for spec in (before, after))
        self._specs, self._leg, self._clock = [before, after], leg, clock
        self._before, self._after = GUARANTEES[before.mode], GUARANTEES[after.mode]
        # The namespace must admit the pods of both modes.
        most_permissive = after if self._after.pod_security == "privileged" else before
        self._cluster = ClusterUnderTest(cluster, most_permissive, Options(timeouts=_TIMEOUTS))
        self._watchers = Watchers(cluster)
        self._holders: list[MemoryHolders] = []
        self._stream: NewPodStream | None = None

    @property
    def hardware(self) -> str:
        return report.hardware(self._cluster.nodes, self._cluster.tested)

    def start(self) -> None:
        """Start the canaries and wait until they all work. Raise CheckEnded if they do not."""
        self._cluster.workspace.sweep()
        leg, nodes = self._leg, self._choose_nodes()
        for node in nodes if self._before.admits_fractions else ():
            self._holders.append(MemoryHolders(NodeUnderTest(self._cluster, node), leg, self._clock))
            self._holders[-1].start()
        stream = self._stream = NewPodStream(self._cluster, nodes, leg, self._clock)

        def on_change(found: dict[str, Tree]) -> None:
            stream.on_change(found)
            for holders in self._holders:
                holders.on_change(found)

        self._watchers.follow(kinds.POD, manifests.NAMESPACE, on_change)
        follow_driver_restarts(self._watchers, nodes, Outages(leg.driver_restarts, self._clock))
        if self._before.caps_memory and self._after.caps_memory:
            outages = Outages(leg.gaps["enforcement"], self._clock)
            follow_enforcers(self._watchers, self._specs, nodes, outages)
        self._watchers.repeat(stream.try_admission, ADMISSION_SECONDS)
        for advance in (stream.advance, *(holders.advance for holders in self._holders)):
            self._watchers.repeat(advance, TICK_SECONDS)
        if self._before.admits_fractions:
            self._await_first_pods()
        leg.has_canaries = True

    def conclude(self, *, has_converged: bool) -> None:
        """See whether new pods run again after site.yml, stop watching, and examine the holders."""
        leg, stream, ended = self._leg, self._stream, self._clock()
        assert stream is not None
        assert leg.site is not None
        for holders in self._holders:
            holders.replaces_lost = False
        if leg.lost_queues:  # that is on record, and would only hide whether all else works
            self._cluster.workspace.provide_queue(manifests.queue())

        def works() -> bool:
            if not self._after.admits_fractions:
                return stream.is_refused_by_kai
            wanted = PODS_THAT_MUST_RUN if has_converged else 1
            fresh = max(ended, self._clock() - DRAIN_SECONDS)
            coming = sum(each.created >= fresh and each.bound is not None for each in stream.unfinished)
            stream.is_open = self._ran_since(ended) + coming < wanted
            return self._ran_since(ended) >= wanted

        timeout = (self._specs[1].timeout or _TIMEOUTS.start) if has_converged else 2 * DRAIN_SECONDS
        leg.has_recovered = _wait(works, timeout)
        stream.is_open = False
        if leg.has_recovered and self._after.admits_fractions:
            _wait(lambda: not stream.unfinished, DRAIN_SECONDS)
        self._watchers.stop()
        stream.finish()
        leg.end = self._clock()
        if self._after.admits_fractions:
            found = scheduling_gaps(leg.newcomers, leg.site.start, leg.end)
            # Once pods run again, one that is left over says nothing about the scheduler.
            leg.gaps["scheduling"] += [gap for gap in found if gap.end is not None or not leg.has_recovered]
        self._cluster.workspace.cleaner.remove_pods([each.name for each in leg.newcomers[-20:]])
        if self._holders:
            changed = ClusterUnderTest(self._cluster.api, self._specs[1], Options(timeouts=_TIMEOUTS))
            changed.workspace = self._cluster.workspace
            changed.nodes.update(self._cluster.nodes)  # A holder's node may have left since.
            changed.read_nodes()
            for holders in self._holders:
                holders.examine(NodeUnderTest(changed, holders.node_name))

    def remove(self) -> None:
        """Stop watching, and delete the canaries and their namespace."""
        try:
            self._watchers.stop()
        finally:
            self._cluster.workspace.close()

    def _choose_nodes(self) -> list[str]:
        """Return nodes with a free GPU, taken from each pool and model in turn."""
        cluster, by_type, reasons = self._cluster, dict[str, list[str]](), []
        needs_fractions = self._before.admits_fractions or self._after.admits_fractions
        pool_kinds = node_eligibility.FOR_FRACTIONS if needs_fractions else node_eligibility.FOR_WHOLE_GPUS
        emptiest_first = sorted(cluster.occupancy_by_node().items(), key=lambda each: -each[1].free_gpus)
        for name, occupancy in emptiest_first:
            node = cluster.nodes[name]
            unfit = [node_eligibility.why_unfit(node, spec, pool_kinds) for spec in self._specs]
            if reason := (all(unfit) and unfit[0]) or (not occupancy.free_gpus and "every GPU is in use"):
                reasons.append(f"{name}: {reason}")
            else:
                by_type.setdefault(node_eligibility.pool_and_model(node, cluster.spec), []).append(name)
        if not by_type:
            raise Untested(f"no node has a free GPU for them ({some(reasons, 5) or 'there is no GPU node'}).")
        return [name for row in zip_longest(*by_type.values()) for name in row if name][:MOST_NODES]

    def _await_first_pods(self) -> None:
        new_pods = self._leg.newcomers
        if not _wait(lambda: self._ran_since(0) >= PODS_THAT_MUST_RUN, _TIMEOUTS.start):
            refusals = [gap.detail for gap in self._leg.gaps["admission"]]
            seen = (refusals or [each.detail for each in new_pods if each.detail] or ["Pending"])[-1]
            raise Untested(f"waited {_TIMEOUTS.start:g} s for new fraction pods to run; last seen: {seen}")
        expected = [NewPodResult.CAPPED] + ([] if self._before.caps_memory else [NewPodResult.UNCAPPED])
        if odd := next((each for each in new_pods if each.has_run and each.result not in expected), None):
            raise Untested(f"{odd.node}: pod {odd.name} was {odd.result} before any change. {odd.detail}")

    def _ran_since(self, moment: float) -> int:
        return sum(each.has_run and each.created >= moment for each in self._leg.newcomers)


def _wait(is_done: Callable[[], bool], seconds: float) -> bool:
    """Wait until the condition holds or the time is up, and return whether it holds."""
    deadline = time.monotonic() + seconds
    while not is_done() and time.monotonic() < deadline:
        time.sleep(TICK_SECONDS)
    return is_done()
