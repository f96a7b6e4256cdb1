"""This module finds the pods that an object would create: their templates, their number, and which start together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any

from aliquot.cluster.gpu_requests import is_size_key
from aliquot.fit import pod_fields
from aliquot.kube import kinds
from aliquot.upstream import workload_kinds
from aliquot.upstream.node_labels import NVIDIA_PREFIX
from aliquot.upstream.pod_keys import MIN_MEMBER_ANNOTATION
from aliquot.util import objects, versions
from aliquot.util.masking import scalars
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import did_you_mean
from aliquot.why import field_shapes, kept_fields
from aliquot.why.field_shapes import ShapeError, trim
from aliquot.why.target import WORKLOADS, Target

MOST_PODS = 5000
"""A workload's pods are placed one by one, so their number has a bound."""

_BUILT_IN = {(kind.group, kind.kind) for kind in (kinds.POD, *WORKLOADS)} | {("", "ReplicationController")}
_SPELLINGS = [
    *(f"{kind.api_version} {kind.kind}" for kind in (kinds.POD, *WORKLOADS)),
    "v1 ReplicationController",
]
_CREATES_NO_PODS = (kinds.CRD.kind, "PodTemplate", kinds.CONTROLLER_REVISION.kind, kinds.CONFIG_MAP.kind)
_MULTIPLIERS = ("replicas", "parallelism", "numOfHosts")
_PATH_WORDS = ("spec", "template", "jobTemplate")
_METADATA = {
    **dict.fromkeys(("name", "generateName", "namespace"), field_shapes.text),
    **dict.fromkeys(("labels", "annotations"), field_shapes.mapping(field_shapes.message)),
}


@dataclass(frozen=True, eq=False)
class PodSet:
    """The pods that come from one template."""

    role: str
    """The template's place in a workload that has several, such as `Worker`. It is empty for an only one."""
    pod: Tree
    """One of the pods, as its controller would send it to the API server."""
    count: int
    """How many run at once. A DaemonSet has this many on each of its nodes."""
    least: int
    """How many of them a gang of all templates needs."""


