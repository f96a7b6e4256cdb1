"""Finds the tenants that ran before a rehearsal, and have not come back after one of its changes."""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from aliquot.cluster import listing, pods
from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.kube import ApiError, Cluster, Deadline, kinds
from aliquot.kube.client import UnknownKindError
from aliquot.model.spec import Spec
from aliquot.suite.cluster.snapshot import is_probe
from aliquot.upstream.pod_keys import SCALING_NAMESPACE, TEMPLATE_HASH_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some

POLL_SECONDS = 2


class TenantKey(NamedTuple):
    """A workload, or a bare pod, by the names that outlast its pods."""

    api_version: str
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


@dataclass(frozen=True)
class LostTenant:
    """A tenant that did not come back. Its fields are those of the stored record."""

    tenant: str
    stage: str
    seen: str


class _Absence(NamedTuple):
    seen: str
    is_final: bool = False
    """Whether no wait could bring the tenant back."""


class TenantCensus:
    """The tenants that ran when it was made. It reads the cluster, and writes nothing."""

    def __init__(self, cluster: Cluster, spec: Spec) -> None:
        self._cluster = cluster
        self._stack_namespaces = {SCALING_NAMESPACE, *(each.namespace for each in spec.components.values())}
        self._before = {
            key: running for key, found in self._read().items() if (running := list(filter(_runs, found)))
        }
        self._finished: set[TenantKey] = set()

    def await_return(self, stage: str, seconds: float) -> list[LostTenant]:
        """Wait at most this long for every tenant to run again, and return those that do not."""
        deadline = Deadline(seconds, self._cluster.retry_policy)
        while True:
            now = self._read() if self._before else {}
            absent = {
                key: found for key in sorted(self._before) if (found := self._absence(key, now.get(key, [])))
            }
            if all(each.is_final for each in absent.values()) or not (left := deadline.left()):
                return [LostTenant(str(key), stage, each.seen) for key, each in absent.items()]
            time.sleep(min(POLL_SECONDS, left))

    def _read(self) -> dict[TenantKey, list[Tree]]:
        """Return the tenants' pods, with those that have ended, by workload."""
        found = defaultdict(list)
        for pod in listing.read_pods(self._cluster, only=self._is_tenant):
            found[_key_of(pod)].append(pod)
        return found

    def _is_tenant(self, pod: Tree) -> bool:
        request = read_gpu_request(pod)
        uses_gpu = request.has_fraction_annotation or request.has_gpu_devices or bool(request.claims)
        is_stacks = objects.namespace(pod) in self._stack_namespaces and not request.has_fraction_annotation
        return uses_gpu and not (is_stacks or is_probe(pod) or pods.is_reservation(pod))

    def _absence(self, key: TenantKey, now: list[Tree]) -> _Absence | None:
        """Return how the tenant falls short of what it had, or None if it is back or has finished its work."""
        before, running = self._before[key], list(filter(_runs, now))
        # A pod that was not Ready before only has to run again.
        missing = max(len(before) - len(running), _count_ready(before) - _count_ready(running))
        if missing <= 0 or key in self._finished:
            return None
        owner = self._owner(key)
        if dig(owner, "status.phase") == "Succeeded" or any(
            objects.holds(owner or {}, each) for each in ("Complete", "Succeeded")
        ):
            self._finished.add(key)
            return None
        if owner is None:
            return _Absence("it is gone, and was not seen to finish", is_final=True)
        if dig(owner, "status.phase") == "Failed" or objects.holds(owner, "Failed"):
            return _Absence("it has failed", is_final=True)
        live = [pod for pod in now if not pods.has_ended(pod)]
        # A workload may have been scaled down since, and a Job may have less work left.
        wanted = dig(owner, "spec.replicas", max(len(live), 1) if key.kind == kinds.JOB.kind else len(before))
        if missing <= len(before) - wanted:
            return None
        troubles = [
            f"{objects.name(pod)} is not Ready ({trouble})" for pod in live if (trouble := pods.trouble(pod))
        ]
        shortfall = f"it has {len(before) - missing} of its {count(len(before), 'pod')} back"
        return _Absence(f"{shortfall}: {some(troubles, 3) or 'no other pod was created'}")

    def _owner(self, key: TenantKey) -> Tree | None:
        """Return the tenant's object, None if it is gone, or an empty one if it cannot be read."""
        try:
            kind = self._cluster.kind_of({"apiVersion": key.api_version, "kind": key.kind})
            return self._cluster.get(kind, key.name, key.namespace)
        except UnknownKindError:
            return {}
        except ApiError as error:
            if error.status != 403:
                raise
            return {}


def _key_of(pod: Tree) -> TenantKey:
    """Return the pod's controller, or the Deployment above it, which outlasts a ReplicaSet."""
    owner = pods.controller(pod) or {"apiVersion": "v1", "kind": "Pod", "name": objects.name(pod)}
    suffix = f"-{objects.labels(pod).get(TEMPLATE_HASH_LABEL)}"
    if owner["kind"] == kinds.REPLICA_SET.kind and owner["name"].endswith(suffix):
        owner = owner | {"kind": kinds.DEPLOYMENT.kind, "name": owner["name"].removesuffix(suffix)}
    return TenantKey(owner["apiVersion"], owner["kind"], objects.namespace(pod), owner["name"])


def _runs(pod: Tree) -> bool:
    return dig(pod, "status.phase") == "Running" and not objects.is_deleting(pod)


def _count_ready(found: list[Tree]) -> int:
    return sum(objects.holds(pod, "Ready") for pod in found)
