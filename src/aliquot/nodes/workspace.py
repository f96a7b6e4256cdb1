"""Holds what one try at a node stores on the cluster, beside a run of the suite and the tries at other nodes.

They all share the suite's namespace. Each try has a Lease for its node, and labels its objects with that Node's UID.
The Lease is deleted last, so one that has lapsed leads to all that a killed try has left.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

from aliquot.deploy import processes
from aliquot.deploy.lock import Lock
from aliquot.errors import RefusedError
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import Spec
from aliquot.suite.pods.cleanup import Cleaner
from aliquot.suite.pods.manifests import ADMISSION_LABEL, NAMESPACE, QUEUE
from aliquot.suite.pods.workspace import Workspace
from aliquot.suite.timeouts import Timeouts
from aliquot.util import objects
from aliquot.util.trees import Tree

ADMISSION_QUEUE = f"{QUEUE}-admission"
"""The suite deletes its own queue when it ends, which would strand these probes."""

_LEASE_PREFIX = "admit-"


class AdmissionWorkspace(Workspace):
    """The Workspace of one try at one Node."""

    def __init__(
        self, cluster: Cluster, spec: Spec, timeouts: Timeouts, kai_config: Tree | None, uid: str
    ) -> None:
        super().__init__(cluster, spec, timeouts, kai_config)
        self._lease_name, self._selector = _LEASE_PREFIX + uid, f"{ADMISSION_LABEL}={uid}"
        self._lock = Lock(
            cluster, f"{processes.identify(os.getpid())}#{self.run_id}", NAMESPACE, self._lease_name
        )
        self._queue, self._labels = ADMISSION_QUEUE, {ADMISSION_LABEL: uid}
        self._is_clean = False

    def take(self) -> None:
        """Take the node's Lease, and remove what a killed try left there. Raise RefusedError if someone has it."""
        self._take_lease()

    def abandon(self) -> None:
        """Delete the probes without waiting and refuse new ones, so that the thread which uses them ends soon."""
        with self._writing:
            self._is_closed = True
        for probe in self._probes.copy():
            self._cluster.delete(kinds.POD, probe.name, NAMESPACE)

    def vacate(self) -> None:
        """Remove the probes, and wait until their GPUs are free."""
        self.cleaner.remove_probes(self._selector)

    def _remove_leftovers(self) -> None:
        self.vacate()

    def _remove_own(self) -> None:
        self.vacate()
        self._is_clean = True

    def _release(self) -> None:
        if self._is_clean:
            self._cluster.delete(kinds.LEASE, self._lease_name, NAMESPACE)
        else:
            super()._release()


def is_being_tried(cluster: Cluster, uid: str) -> bool:
    """Return whether a live try holds the Lease of the Node with this UID."""
    return bool(_onlooker(cluster).rival_in(cluster.get(kinds.LEASE, _LEASE_PREFIX + uid, NAMESPACE)))


def sweep(
    cluster: Cluster, spec: Spec, timeouts: Timeouts, kai_config: Tree | None, spared: set[str]
) -> None:
    """Remove what killed tries have left, except on the Nodes with these UIDs, whose next try does that."""
    for uid, lease in _leases(cluster):
        if uid not in spared and not _onlooker(cluster).rival_in(lease):
            workspace = AdmissionWorkspace(cluster, spec, timeouts, kai_config, uid)
            with suppress(RefusedError):
                try:
                    workspace.take()
                finally:
                    workspace.close()


def leave(cluster: Cluster, timeouts: Timeouts) -> None:
    """Remove the queue and a temporary namespace, unless another admitter or the suite still needs them."""
    onlooker, cleaner = _onlooker(cluster), Cleaner(cluster, timeouts)
    if not any(onlooker.rival_in(lease) for _, lease in _leases(cluster)):
        cleaner.remove_if_temporary(kinds.QUEUE, ADMISSION_QUEUE)
        cleaner.remove_namespace_if_unused(onlooker)


def _leases(cluster: Cluster) -> Iterator[tuple[str, Tree]]:
    """Yield the Lease of each try, with its Node's UID."""
    for lease in cluster.list(kinds.LEASE, NAMESPACE):
        if objects.name(lease).startswith(_LEASE_PREFIX):
            yield objects.name(lease).removeprefix(_LEASE_PREFIX), lease


def _onlooker(cluster: Cluster) -> Lock:
    """Return a Lock that holds nothing, so that every live holder is its rival."""
    return Lock(cluster, "", NAMESPACE)