@dataclass(frozen=True, eq=False)
class PlannedWorkload:
    """A Pod, or an object with pod templates, as its author wrote it."""

    item: Tree
    pod_sets: tuple[PodSet, ...]

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    @property
    def kind(self) -> str:
        return str(self.item["kind"])

    @property
    def api_group(self) -> str:
        return _api_group(self.item)

    @property
    def name(self) -> str:
        return _name(self.item)

    @property
    def namespace(self) -> str:
        return objects.namespace(self.item)

    @property
    def target(self) -> Target:
        return Target(self.namespace, self.name, self.kind.lower())

    @property
    def is_built_in(self) -> bool:
        return (self.api_group, self.kind) in _BUILT_IN

    def is_a(self, *choices: kinds.Kind) -> bool:
        return any((self.api_group, self.kind) == (each.group, each.kind) for each in choices)

    @property
    def takes_turns(self) -> bool:
        """Whether its pods end, so that only those of a gang need room at the same time."""
        return self.is_a(kinds.JOB, kinds.CRON_JOB)

    @property
    def is_suspended(self) -> bool:
        paths = ("suspend", "paused", "runPolicy.suspend", "jobTemplate.spec.suspend")
        return any(dig(self.item, f"spec.{path}") is True for path in paths)

    @cached_property
    def owners(self) -> list[Tree]:
        """The metadata of the pods' owners, the nearest first. KAI reads the first, which for a CronJob is its Job."""
        if self.is_a(kinds.POD):
            return []
        written = [(self.kind, self.item["metadata"])]
        if self.is_a(kinds.CRON_JOB):
            written.insert(0, (kinds.JOB.kind, dig(self.item, "spec.jobTemplate.metadata", {})))
        return [
            {"kind": kind, "metadata": trim(metadata, _METADATA) | {"name": self.name}}
            for kind, metadata in written
        ]

    def minimum(self, kai_version: str | None) -> int:
        """Return the number of pods that KAI starts together or not at all."""
        if self.api_group == workload_kinds.KUBEFLOW_GROUP:
            written = (_number(self.item, path, 0) for path in workload_kinds.KUBEFLOW_MINIMUMS)
            return next(filter(None, written), sum(each.count for each in self.pod_sets))
        if self.is_a(kinds.JOB) or (
            self.is_a(kinds.DEPLOYMENT)
            and not versions.below(kai_version, workload_kinds.DEPLOYMENT_GANGS_FROM)
        ):
            asked = objects.annotations(self.owners[0]).get(MIN_MEMBER_ANNOTATION, "")
            return max(int(asked), 1) if asked.isdecimal() and len(asked) < 10 else 1
        return max(sum(each.least for each in self.pod_sets), 1)

    def batches(self, minimum: int) -> Iterator[list[PodSet]]:
        """Yield the pods in the order of their placement. Those of one list start together or not at all."""
        sets = self.pod_sets
        if self.api_group == workload_kinds.LEADER_WORKER_GROUP and minimum > 1:
            group = [each for each in sets for _ in range(each.least)]
            yield from repeat(group, sum(each.count for each in sets) // minimum)
            return
        pods = chain(
            *(repeat(each, min(each.least, each.count)) for each in sets),
            *(repeat(each, max(each.count - each.least, 0)) for each in sets),
        )
        yield list(islice(pods, minimum)) or [sets[0]]  # With no replicas, the answer is about the first.
        yield from ([each] for each in pods)


def workload_of(item: Tree, others: Sequence[Tree] = ()) -> PlannedWorkload | None:
    """Return the object as a workload, or None if it has no pod template. Raise ShapeError if it is malformed.

    An autoscaler among `others` raises its replicas to that autoscaler's minimum.
    """
    is_built_in = (_api_group(item), item["kind"]) in _BUILT_IN
    has_no_pods = _is_only_about_pods(item) or item["kind"] in workload_kinds.RUNTIME_KINDS
    found = [] if has_no_pods else list(_templates(item, (), 1, 1))
    if not found:
        if is_built_in:
            raise ShapeError("a pod spec with a list of containers")
        return None
    # A custom kind's API group has a dot in its name.
    if "." not in _api_group(item) and (written := f"{item['apiVersion']} {item['kind']}") not in _SPELLINGS:
        raise ShapeError(f"a kind that Kubernetes has, found {written}.{did_you_mean(written, _SPELLINGS)}")
    trim(item, {"metadata": _METADATA})
    if not (item["metadata"].get("name") or item["metadata"].get("generateName")):
        raise ShapeError("metadata.name")
    pod_sets: list[PodSet] = []
    for path, template, count, least in found:
        role = next((each for each in reversed(path) if each not in _PATH_WORDS), "") if found[1:] else ""
        count, least = _counts(item, role, count, least, is_first=not pod_sets)
        pod = _pod_from(item, template)
        pod_sets.append(PodSet(role, pod, count if role else max(count, _fewest(item, pod, others)), least))
    if (total := sum(each.count for each in pod_sets)) > MOST_PODS:
        raise ShapeError(f"at most {MOST_PODS:,} pods at once, found {total:,}")
    workload = PlannedWorkload(item, tuple(pod_sets))
    _ = workload.owners, workload.minimum(None)  # They raise for a malformed field.
    return workload


def asks_for_gpus(item: Tree) -> bool:
    """Return whether a custom object asks for a GPU anywhere, in the ways of a pod or as Spark's `gpu.name` does."""
    if "." not in _api_group(item) or _is_only_about_pods(item) or kept_fields.kind_of(item):
        return False
    for path, value in scalars(item):
        parent, key = ("", *path)[-2:]
        is_resource = parent in ("limits", "requests") and key.startswith(NVIDIA_PREFIX) and str(value) != "0"
        if is_resource or is_size_key(key) or (parent == "gpu" and str(value).startswith(NVIDIA_PREFIX)):
            return True
    return False


def _is_only_about_pods(item: Tree) -> bool:
    return item["kind"] in _CREATES_NO_PODS or _api_group(item).endswith(workload_kinds.POLICY_GROUPS)


def _fewest(item: Tree, pod: Tree, others: Sequence[Tree]) -> int:
    """Return the fewest pods that an autoscaler would keep. A chart with one leaves the replicas out."""
    written = [objects.annotations(pod).get(key) for key in workload_kinds.KNATIVE_MINIMUMS]
    for scaler in others:
        target = (
            dig(scaler, "spec.scaleTargetRef.kind", kinds.DEPLOYMENT.kind),
            dig(scaler, "spec.scaleTargetRef.name"),
        )
        is_ours = target == (item["kind"], _name(item)) and objects.namespace(scaler) == objects.namespace(
            item
        )
        if is_ours and (field := workload_kinds.SCALER_MINIMUMS.get(scaler["kind"])):
            written.append(scaler["spec"].get(field))
    return max((int(each) for each in map(str, written) if each.isdecimal() and len(each) < 10), default=0)


def _templates(
    value: Any, path: tuple[str, ...], count: int, least: int
) -> Iterator[tuple[Any, Tree, int, int]]:
    """Yield each pod template with its path, and the products of the replicas and of the minimums above it."""
    if isinstance(value, list):
        for index, each in enumerate(value):
            name = dig(each, "groupName") or dig(each, "name") or index
            yield from _templates(each, (*path, str(name)), count, least)
    elif isinstance(value, dict):
        if (containers := dig(value, "spec.containers")) and isinstance(containers, list):
            yield path, value, count, least
            return
        for key in _MULTIPLIERS:
            if type(value.get(key)) is int or (path == ("spec",) and value.get(key) is not None):
                factor = _number(value, key, 1)
                if key == "parallelism":
                    factor = min(factor, _number(value, "completions", factor))
                smallest = _number(value, "minReplicas", 0) if key == "replicas" else 0
                count, least = count * factor, least * (smallest or factor)
        for key, each in value.items():
            yield from _templates(each, (*path, str(key)), count, least)


def _counts(item: Tree, role: str, count: int, least: int, is_first: bool) -> tuple[int, int]:
    """Return a template's number of pods, and how many of them KAI's grouper for this kind puts in the gang."""
    group = _api_group(item)
    if group == workload_kinds.LEADER_WORKER_GROUP:
        size = _number(item, "spec.leaderWorkerTemplate.size", 1)
        in_group = 1 if role == "leaderTemplate" else max(size - bool(role), 0)
        is_gang = dig(item, "spec.startupPolicy") != workload_kinds.LEADER_FIRST
        return count * in_group, in_group if is_gang else 0
    if group == workload_kinds.JOB_SET_GROUP:
        is_ordered = dig(item, "spec.startupPolicy.startupPolicyOrder") == workload_kinds.JOB_SET_IN_ORDER
        return count, count if is_first or not is_ordered else 0
    if group == workload_kinds.KUBEFLOW_GROUP:
        return count, min(count, 1)  # Under a lower minimum, the master is still among the first.
    return (max(count, least), least) if group == workload_kinds.RAY_GROUP else (count, 0)


def _pod_from(item: Tree, template: Tree) -> Tree:
    """Return the pod that the object's controller would create from a template."""
    trim(template, {"metadata": _METADATA, "spec": {"containers": [{}]}})
    name, spec = _name(item), dict(template["spec"])
    metadata = (template.get("metadata") or {}) | {"name": name, "namespace": objects.namespace(item)}
    if template is not item:
        makers = {kinds.DEPLOYMENT.kind: kinds.REPLICA_SET.kind, kinds.CRON_JOB.kind: kinds.JOB.kind}
        owner = {
            "apiVersion": item["apiVersion"],
            "kind": makers.get(item["kind"], item["kind"]),
            "name": name,
        }
        metadata["ownerReferences"] = [owner | {"uid": pod_fields.PLANNED_UID, "controller": True}]
    if (_api_group(item), item["kind"]) not in _BUILT_IN:  # Some controllers name the containers themselves.
        spec["containers"] = [
            {"name": f"container-{at}"} | each for at, each in enumerate(spec["containers"])
        ]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    pod_fields.for_rules(pod)
    pod_fields.further_spec(pod)
    claims = trim(item, {"spec": {"volumeClaimTemplates": [{"metadata": _METADATA}]}})
    for claim in dig(claims, "spec.volumeClaimTemplates", []):
        volume = {"name": dig(claim, "metadata.name", ""), "ephemeral": {"volumeClaimTemplate": _ANY_CLAIM}}
        spec["volumes"] = [*(spec.get("volumes") or []), volume]
    return pod


_ANY_CLAIM = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
"""It stands for a claim that a StatefulSet creates with its pod, so that the pod's mounts are valid."""


def _number(tree: Tree, path: str, default: int) -> int:
    if type(value := dig(tree, path, default)) is not int or value < 0:
        raise ShapeError(f"a whole number from 0, without quotes, in {path}")
    return value


def _name(item: Tree) -> str:
    metadata = item["metadata"]
    return str(metadata.get("name") or f"{metadata['generateName']}xxxxx")


def _api_group(item: Tree) -> str:
    return str(item["apiVersion"]).rpartition("/")[0]
