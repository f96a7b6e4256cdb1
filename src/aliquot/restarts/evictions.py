"""Evicts the listed fractions a few at a time, and goes on only while their replacements come up capped."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from aliquot.cluster import caps, pods
from aliquot.cluster.proofs.coverage import FractionStart
from aliquot.deploy import processes
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan import prerequisites
from aliquot.errors import AliquotError, RefusedError
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import SYSTEM_NAMESPACE, Spec
from aliquot.restarts.exposure import exposure_of
from aliquot.restarts.holds import HoldFinder, refused_by_budget
from aliquot.restarts.model import (
    ExposureKind,
    HoldCode,
    ListedFraction,
    RestartHold,
    RestartResult,
    RestartState,
)
from aliquot.restarts.view import RestartView
from aliquot.restarts.workloads import PodWorkload
from aliquot.suite.waiting import TimedOut, wait_for
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count

LEASE = "aliquot-restart"
BUDGET_SECONDS = 10
"""How long a disruption budget is given to count a replacement that has just become Ready."""
_BUDGET_REFUSALS = (429, 500)
"""The API server answers 500 for a pod that has two budgets."""


@dataclass
class _Eviction:
    """A pod that has been evicted, and how its replacement is recognised."""

    fraction: ListedFraction
    workload: PodWorkload | None
    earlier: set[str]
    """The UIDs of the pods that its namespace had before."""


@dataclass
class Restarter:
    """Restarts the pods of a result that nothing holds back, and notes in it what becomes of each."""

    cluster: Cluster
    spec: Spec
    result: RestartResult
    named: Collection[str]
    at_a_time: int
    seconds: float
    """How long a replacement may take to become Ready, besides the grace period of the pod that it replaces."""
    show: Callable[[str], None]
    _evicted: list[_Eviction] = field(default_factory=list)

    def run(self) -> None:
        """Evict batch after batch. An error or Ctrl-C ends it with a `stop`, so that no eviction goes unreported."""
        if not self._waiting():
            return
        self.show(f"{self.spec.name}: restarting {count(len(self._waiting()), 'fraction')}:")
        for each in self._waiting():
            self.show(f"  {each.name} on {each.node}")
        for note in self.result.notes:
            self.show(f"Note: {note}")
        try:
            with ExitStack() as stack:
                if self.cluster.get(kinds.NAMESPACE, SYSTEM_NAMESPACE) is None:
                    self.cluster.create(prerequisites.namespace(SYSTEM_NAMESPACE))
                lock = Lock(self.cluster, processes.identify(os.getpid()), name=LEASE)
                lock.acquire()
                stack.callback(lock.release)
                stack.enter_context(lock.held())
                while self._waiting() and not self.result.stop:
                    lock.renew()
                    for eviction in self._evict_batch():
                        stop = self._await_replacement(eviction)
                        self.result.stop = self.result.stop or stop
        except AliquotError as error:
            self.result.stop = Finding(
                str(error), "" if isinstance(error, RefusedError) else "Run this again."
            )
        except KeyboardInterrupt:
            self.result.stop = Finding("the run was interrupted.", "Run this again to go on.")

    def _waiting(self) -> list[ListedFraction]:
        return [each for each in self.result.fractions if each.state is RestartState.RESTARTABLE]

    def _evict_batch(self) -> list[_Eviction]:
        """Evict the next pods, at most one of each workload. The first goes alone, to show that a restart helps."""
        view = RestartView(self.cluster, self.spec)
        finder, batch = HoldFinder(view), list[_Eviction]()
        size = self.at_a_time if any(each.workload for each in self._evicted) else 1
        for fraction in self._waiting():
            owner = dig(pods.controller(fraction.pod), "uid")
            if any(each.workload and each.workload.reference["uid"] == owner for each in batch):
                continue
            if not self._is_still_uncapped(view, fraction):
                if not fraction.hold:
                    fraction.state = RestartState.RESOLVED
            elif hold := finder.hold_on(fraction, is_named=fraction.name in self.named):
                fraction.hold_back(hold)
            elif eviction := self._evict(view, fraction, is_first=not batch):
                batch.append(eviction)
            if len(batch) == size:
                break
        self._evicted += batch
        return batch

    def _is_still_uncapped(self, view: RestartView, fraction: ListedFraction) -> bool:
        """Read the pod again, and return whether it is the one that was listed and the evidence still stands."""
        listed = fraction.pod
        pod = self.cluster.get(kinds.POD, objects.name(listed), objects.namespace(listed))
        if not (pod and _uid(pod) == _uid(listed) and caps.is_running(pod)) or pods.is_leaving(pod):
            return False
        is_same_run = FractionStart.of(pod).key == FractionStart.of(listed).key
        was_over = fraction.exposure.kind is ExposureKind.OVER_LIMIT and is_same_run
        reservations = view.list(kinds.POD, view.installed.kai.reservation_namespace)
        judgement = view.judge_caps([pod, *reservations])[0]
        exposure = exposure_of(
            pod, judgement, view.entry_of(fraction.node), fraction.exposure.text * was_over
        )
        if judgement.unread and not exposure:
            fraction.hold_back(RestartHold(HoldCode.UNREAD, f"it {judgement}", "Run this again."))
            return False
        # A record that cannot be read now has taken its evidence along. The hold for that follows.
        fraction.pod, fraction.exposure = pod, exposure or fraction.exposure
        return bool(exposure or view.record.problems)

    def _evict(self, view: RestartView, fraction: ListedFraction, *, is_first: bool) -> _Eviction | None:
        """Evict the pod, unless its budget refuses. A budget that this batch has spent gets its turn in the next."""
        pod, deadline = fraction.pod, time.monotonic() + BUDGET_SECONDS * bool(self._evicted)
        workload = PodWorkload.of(view, pod)
        earlier = set(map(_uid, self.cluster.list(kinds.POD, objects.namespace(pod), metadata_only=True)))
        while True:
            fraction.state = RestartState.EVICTED  # If the answer is lost, the eviction may have happened.
            try:
                self.cluster.evict(pod)
            except ApiError as error:
                fraction.state = RestartState.RESTARTABLE
                if error.status not in _BUDGET_REFUSALS:
                    raise
                if not is_first:
                    return None
                if time.monotonic() >= deadline:
                    fraction.hold_back(
                        refused_by_budget(f"its eviction was refused: {error.message.rstrip('.')}")
                    )
                    return None
                time.sleep(0.5)
            else:
                self.show(f"Evicted {fraction.name} from {fraction.node}.")
                return _Eviction(fraction, workload, earlier)

    def _await_replacement(self, eviction: _Eviction) -> Finding | None:
        """Wait until the pod is gone and a capped one is Ready in its place. Return why to stop, if that fails."""
        fraction, old = eviction.fraction, eviction.fraction.pod
        verdicts: dict[str, str | None] = {}

        def obstacle(found: list[Tree]) -> str | None:
            members = eviction.workload.members(found) if eviction.workload else []
            new = [
                pod for pod in members if _uid(pod) not in eviction.earlier and not objects.is_deleting(pod)
            ]
            for pod in new:
                fraction.replacement = objects.full_name(pod)
                if caps.is_running(pod) and _uid(pod) not in verdicts:
                    verdicts[_uid(pod)] = self._why_uncapped(pod)
            if any(verdicts.values()):
                return None
            if eviction.workload and not new:
                return f"{eviction.workload} has created no pod"
            for pod in new:
                if dig(pod, "status.phase") != "Succeeded" and (trouble := pods.trouble(pod)):
                    return f"{objects.full_name(pod)} is not Ready ({trouble})"
            return f"{fraction.name} is still terminating" if _uid(old) in map(_uid, found) else None

        seconds = self.seconds + dig(old, "spec.terminationGracePeriodSeconds", 0)
        what = f"a Ready pod in place of {fraction.name}" if eviction.workload else f"{fraction.name} to end"
        try:
            wait_for(self.cluster, what, obstacle, kinds.POD, objects.namespace(old), seconds=seconds)
        except TimedOut as late:
            subject = fraction.replacement or fraction.name
            advice = (
                f"`aliquot why {subject}` gives the cause." if fraction.replacement else "See its events."
            )
            return replace(late.finding, next_step=advice)
        if fault := next(filter(None, verdicts.values()), None):
            return Finding(
                f"the replacement of {fraction.name} did not come up capped: {fault}.",
                "Run `aliquot conform`.",
            )
        fraction.state = RestartState.RESTARTED if eviction.workload else RestartState.REMOVED
        self.show(
            f"{fraction.replacement} is Ready, and has its cap's settings."
            if eviction.workload
            else f"{fraction.name} is gone."
        )
        return None

    def _why_uncapped(self, pod: Tree) -> str | None:
        """Return why a replacement that runs does not count as capped, or None if it does."""
        view = RestartView(self.cluster, self.spec)
        (judgement,) = view.judge_caps([pod])
        if not judgement.is_capped:
            return f"{objects.full_name(pod)} {judgement}"
        fault = view.why_broken(pod["spec"]["nodeName"]) if caps.holds_share(pod) else None
        return fault and f"{objects.full_name(pod)} runs on a node that cannot cap it, since {fault}"


def _uid(pod: Tree) -> str:
    return str(pod["metadata"]["uid"])
