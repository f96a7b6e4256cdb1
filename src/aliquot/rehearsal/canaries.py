"""The canaries of one change: started before it, watched during it, examined and removed after it.

They live in the conformance suite's namespace and under its Lease, so its next run sweeps up after a killed one.
"""

import time
from collections.abc import Callable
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
from aliquot.suite.guarantees import PROMISES
from aliquot.suite.options import Options
from aliquot.suite.outcomes import Untested
from aliquot.suite.pods import manifests
from aliquot.suite.runner import report
from aliquot.suite.timeouts import Timeouts
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.util.wording import some

MOST_NODES = 4
IN_A_ROW = 3
"""How many newcomers show that the cluster works, before the change and after it."""
TICK_SECONDS = 0.1
ADMISSION_SECONDS = 0.25
DRAIN_SECONDS = 10
"""For the last newcomers to end, or to show after a failed change whether any pod still runs."""
_TIMEOUTS = Timeouts(pod_life=24 * 3600)


class Canaries:
    def __init__(self, cluster: Cluster, before: Spec, after: Spec, leg: Transition, clock: Clock) -> None:
        self._ends, self._leg, self._clock = [before, after], leg, clock
        self._before, self._after = PROMISES[before.mode], PROMISES[after.mode]
        # The namespace must admit the pods of both modes.
        laxest = after if self._after.pod_security == "privileged" else before
        self._subject = ClusterUnderTest(cluster, laxest, Options(timeouts=_TIMEOUTS))
        self._lookouts = Watchers(cluster)
        self._holders: list[MemoryHolders] = []
        self._stream: NewPodStream | None = None

    @property
    def hardware(self) -> str:
        return report.hardware(self._subject.nodes, self._subject.tested)

    def start(self) -> None:
        """Returns once they all work. Raises the suite's Stop if they do not."""
        self._subject.workspace.sweep()
        leg, nodes = self._leg, self._choose_nodes()
        for node in nodes if self._before.admits_fractions else ():
            self._holders.append(MemoryHolders(NodeUnderTest(self._subject, node), leg, self._clock))
            self._holders[-1].start()
        stream = self._stream = NewPodStream(self._subject, nodes, leg, self._clock)

        def see(found: dict[str, Tree]) -> None:
            stream.see(found)
            for holders in self._holders:
                holders.see(found)

        self._lookouts.follow(kinds.POD, manifests.NAMESPACE, see)
        follow_driver_restarts(self._lookouts, nodes, Outages(leg.driver_restarts, self._clock))
        if self._before.caps_memory and self._after.caps_memory:
            follow_enforcers(self._lookouts, self._ends, nodes, Outages(leg.gaps["enforcement"], self._clock))
        self._lookouts.repeat(stream.try_admission, ADMISSION_SECONDS)
        for advance in (stream.advance, *(holders.advance for holders in self._holders)):
            self._lookouts.repeat(advance, TICK_SECONDS)
        if self._before.admits_fractions:
            self._await_first_newcomers()
        leg.has_canaries = True

    def conclude(self, *, has_converged: bool) -> None:
        """After site.yml: see whether new pods run again, end the watch, and examine the holders."""
        leg, stream, ended = self._leg, self._stream, self._clock()
        assert stream is not None
        assert leg.site is not None
        for holders in self._holders:
            holders.replaces = False
        if leg.lost_queues:  # that is on record, and would only hide whether all else works
            self._subject.workspace.provide_queue(manifests.queue())

        def works() -> bool:
            if not self._after.admits_fractions:
                return stream.is_refused_by_kai
            wanted, fresh = IN_A_ROW if has_converged else 1, max(ended, self._clock() - DRAIN_SECONDS)
            coming = sum(each.created >= fresh and each.bound is not None for each in stream.under_way)
            stream.is_open = self._ran_since(ended) + coming < wanted
            return self._ran_since(ended) >= wanted

        patience = (self._ends[1].timeout or _TIMEOUTS.start) if has_converged else 2 * DRAIN_SECONDS
        leg.has_recovered = _wait(works, patience)
        stream.is_open = False
        if leg.has_recovered and self._after.admits_fractions:
            _wait(lambda: not stream.under_way, DRAIN_SECONDS)
        self._lookouts.stop()
        stream.finish()
        leg.end = self._clock()
        if self._after.admits_fractions:
            found = scheduling_gaps(leg.newcomers, leg.site.start, leg.end)
            # Once pods run again, one that is left over says nothing about the scheduler.
            leg.gaps["scheduling"] += [gap for gap in found if gap.end is not None or not leg.has_recovered]
        self._subject.workspace.cleaner.remove_pods([each.name for each in leg.newcomers[-20:]])
        for holders in self._holders:
            holders.examine()

    def remove(self) -> None:
        try:
            self._lookouts.stop()
        finally:
            self._subject.workspace.close()

    def _choose_nodes(self) -> list[str]:
        """Nodes with a free GPU, from each pool and model in turn."""
        subject, sorts, reasons = self._subject, dict[str, list[str]](), []
        for name, room in sorted(subject.survey_all().items(), key=lambda entry: -entry[1].free_gpus):
            node = subject.nodes[name]
            pool_kinds = (
                node_eligibility.FOR_FRACTIONS if self._needs_fractions else node_eligibility.FOR_WHOLE_GPUS
            )
            unfit = [node_eligibility.unfit(node, spec, pool_kinds) for spec in self._ends]
            if reason := (all(unfit) and unfit[0]) or (not room.free_gpus and "every GPU is in use"):
                reasons.append(f"{objects.name(node)}: {reason}")
            else:
                sorts.setdefault(node_eligibility.sort_of(node, subject.spec), []).append(name)
        if not sorts:
            raise Untested(f"no node has a free GPU for them ({some(reasons, 5) or 'there is no GPU node'}).")
        return [name for row in zip_longest(*sorts.values()) for name in row if name][:MOST_NODES]

    @property
    def _needs_fractions(self) -> bool:
        return self._before.admits_fractions or self._after.admits_fractions

    def _await_first_newcomers(self) -> None:
        newcomers = self._leg.newcomers
        if not _wait(lambda: self._ran_since(0) >= IN_A_ROW, _TIMEOUTS.start):
            refusals = [gap.detail for gap in self._leg.gaps["admission"]]
            seen = (refusals or [each.detail for each in newcomers if each.detail] or ["Pending"])[-1]
            raise Untested(f"waited {_TIMEOUTS.start:g} s for new fraction pods to run; last seen: {seen}")
        fine = (
            (NewPodResult.CAPPED,)
            if self._before.caps_memory
            else (NewPodResult.CAPPED, NewPodResult.UNCAPPED)
        )
        if odd := next((each for each in newcomers if each.has_run and each.result not in fine), None):
            raise Untested(f"{odd.node}: pod {odd.name} was {odd.result} before any change. {odd.detail}")

    def _ran_since(self, moment: float) -> int:
        return sum(each.has_run and each.created >= moment for each in self._leg.newcomers)


def _wait(is_done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not is_done() and time.monotonic() < deadline:
        time.sleep(TICK_SECONDS)
    return is_done()
