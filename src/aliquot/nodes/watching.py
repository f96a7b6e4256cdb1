"""Admits nodes as they come, for as long as the process lives. Of several such processes, one works at a time."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from aliquot.cluster.node_admission import ADMITTER
from aliquot.deploy import lock, processes
from aliquot.errors import ClusterError, RefusedError
from aliquot.kube import ApiError, Cluster, background
from aliquot.model.spec import SYSTEM_NAMESPACE, Spec
from aliquot.nodes.admitter import IDLE_SECONDS, Admitter
from aliquot.nodes.metrics import AdmissionMetrics
from aliquot.nodes.rules import AdmitOptions

RETRY_SECONDS = 2
"""The pause after a pass that could not be made, and between a stand-by's looks at the Lease."""
SWEEP_SECONDS = 60


class AdmissionWatch:
    """The loop of `--watch`. It outlasts any error of the API server, and never ends a quarantine.

    The Lease only saves double work. Safety rests on each try's own Lease and claim, so a former leader's tries may
    run to their end.
    """

    def __init__(
        self,
        cluster: Cluster,
        spec: Spec,
        options: AdmitOptions,
        metrics: AdmissionMetrics,
        show: Callable[[str], object],
    ) -> None:
        self._cluster, self._name, self._metrics, self._show = cluster, spec.name, metrics, show
        self.admitter = Admitter(cluster, spec, options, show)
        self._lock = lock.Lock(cluster, f"{processes.identify(os.getpid())}#{id(self):x}", name=ADMITTER)
        self._renewed: float | None = None
        """When the Lease was last renewed, or None while this process does not hold it."""
        self._sweep: Future[None] | None = None
        self._next_sweep = 0.0
        self._last_news = ""

    def run(self) -> None:
        """Make passes until an interrupt."""
        try:
            while True:
                self.make_pass()
        finally:
            self.close()

    def make_pass(self) -> None:
        """Do what is due, and then wait a little for changes to the nodes."""
        self._metrics.note_alive()
        self.admitter.collect()
        self.admitter.done.clear()
        try:
            self._lead()
            self._work()
        except RefusedError as refusal:
            self._renewed = None
            self.admitter.closed = {uid: each for uid, each in self.admitter.closed.items() if each.running}
            self._metrics.note_pass(self.admitter, is_leader=False)
            self._tell(f"standing by: {str(refusal).partition('. ')[0]}")
            time.sleep(RETRY_SECONDS)
        except ClusterError as error:
            self._tell(f"cannot admit nodes now: {error}")
            time.sleep(RETRY_SECONDS)

    def close(self) -> None:
        """Stop the tries, and give the Lease back so that a stand-by takes over at once."""
        if self._renewed is not None or self.admitter.running:
            self.admitter.close()
            with suppress(ClusterError):
                self._lock.release()

    def _lead(self) -> None:
        """Take or renew the Lease if that is due. Raise RefusedError if another process holds it."""
        if self._renewed is None:
            self._acquire()
            self.admitter.feed.relist()
        elif time.monotonic() - self._renewed < lock.RENEWAL_SECONDS:
            return
        self._lock.renew()
        self._renewed = time.monotonic()

    def _acquire(self) -> None:
        try:
            self._lock.acquire()
        except ApiError as error:
            if error.status != 404:
                raise
            # On a stack that someone else installed, nothing has made the namespace.
            self._cluster.create(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM_NAMESPACE}}
            )
            self._lock.acquire()

    def _work(self) -> None:
        admitter = self.admitter
        admitter.take_in(ends_quarantines=False)
        admitter.advance()
        if time.monotonic() >= self._next_sweep and (self._sweep is None or self._sweep.done()):
            admitter.compare_variables()
            self._sweep, self._next_sweep = background.start(admitter.sweep), time.monotonic() + SWEEP_SECONDS
        self._metrics.note_pass(admitter, is_leader=True)
        self._tell("watching for nodes that need a proof")
        soon = time.monotonic() + IDLE_SECONDS / 2
        if any(each.running or each.is_queued or each.next_look < soon for each in admitter.closed.values()):
            admitter.feed.follow(1)
        else:
            admitter.feed.follow(
                IDLE_SECONDS // 2,
                lambda node: admitter.is_wanted(node) or node["metadata"]["uid"] in admitter.closed,
            )

    def _tell(self, news: str) -> None:
        if news != self._last_news:
            self._show(f"{self._name}: {news}")
        self._last_news = news
