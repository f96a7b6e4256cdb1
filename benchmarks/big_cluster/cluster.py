"""Starting the big cluster, growing it, and what its user has asked of it."""

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

import yaml

from aliquot.cluster.proofs.entries import StoredProof
from aliquot.cluster.proofs.fingerprint import take_fingerprints
from aliquot.cluster.proofs.store import EntryChange, shard_of, write_shard
from aliquot.errors import ClusterError
from aliquot.kube import Cluster, kinds
from aliquot.model.modes import Mode
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot_lab import binaries
from aliquot_lab.control_plane import USER, ControlPlane
from aliquot_lab.lifecycle import Lab, running
from aliquot_lab.pki import Authority
from benchmarks.big_cluster import samples
from benchmarks.big_cluster.samples import NODE, SERIAL, TEAM
from benchmarks.big_cluster.storage import ETCD_FLAGS, Storage
from benchmarks.labs import ansible_settings, playbook
from benchmarks.measuring import BenchmarkError, measure

TEAMS = [f"team-{number:02}" for number in range(40)]
WAITING_POD = "late"
SETTLE_SECONDS = 600
MOST_NODES = 10_000
"""The serial number of a node has four digits."""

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
        self._originals: dict[bytes, bytes] = {}
        self._daemons: list[Tree] = []
        """The daemon pods of the first full node."""
        self.gpu_nodes = 2
        """The lab's own, which is idle, and the full ones."""

    @property
    def last_node(self) -> str:
        return NODE.replace(SERIAL, _serial(self.gpu_nodes - 2))

    def inventory(self, **variables: object) -> Path:
        """A new inventory file, in which the host `lab` is this cluster."""
        return _inventory(self._lab, aliquot_kubeconfig=str(self._plane.kubeconfig), **variables)

    def grow(self, gpu_nodes: int) -> None:
        self._originals = self._originals or self._read_originals()
        numbers = range(self.gpu_nodes - 1, gpu_nodes - 1)
        # A running API server would pass each object to its caches, which fall behind and start over.
        with self._plane.api_server_killed():
            self._storage.write(entry for number in numbers for entry in self._copies(number))
        self.gpu_nodes = gpu_nodes
        last = kinds.POD.path(TEAMS[numbers[-1] % len(TEAMS)], f"train-{_serial(numbers[-1])}")
        _settled(lambda: self.api.read(last, resourceVersion=0))
        self._storage = Storage(os.getpid())
        self._await_idle_server()

    def record_proofs(self) -> None:
        """Give each full node a fresh proof, as a nightly run would have, so that the record has its real size."""
        node, now = self.api.read(kinds.NODE.path(name=NODE)), datetime.now(UTC)
        (policy,) = self.api.list(kinds.CLUSTER_POLICY)
        ((uid, fingerprint),) = take_fingerprints([node], self._daemons, Mode.NV_FRACTIONS, policy).items()
        proved = partial(replace, proof=StoredProof(now, fingerprint), last_good={"memory.past-share": now})
        changes = defaultdict(list)
        for number in range(self.gpu_nodes - 1):
            name = NODE.replace(SERIAL, _serial(number))
            its_uid = _serial(number) + uid[len(SERIAL) :] if number else uid
            changes[shard_of(name)].append(EntryChange(its_uid, name, proved))
        for shard, of_shard in changes.items():
            write_shard(self.api, shard, of_shard)

    def server_cpu_seconds(self) -> float:
        """Return the CPU time that the API server and etcd have used so far."""
        return self._storage.cpu_seconds()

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
        self._daemons = [
            samples.daemon(pod)
            for pod in self.api.list(kinds.POD, fields=f"spec.nodeName={_LAB_NODE}")
            if dig(pod, "metadata.generateName", "").removesuffix("-").endswith(samples.DAEMONS)
        ]
        node = samples.node(self.api.read(kinds.NODE.path(name=_LAB_NODE)))
        for manifest in (node, *self._daemons, *samples.tenants()):
            self._uids.append(self._create(manifest)["metadata"]["uid"].encode())
        self.api.patch(kinds.NODE, NODE, {"spec": {"taints": None}})  # admission marks a new node not-ready
        for manifest in samples.waiting(WAITING_POD):
            self._create(manifest)
        self._storage.write(webhooks.items())

    def _await_idle_server(self) -> None:
        """Return when the API server has filled its caches, which shows in that it uses next to no CPU."""
        deadline = time.monotonic() + SETTLE_SECONDS
        while time.monotonic() < deadline:
            before = self.server_cpu_seconds()
            time.sleep(2)
            if self.server_cpu_seconds() - before < 0.15:
                return
        raise BenchmarkError(f"the API server is still busy {SETTLE_SECONDS} s after it has started")

    def _create(self, manifest: Tree) -> Tree:
        created = _settled(lambda: self.api.create(manifest))
        if "status" in manifest:
            kind = self.api.kind_of(manifest)
            status = kind._replace(plural=f"{kind.plural}/{objects.name(created)}")  # the subresource's path
            self.api.patch(status, "status", {"status": manifest["status"]}, objects.namespace(created))
        return created

    def _read_originals(self) -> dict[bytes, bytes]:
        """Return the stored objects of the first full node, with SERIAL at the start of their UIDs."""
        originals = {key: value for key, value in self._storage.read().items() if SERIAL.encode() in key}
        for uid in self._uids:
            marked = SERIAL.encode() + uid[len(SERIAL) :]
            originals = {key: value.replace(uid, marked) for key, value in originals.items()}
        return originals

    def _copies(self, number: int) -> Iterator[tuple[bytes, bytes]]:
        """Each replacement is as long as what it replaces, so an object in protobuf stays whole."""
        swaps = (SERIAL, _serial(number)), (TEAM, TEAMS[number % len(TEAMS)])
        for key, value in self._originals.items():
            for old, new in swaps:
                key, value = (
                    key.replace(old.encode(), new.encode()),
                    value.replace(old.encode(), new.encode()),
                )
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
                "etcd": ETCD_FLAGS,
                "kube-apiserver": [f"--audit-policy-file={policy}"],
                "kube-controller-manager": ["--controllers=serviceaccount"],
            },
            runs_scheduler=False,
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
