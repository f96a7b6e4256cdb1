"""Removes what the suite made, and waits until its GPUs are free again."""

from collections.abc import Callable, Collection, Iterable
from functools import partial

from aliquot.cluster.pods import groups_of, has_ended, is_reservation
from aliquot.deploy.lock import Lock
from aliquot.kube import Cluster, kinds
from aliquot.suite.outcomes import Untested
from aliquot.suite.pods.manifests import NAMESPACE, OF_THE_SUITE, OWNER_LABEL, TEMPORARY_LABEL
from aliquot.suite.pods.probes import describe
from aliquot.suite.timeouts import Timeouts
from aliquot.suite.waiting import TimedOut, wait_for
from aliquot.upstream.pod_keys import GROUP_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


class NotReleased(Untested):
    """The suite's pods have gone, but KAI still holds their GPU."""


class Cleaner:
    """A Cleaner deletes the suite's pods, workloads, queues and namespace."""

    def __init__(self, cluster: Cluster, timeouts: Timeouts) -> None:
        self._cluster, self._seconds = cluster, timeouts.release

    def remove_pods(self, names: Collection[str]) -> None:
        """Delete pods, and wait until the GPUs that only they used are free again."""

        def delete() -> None:
            for name in names:
                self._cluster.delete(kinds.POD, name, NAMESPACE)

        if names:
            self._delete_and_wait("the suite's pods", delete, names=names)

    def remove_workload(self, workload: Tree) -> None:
        """Delete a Deployment or a Job, and wait until its pods have gone and their GPUs are free."""
        name = objects.name(workload)
        delete = partial(self._cluster.delete, self._cluster.kind_of(workload), name, NAMESPACE)
        self._delete_and_wait(f"the pods of {name}", delete, labels=f"{OWNER_LABEL}={name}")

    def remove_all(self) -> list[str]:
        """Remove the objects of every run, and return the names of the pods. The caller must hold the Lease."""
        pods = self._pod_names(OF_THE_SUITE)
        for kind in (kinds.DEPLOYMENT, kinds.JOB):
            for workload in self._cluster.list(kind, NAMESPACE, labels=OF_THE_SUITE):
                self.remove_workload(workload)
        self.remove_probes(OF_THE_SUITE)
        return pods

    def remove_probes(self, labels: str) -> None:
        """Remove the pods that a label selector picks, and the ConfigMaps that carried the probe into them."""
        self.remove_pods(self._pod_names(labels))
        for config_map in self._cluster.list(kinds.CONFIG_MAP, NAMESPACE, labels=labels):
            self._cluster.delete(kinds.CONFIG_MAP, objects.name(config_map), NAMESPACE)

    def remove_namespace_if_unused(self, own: Lock) -> None:
        """Delete a temporary namespace, unless someone else holds a Lease in it. The last to leave deletes it."""
        existing = self._cluster.get(kinds.NAMESPACE, NAMESPACE)
        is_temporary = existing and TEMPORARY_LABEL in objects.labels(existing)
        if is_temporary and not any(map(own.rival_in, self._cluster.list(kinds.LEASE, NAMESPACE))):
            self.remove_if_temporary(kinds.NAMESPACE, NAMESPACE)

    def remove_if_temporary(self, kind: kinds.Kind, name: str) -> None:
        """Delete a queue or a namespace, unless an administrator made it."""
        existing = self._cluster.get(kind, name)
        if existing and TEMPORARY_LABEL in objects.labels(existing):
            self._cluster.delete(kind, name, uid=existing["metadata"]["uid"])

    def _pod_names(self, labels: str) -> list[str]:
        return [objects.name(pod) for pod in self._cluster.list(kinds.POD, NAMESPACE, labels=labels)]

    def _delete_and_wait(
        self,
        what: str,
        delete: Callable[[], object],
        *,
        names: Collection[str] = (),
        labels: str | None = None,
    ) -> None:
        nodes_by_group: dict[str, str | None] = {}

        def remaining(pods: list[Tree]) -> str | None:
            matching = [pod for pod in pods if not names or objects.name(pod) in names]
            for pod in matching:
                nodes_by_group.update(dict.fromkeys(groups_of(pod), dig(pod, "spec.nodeName")))
            return _listed(matching)

        cluster, seconds = self._cluster, self._seconds
        remaining(cluster.list(kinds.POD, NAMESPACE, labels=labels))
        delete()
        wait_for(cluster, f"{what} to go", remaining, kinds.POD, NAMESPACE, labels=labels, seconds=seconds)
        for group, node in nodes_by_group.items():
            self._await_release(group, f"spec.nodeName={node}" if node else None)

    def _await_release(self, group: str, fields: str | None) -> None:
        """Wait until the GPU group has no reservation pod, unless another fraction still uses the GPU.

        `fields` selects the group's node, which spares the API server a search of every pod.
        """

        def idle_reservation(pods: list[Tree]) -> str | None:
            held = [pod for pod in pods if not has_ended(pod)]
            if not (held and all(map(is_reservation, held))):
                return None
            is_in_use = any(
                group in groups_of(pod) and not has_ended(pod)
                for pod in self._multi_device_pods(group, fields)
            )
            return None if is_in_use else _listed(held)

        what, labels = "KAI to release the suite's GPU", f"{GROUP_LABEL}={group}"
        try:
            wait_for(
                self._cluster,
                what,
                idle_reservation,
                kinds.POD,
                labels=labels,
                fields=fields,
                seconds=self._seconds,
            )
        except TimedOut as late:
            raise NotReleased(str(late)) from None

    def _multi_device_pods(self, group: str, fields: str | None) -> list[Tree]:
        """Return the group's pods that have several GPUs. They name each group in a label of its own."""
        return self._cluster.list(kinds.POD, labels=f"{GROUP_LABEL}/{group}", fields=fields)


def _listed(pods: Iterable[Tree]) -> str | None:
    return "; ".join(f"{objects.full_name(pod)} is {describe(pod)}" for pod in pods) or None
