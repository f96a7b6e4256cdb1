"""This module puts a workload before the API server as dry runs. They store nothing, and need a tenant's rights."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus

from aliquot.cluster import pods
from aliquot.cluster.admission import Admission
from aliquot.cluster.gpu_requests import container_name, is_size_key, read_gpu_request
from aliquot.fit import pod_fields
from aliquot.fit.manifests import Manifest
from aliquot.fit.workloads import PlannedWorkload, PodSet
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.kube.client import UnknownKindError
from aliquot.kube.kinds import Kind
from aliquot.model.modes import Mode
from aliquot.upstream import pod_keys, thresholds
from aliquot.upstream.kube_messages import INVALID
from aliquot.util import objects
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree, dig

VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True)

_BEFORE_CONTAINER_KEYS = "v0.17 or older"
_NAMED_IN_SPEC = {
    "serviceAccountName": kinds.SERVICE_ACCOUNT,
    "priorityClassName": kinds.PRIORITY_CLASS,
    "runtimeClassName": kinds.RUNTIME_CLASS,
}


@dataclass
class ServerAnswers:
    """What the API server said about one workload and its namespace."""

    admitted: dict[PodSet, Tree] = field(default_factory=dict)
    """The pods as they would be stored, with what the webhooks add."""
    refusals: dict[PodSet | None, str] = field(default_factory=dict)
    """The refusal of each template's pod, and under None that of the workload itself."""
    warnings: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    """The dry runs that could not be made, each with the reason."""
    missing: list[str] = field(default_factory=list)
    """The Secrets, ConfigMaps and claims that the pods need, and that neither the cluster nor the manifest has."""
    quotas: list[Tree] | None = None
    """The namespace's ResourceQuotas, or None if they could not be read."""
    not_seen: list[str] = field(default_factory=list)


def ask_server(cluster: Cluster, manifest: Manifest, workload: PlannedWorkload) -> ServerAnswers:
    """Return the answers to dry runs of the workload and of one pod from each of its templates."""
    answers, namespace = ServerAnswers(), workload.namespace
    if not workload.is_a(kinds.POD):
        _try(cluster, manifest, answers, workload.item, None, strict=True)
    for pod_set in workload.pod_sets if not answers.refusals else ():
        pod = _without_new_objects(pod_set.pod, manifest)
        if (
            not workload.is_built_in
        ):  # No policy knows its kind, so its pod stands for it, as a bare one in its queue.
            inherited = objects.labels(workload.owners[0])
            named = {
                key: inherited[key]
                for key in (pod_keys.QUEUE_LABEL, pod_keys.PROJECT_LABEL)
                if key in inherited
            }
            pod = pod_fields.with_metadata(pod, labels=objects.labels(pod) | named, ownerReferences=[])
        _try(cluster, manifest, answers, pod, pod_set, strict=workload.is_a(kinds.POD))
        if pod_set in answers.admitted:
            taken_out = {key: value for key, value in pod_set.pod["spec"].items() if key not in pod["spec"]}
            answers.admitted[pod_set]["spec"] |= taken_out
        elif not workload.is_built_in and INVALID in answers.refusals.get(pod_set, ""):
            refusal = answers.refusals.pop(pod_set)
            answers.untried.append(
                f"its pods: the template is no valid pod until its controller completes it. {refusal}"
            )
    for kind, name in dict.fromkeys(
        each for pod_set in workload.pod_sets for each in _references(pod_set.pod)
    ):
        if not manifest.defines(kind.kind, name, namespace):
            # Only the metadata is asked for, so no Secret's value leaves the cluster.
            found = _list(
                cluster, answers, kind, namespace, fields=f"metadata.name={name}", metadata_only=True
            )
            answers.missing += [f"{kind.kind} {name}"] * (found == [])
    answers.quotas = _list(cluster, answers, kinds.RESOURCE_QUOTA, namespace)
    return answers


def observe_kai(cluster: Cluster, manifest: Manifest) -> tuple[Mode | None, str | None]:
    """Return KAI's mode and its line of versions as its webhook shows them, for a user who may not read either.

    The probe is one of the manifest's own fractions, so that it passes the same policies.
    """
    fractions = (
        each.pod for one in manifest.workloads for each in one.pod_sets if pods.is_fraction(each.pod)
    )
    if (pod := next(fractions, None)) is None:
        return None, None
    probe, name = _without_new_objects(pod, manifest), container_name(pod)
    kept = {
        key: value
        for key, value in objects.annotations(probe).items()
        if not (
            is_size_key(key)
            or key in pod_keys.LIMIT_SHORTHANDS
            or key.endswith(pod_keys.PORTION_LIMIT_SUFFIX)
        )
    }
    asked = {pod_keys.MEMORY_ANNOTATION: "1024", pod_keys.LIMIT_SHORTHANDS[1]: "2Gi"}
    probe["metadata"]["annotations"] = kept | asked | {pod_keys.CONTAINER_NAME_ANNOTATION: name}
    try:
        admitted, _ = _create(cluster, probe, strict=False)
    except ApiError:
        return None, None
    mode, written = Admission(admitted).mode, objects.annotations(admitted)
    if f"{pod_keys.NV_FRACTIONS_PREFIX}{name}.{pod_keys.LIMIT_SUFFIX}" in written:
        return mode, f"{thresholds.KAI_LIMIT_SHORTHANDS} or later"
    if read_gpu_request(admitted).container_request_mib:
        return mode, f"{thresholds.KAI_CONTAINER_KEYS}{'' if mode is Mode.NV_FRACTIONS else ' or later'}"
    # A pod that nothing changed shows that KAI's webhook did not see it.
    return (None, None) if mode is Mode.NV_FRACTIONS else (mode, _BEFORE_CONTAINER_KEYS)


