"""Allows one run at a time on a cluster, with a Lease that a run takes once it has something to do.

The Lease also notes each Helm operation while it runs. A later run can then tell a release that our own dead run
left pending from one on which a person's Helm may still be working.

Every time is the API server's. The machines that share a Lease may disagree about the time by any amount.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from aliquot.deploy import processes
from aliquot.errors import ClusterError, RefusedError
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

NAME = "aliquot-run"
REHEARSAL = "aliquot-rehearsal"
"""A rehearsal holds this Lease from its start to its end, and its runs of site.yml take the other."""
DURATION_SECONDS = 60
RENEWAL_SECONDS = 15
MOST_CONFLICTS = 3

_GROUP = "aliquot.dev/process-group"
_OPERATION_PREFIX = "helm.aliquot.dev/"


def last_run_ended(cluster: Cluster) -> datetime | None:
    """Return when the last run gave the lock back, by the API server's clock, or None if that is not known."""
    lease = cluster.get(kinds.LEASE, NAME, SYSTEM_NAMESPACE)
    # Helm may have written after the last renewal of a run that was killed, or that failed while Helm ran.
    is_noted = any(key.startswith(_OPERATION_PREFIX) for key in dig(lease, "metadata.annotations", {}))
    return None if is_noted or dig(lease, "spec.holderIdentity") else _last_written(lease)


def _last_written(lease: Tree | None) -> datetime | None:
    """Return the time that the API server noted at the Lease's last write, in whole seconds."""
    times = [entry["time"] for entry in dig(lease, "metadata.managedFields", []) if "time" in entry]
    return datetime.fromisoformat(max(times)) if times else None


class RivalRun(Finding):
    """A finding that another run holds the lock. As text, it is the message of the refusal."""

    def __str__(self) -> str:
        return f"{self.message}. {self.next_step}"


class Lock:
    """A Lease, as one holder takes, renews and releases it."""

    def __init__(
        self, cluster: Cluster, holder: str, namespace: str = SYSTEM_NAMESPACE, name: str = NAME
    ) -> None:
        """`holder` names a process, and may go on with `#` and an inventory host: two can share a context."""
        self._cluster = cluster
        self._namespace = namespace
        self._name = name
        self._holder = holder
        self._writing = threading.Lock()

    def rival(self) -> RivalRun | None:
        """Return a finding about the other run that holds the lock, if one does."""
        return self.rival_in(self._read())

    def now(self) -> datetime:
        return self._cluster.now()

    def is_ours(self) -> bool:
        return bool(dig(self._read(), "spec.holderIdentity") == self._holder)

    def noted_revision(self, component: str) -> int | None:
        """Return the Helm revision that a run of ours began for this component and did not see end."""
        lease = self._read()
        noted = objects.annotations(lease).get(_OPERATION_PREFIX + component) if lease else None
        return int(noted) if noted else None

    def acquire(self) -> None:
        self._retry_on_conflict(self._take)

    def release(self) -> None:
        with suppress(RefusedError):
            self._update({"spec": {"holderIdentity": None}})

    @contextmanager
    def held(self) -> Iterator[None]:
        """Confirm that the lock is still ours, and keep it so while the block runs."""
        self.renew()
        done = threading.Event()

        def keep() -> None:
            while not done.wait(RENEWAL_SECONDS):
                with suppress(ClusterError, RefusedError):  # The work itself reports an outage.
                    self.renew()

        keeper = threading.Thread(target=keep, daemon=True)
        keeper.start()
        try:
            yield
        finally:
            done.set()
            keeper.join()

    def note(self, component: str, revision: int | None) -> None:
        """Note on the Lease that Helm is writing this revision of the component, or with None that it is done."""
        self._update(
            {"metadata": {"annotations": {_OPERATION_PREFIX + component: revision and str(revision)}}}
        )

    def _take(self, lease: Tree | None) -> None:
        if rival := self.rival_in(lease):
            raise RefusedError(str(rival))
        metadata = lease["metadata"] if lease else {"name": self._name, "namespace": self._namespace}
        terms = {"holderIdentity": self._holder, "leaseDurationSeconds": DURATION_SECONDS}
        manifest = {
            "apiVersion": kinds.LEASE.api_version,
            "kind": "Lease",
            "metadata": metadata,
            "spec": terms | {"acquireTime": self._stamp(), "renewTime": self._stamp()},
        }
        stored = self._cluster.replace(manifest) if lease else self._cluster.create(manifest)
        # If the answer was lost, the client has read the Lease again, and it may be another run's.
        if rival := self.rival_in(stored):
            raise RefusedError(str(rival))

    def renew(self) -> None:
        """Extend the Lease, or raise RefusedError if another run has taken it."""
        self._update({"metadata": {"annotations": {_GROUP: str(os.getpgrp())}}})

    def _update(self, changes: Tree) -> None:
        """Make these changes to the Lease and renew it, or raise RefusedError if it is not ours."""

        def change(lease: Tree | None) -> None:
            if lease is None or dig(lease, "spec.holderIdentity") != self._holder:
                raise RefusedError("this run no longer holds the cluster's lock, so it stops. Run it again.")
            metadata = changes.get("metadata", {}) | {"resourceVersion": lease["metadata"]["resourceVersion"]}
            terms = changes.get("spec", {}) | {"renewTime": self._stamp()}
            self._cluster.patch(
                kinds.LEASE, self._name, {"metadata": metadata, "spec": terms}, self._namespace
            )

        self._retry_on_conflict(change)

    def _retry_on_conflict(self, write: Callable[[Tree | None], None]) -> None:
        """Call `write` with the Lease, and again with the newer Lease after a conflict."""
        with self._writing:
            for _ in range(MOST_CONFLICTS):
                try:
                    return write(self._read())
                except ApiError as error:
                    if error.status != 409:
                        raise
        raise RefusedError(f"the Lease {self._namespace}/{self._name} keeps changing. Run again later.")

    def _stamp(self) -> str:
        return self.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def _read(self) -> Tree | None:
        return self._cluster.get(kinds.LEASE, self._name, self._namespace)

    def rival_in(self, lease: Tree | None) -> RivalRun | None:
        """Return a finding about the other run that holds this Lease, unless it has lapsed or that run is dead."""
        holder = dig(lease, "spec.holderIdentity")
        if lease is None or holder in (None, "", self._holder):
            return None
        # `renewTime` is whatever its writer put there, and version 0.1.0 put its own machine's time.
        renewed = _last_written(lease) or datetime.fromisoformat(
            dig(lease, "spec.renewTime") or lease["metadata"]["creationTimestamp"]
        )
        left = renewed + timedelta(seconds=dig(lease, "spec.leaseDurationSeconds", 0)) - self.now()
        if left <= timedelta(0) or processes.is_known_dead(
            holder.partition("#")[0], objects.annotations(lease).get(_GROUP, "")
        ):
            return None
        return RivalRun(
            f"another run, on {holder.partition('/')[0]}, holds the Lease {self._namespace}/{self._name}",
            f"Wait for it to end. If it has died, the Lease lapses in {left.seconds + 1} s.",
        )
