"""Records the state of a lab, and puts the lab back into that state after a test."""

import json
from contextlib import suppress

from aliquot_lab.kube import kinds
from aliquot_lab.kube.kinds import Kind
from aliquot_lab.kube.objects import dig, holds, is_deleting, is_finished, name_of, namespace_of
from tests.lab.driver import Driver, Refused, eventually

DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
# The control plane and the nodes renew their leases in these all the time.
CONTROL_PLANE_NAMESPACES = ("kube-system", "kube-node-lease")


class CannotRestore(Exception):
    """The lab has changed in a way that only a new lab undoes."""


class Baseline:
    """The objects and the inventory of a lab at one moment.

    The audit log shows which kinds have been written to since, so ``restore`` lists only those.
    """

    def __init__(self, lab):
        self._lab, self._driver = lab, Driver(lab)
        self._namespaces_with_pods = set(map(namespace_of, self._driver.all(kinds.POD)))
        eventually(self._is_settled)
        eventually(lambda: not any(map(_has_stale_taint, self._driver.all(kinds.NODE))))
        self._inventory = lab.inventory.read_text()
        self._audit_offset = lab.audit_log.stat().st_size
        self._kinds = {(kind.group, kind.plural): kind for kind in self._discover()}
        self._objects = {kind: self._list(kind) for kind in self._kinds.values()}

    def restore(self):
        """Clear the faults, delete new objects, undo edits, and wait until the controllers have followed.

        Raises ``CannotRestore`` after a change to a CRD or a Helm release, or if an object has been deleted.
        """
        self._lab.clear_faults()
        self._lab.inventory.write_text(self._inventory)
        written = self._written_resources()
        if (kinds.CRD.group, kinds.CRD.plural) in written:
            raise CannotRestore("a CRD has been written to")
        changed = [kind for resource, kind in self._kinds.items() if resource in written]
        if not written:
            return
        # Every kind is reverted before any is waited for, since the pods go only once their Job has.
        for kind in [kind for kind in changed if self._revert(kind)]:
            eventually(lambda kind=kind: not self._revert(kind))
        eventually(self._is_settled)
        # The garbage collector takes up to 30 s to learn of a new CRD, and would leave these until then.
        for kind in (kinds.EVENT, *{kinds.POD_GROUP, kinds.BIND_REQUEST}.intersection(changed)):
            self._driver.delete(kind, "", "default")

    def _discover(self):
        for root in ("/api", "/apis"):
            for group in self._driver.request("GET", root, accept=DISCOVERY)["items"]:
                for version in group["versions"]:
                    api_version = f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")
                    for resource in version.get("resources", []):
                        if {"list", "delete"} <= set(resource["verbs"]) and resource["resource"] != "events":
                            yield Kind(api_version, resource["responseKind"]["kind"], resource["resource"])

    def _list(self, kind):
        """Return the objects that no controller looks after, by namespace and name."""
        return {
            (namespace_of(item), name_of(item)): item
            for item in self._driver.all(kind)
            if not item["metadata"].get("ownerReferences")
            and not (kind == kinds.LEASE and namespace_of(item) in CONTROL_PLANE_NAMESPACES)
        }

    def _written_resources(self):
        """Return the group and plural of everything that anyone has written to since the last call."""
        with self._lab.audit_log.open("rb") as log:
            log.seek(self._audit_offset)
            lines = [line for line in log if line.endswith(b"\n")]
        self._audit_offset += sum(map(len, lines))
        return {
            (target.get("apiGroup", ""), target["resource"])
            for entry in map(json.loads, lines)
            if (target := entry.get("objectRef")) and "dryRun=" not in entry["requestURI"]
            if target["resource"] != kinds.CRD.plural or target.get("subresource") != "status"
        }

    def _revert(self, kind):
        """Undo the differences in one kind, and return the names of the objects that differed."""
        before, now = self._objects[kind], self._list(kind)
        if gone := [key for key in before if key not in now or is_deleting(now[key])]:
            raise CannotRestore(f"{kind.name} {gone[0]} has been deleted")
        differing = [key for key in now if key not in before or _declared(now[key]) != _declared(before[key])]
        for key in differing:
            if key in before and kind == kinds.SECRET:
                raise CannotRestore(f"the Secret {key}, which may be a Helm release, has changed")
            with suppress(Refused):  # A controller was faster. The next round sees what is left.
                if key in before:
                    edited = now[key]
                    metadata = edited["metadata"] | _declared(before[key])["metadata"]
                    original = before[key] | {"apiVersion": kind.api_version, "kind": kind.name}
                    self._driver.request("PUT", kind.path(*key), original | {"metadata": metadata})
                elif not is_deleting(now[key]):
                    self._driver.request(
                        "DELETE", kind.path(*key) + "?propagationPolicy=Background&gracePeriodSeconds=1"
                    )
        return differing

    def _is_settled(self):
        """Return whether every workload is rolled out, and no pod is on its way up or down."""
        workloads = [*self._driver.all(kinds.DEPLOYMENT), *self._driver.all(kinds.DAEMON_SET)]
        owners = {item["metadata"]["uid"] for item in [*workloads, *self._driver.all(kinds.REPLICA_SET)]}
        return all(map(_is_rolled_out, workloads)) and all(
            namespace_of(pod) in self._namespaces_with_pods and _is_steady(pod, owners)
            for pod in self._driver.all(kinds.POD)
        )


def _declared(item):
    """Return what a user can set in an object: all but its status and the API server's metadata."""
    metadata = {key: dict(item["metadata"].get(key, {})) for key in ("labels", "annotations")}
    for counter in ("deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"):
        metadata["annotations"].pop(counter, None)
    for label in ("beta.kubernetes.io/os", "beta.kubernetes.io/arch"):  # The node controller keeps these.
        metadata["labels"].pop(label, None)
    return item | {"metadata": metadata, "status": None}


def _has_stale_taint(node):
    """Return whether the node controller has yet to lift the taint with which a node starts."""
    taints = [taint["key"] for taint in dig(node, "spec", "taints", default=[])]
    return holds(node) and "node.kubernetes.io/not-ready" in taints


def _is_rolled_out(workload):
    status = workload.get("status", {})
    wanted = workload["spec"].get("replicas", status.get("desiredNumberScheduled", 0))
    updated = status.get("updatedReplicas", status.get("updatedNumberScheduled", 0))
    return status.get("observedGeneration") == workload["metadata"]["generation"] and updated == wanted


def _is_steady(pod, workload_uids):
    """Return whether a pod will stay as it is. One in a crash loop, or that fits no node, counts as steady."""
    owners = [
        ref
        for ref in pod["metadata"].get("ownerReferences", [])
        if ref["kind"] in ("ReplicaSet", "DaemonSet")
    ]
    if is_deleting(pod) or any(ref["uid"] not in workload_uids for ref in owners):
        return False
    restarts = any(each["restartCount"] for each in dig(pod, "status", "containerStatuses", default=[]))
    unschedulable = any(
        each.get("reason") == "Unschedulable" for each in dig(pod, "status", "conditions", default=[])
    )
    return holds(pod) or is_finished(pod) or restarts or unschedulable