def _try(
    cluster: Cluster, manifest: Manifest, answers: ServerAnswers, item: Tree, key: PodSet | None, strict: bool
) -> None:
    """Add the answer to one dry run. A refusal that is about the user or the manifest's order is not the item's."""
    what, namespace = f"a dry run of {'its pods' if key else 'the ' + item['kind']}", objects.namespace(item)
    try:
        stored, warnings = _create(cluster, item, strict)
    except UnknownKindError as error:
        if manifest.defines_kind(item["kind"]):
            answers.untried.append(f"{what}: the manifest's own definition of that kind is not applied yet")
        else:
            answers.refusals[key] = str(error)
    except ApiError as error:
        kind = cluster.kind_of(item)
        if error.status == HTTPStatus.FORBIDDEN and not cluster.may(
            "create", kind.group, kind.plural, namespace
        ):
            answers.untried.append(f"{what}: you may not create {kind.plural} in {namespace}")
        elif error.status == HTTPStatus.NOT_FOUND and manifest.defines(kinds.NAMESPACE.kind, namespace):
            answers.untried.append(f"{what}: the manifest's namespace {namespace} does not exist yet")
        else:
            answers.refusals[key] = scrub(error.message)
    else:
        answers.admitted |= {key: stored} if key else {}
        answers.warnings += [each for each in map(scrub, warnings) if each not in answers.warnings]


def _create(cluster: Cluster, item: Tree, strict: bool) -> tuple[Tree, list[str]]:
    """Dry-run an object. If its name is taken, applying it is an update, so it is tried under another."""
    try:
        return cluster.try_create(item, strict=strict)
    except ApiError as error:
        if error.status != HTTPStatus.CONFLICT or "name" not in item["metadata"]:
            raise
    other = f"{objects.name(item)[:40].rstrip('-.')}-aliquot-fit"
    return cluster.try_create(pod_fields.with_metadata(item, name=other), strict=strict)


def _without_new_objects(pod: Tree, manifest: Manifest) -> Tree:
    """Return a copy of the pod without the names that admission looks up, if the manifest has yet to create them."""
    pod = copy.deepcopy(pod)
    for key, kind in _NAMED_IN_SPEC.items():
        if manifest.defines(
            kind.kind, pod["spec"].get(key), objects.namespace(pod) if kind.namespaced else None
        ):
            pod["spec"].pop(key, None)
    return pod


def _references(pod: Tree) -> Iterator[tuple[Kind, str]]:
    """Yield the objects without which the kubelet, or for a claim the scheduler, does not start the pod."""
    spec = pod_fields.further_spec(pod)
    containers = pods.every_container({"spec": spec})
    mounted = {mount.get("name") for each in containers for mount in each.get("volumeMounts", [])}
    # The kubelet passes over a volume that no container mounts.
    volumes = [
        each
        for each in spec.get("volumes", [])
        if each.get("name") in mounted or "persistentVolumeClaim" in each
    ]
    sources = [*volumes, *(each for volume in volumes for each in dig(volume, "projected.sources", []))]
    for container in containers:
        sources += [
            *container.get("envFrom", []),
            *(each.get("valueFrom", {}) for each in container.get("env", [])),
        ]
    by_prefix = {"secret": kinds.SECRET, "configMap": kinds.CONFIG_MAP, "persistentVolumeClaim": VOLUME_CLAIM}
    for key, reference in (entry for source in sources for entry in source.items()):
        kind = next((kind for prefix, kind in by_prefix.items() if key.startswith(prefix)), None)
        name = dig(reference, "name") or dig(reference, "secretName") or dig(reference, "claimName")
        if kind and name and not reference.get("optional"):
            yield kind, name


def _list(
    cluster: Cluster,
    answers: ServerAnswers,
    kind: Kind,
    namespace: str,
    fields: str | None = None,
    metadata_only: bool = False,
) -> list[Tree] | None:
    try:
        return cluster.list(kind, namespace, fields=fields, metadata_only=metadata_only)
    except ApiError as error:
        reason = "forbidden" if error.status == HTTPStatus.FORBIDDEN else f"HTTP {error.status}"
        answers.not_seen.append(f"the {kind.kind}s in {namespace}: {reason}")
        return None
