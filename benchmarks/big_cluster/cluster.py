"""Starting the big cluster, growing it, and what its user has asked of it."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import yaml

from aliquot.errors import ClusterError
from aliquot.kube import Cluster, kinds
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot_lab import binaries
from aliquot_lab.control_plane import USER, ControlPlane
from aliquot_lab.lifecycle import Lab, running
from aliquot_lab.pki import Authority
from benchmarks.big_cluster import samples
from benchmarks.big_cluster.samples import NODE, SERIAL, TEAM
from benchmarks.big_cluster.storage import Storage
from benchmarks.labs import ansible_settings, playbook
from benchmarks.measuring import measure

TEAMS = [f"team-{number:02}" for number in range(40)]
WAITING_POD = "late"
SETTLE_SECONDS = 120

_LAB_NODE = "gpu-1"
_QUEUES = [{"name": "research"}, *({"name": team, "parent": "research"} for team in TEAMS)]
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [{"level": "Metadata", "users": [USER]}],
}
_T = TypeVar("_T")


class BigCluster:
    def __init__(self, lab: Lab, plane: ControlPlane, api: Cluster) -> None:
        self._lab, self._plane, self.api = lab, plane, api
        self.ansible_settings = ansible_settings(lab.directory.parent)
        self._storage = Storage(os.getpid())
        self._uids: list[bytes] = []
        self.gpu_nodes = 2
        """The lab's own, which is idle, and the full ones."""

    def inventory(self, **variables: object) -> Path:
        """A new inventory file, in which the host `lab` is this cluster."""
        return _inventory(self._lab, aliquot_kubeconfig=str(self._plane.kubeconfig), **variables)

    def add_to_new_nodes(self, manifests: Iterable[Tree]) -> None:
        """To the first full node, and so to each that is added from now on. Each name has samples.SERIAL in it."""
        self._uids += [self._create(manifest)["metadata"]["uid"].encode() for manifest in manifests]

    def grow(self, gpu_nodes: int) -> None:
        originals = {key: value for key, value in self._storage.read().items() if SERIAL.encode() in key}
        numbers = range(self.gpu_nodes - 1, gpu_nodes - 1)
        self._storage.write(entry for number in numbers for entry in self._copies(originals, number))
        self.gpu_nodes = gpu_nodes
        # The API server is idle again once its cache has the last pod.
        last = kinds.POD.path(TEAMS[numbers[-1] % len(TEAMS)], f"train-{_serial(numbers[-1])}")
        _settled(lambda: self.api.read(last, resourceVersion=0))

    @contextmanager
    def requests(self) -> Iterator[list[Tree]]:
        """After the block, the list holds the audit events of what the kubeconfig's user asked meanwhile."""
        events: list[Tree] = []
        with self._plane.audit_log.open() as log:
            log.seek(0, os.SEEK_END)
            yield events
            events += map(json.loads, log)

    def copy_lab(self, source: Storage) -> None:
        """Take over the lab's objects, and add the first full node and the pod that waits."""
        stored = source.read()
        # The webhooks come last, as they are there for pods that KAI has yet to place.
        webhooks = {key: stored.pop(key) for key in list(stored) if b"webhookconfigurations/" in key}
        self._storage.write(stored.items())
        for team in TEAMS:
            self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}})
        daemons = [
            samples.daemon(pod)
            for pod in self.api.list(kinds.POD, fields=f"spec.nodeName={_LAB_NODE}")
            if dig(pod, "metadata.generateName", "").removesuffix("-").endswith(samples.DAEMONS)
        ]
        node = samples.node(self.api.read(kinds.NODE.path(name=_LAB_NODE)))
        self.add_to_new_nodes([node, *daemons, *samples.tenants()])
        self.api.patch(kinds.NODE, NODE, {"spec": {"taints": None}})  # admission marks a new node not-ready
        for manifest in samples.waiting(WAITING_POD):
            self._create(manifest)
        self._storage.write(webhooks.items())

    def _create(self, manifest: Tree) -> Tree:
        created = _settled(lambda: self.api.create(manifest))
        if "status" in manifest:
            kind = self.api.kind_of(manifest)
            status = kind._replace(plural=f"{kind.plural}/{objects.name(created)}")  # the subresource's path
            self.api.patch(status, "status", {"status": manifest["status"]}, objects.namespace(created))
        return created

    def _copies(self, originals: dict[bytes, bytes], number: int) -> Iterator[tuple[bytes, bytes]]:
        """Each replacement is as long as what it replaces, so an object in protobuf stays whole."""
        serial, team = _serial(number).encode(), TEAMS[number % len(TEAMS)].encode()
        swaps = [(SERIAL.encode(), serial), (TEAM.encode(), team)]
        swaps += [(uid, serial + uid[len(serial) :]) for uid in self._uids]
        for key, value in originals.items():
            for old, new in swaps:
                key, value = key.replace(old, new), value.replace(old, new)
            yield key, value


@contextmanager
def big_cluster(folder: Path) -> Iterator[BigCluster]:
    """Run a big cluster, which has one full node to begin with."""
    with running(folder / "lab") as lab:
        measure(playbook("site", _inventory(lab)), env=ansible_settings(folder))
        source = Storage(int(lab.marker.read_text()))
        (policy := folder / "audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))
        plane = ControlPlane(
            folder / "big",
            binaries.locate(),
            Authority(folder / "pki"),
            extra_flags={
                "kube-apiserver": [f"--audit-policy-file={policy}"],
                "kube-controller-manager": ["--controllers=serviceaccount"],
            },
            apiserver_env={"HTTPS_PROXY": source.server_environment["HTTPS_PROXY"]},
        )
        with plane, Cluster("lab", plane.kubeconfig) as api:
            cluster = BigCluster(lab, plane, api)
            cluster.copy_lab(source)
            yield cluster


def _inventory(lab: Lab, **variables: object) -> Path:
    tree = yaml.safe_load(lab.inventory.read_text())
    tree["gpu_clusters"]["hosts"]["lab"] |= {"aliquot_queues": _QUEUES, **variables}
    path = lab.directory.with_name(f"inventory-{time.monotonic_ns()}.yml")
    path.write_text(yaml.safe_dump(tree))
    return path


def _serial(number: int) -> str:
    return f"{SERIAL[:4]}{number:04}"


def _settled(request: Callable[[], _T]) -> _T:
    """The API server learns of what was written behind its back a moment later."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        try:
            return request()
        except ClusterError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
