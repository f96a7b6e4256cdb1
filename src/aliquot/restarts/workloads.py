"""Finds the controller that would replace a pod, and builds the pod that it would create."""

import copy
from dataclasses import dataclass
from typing import Self

from aliquot.cluster import pods
from aliquot.kube import ApiError, kinds
from aliquot.kube.client import UnknownKindError
from aliquot.restarts.view import RestartView
from aliquot.suite.next_pod.samples import Sampler
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

_REPLICATORS = {
    (kind.api_version, kind.kind) for kind in (kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.DAEMON_SET)
} | {("v1", "ReplicationController")}
_DEPLOYMENT = (kinds.DEPLOYMENT.api_version, kinds.DEPLOYMENT.kind)


@dataclass(frozen=True)
class PodWorkload:
    """The controller of a pod."""

    reference: Tree
    """The pod's owner reference."""
    owner: Tree | None
    """The object that it names, or None if that cannot be read."""
    deployment: Tree | None = None

    @classmethod
    def of(cls, view: RestartView, pod: Tree) -> Self | None:
        """Return the pod's workload, or None if it has no controller or that is gone."""
        namespace = objects.namespace(pod)
        if (reference := pods.controller(pod)) is None:
            return None
        try:
            owner = view.get(view.api.kind_of(reference), reference["name"], namespace)
        except UnknownKindError:
            return cls(reference, None)
        except ApiError as error:
            if error.status != 403:
                raise
            return cls(reference, None)
        if owner is None or owner["metadata"]["uid"] != reference["uid"] or objects.is_deleting(owner):
            return None
        parent = pods.controller(owner)
        if parent and _type_of(parent) == _DEPLOYMENT:
            return cls(reference, owner, view.get(kinds.DEPLOYMENT, parent["name"], namespace))
        return cls(reference, owner)

    def __str__(self) -> str:
        """Return the kind and the name of the topmost owner that is known."""
        top = self._parent or self.reference
        return f"{top['kind']} {top['name']}"

    @property
    def _parent(self) -> Tree | None:
        return pods.controller(self.owner) if self.owner else None

    @property
    def is_service(self) -> bool:
        """Whether it is known to replace one pod and leave the others alone.

        A controller above a StatefulSet, such as a LeaderWorkerSet, may restart all its pods when it loses one.
        """
        is_replicated = self.owner is not None and _type_of(self.reference) in _REPLICATORS
        return is_replicated and (self._parent is None or self.deployment is not None)

    @property
    def is_rolling_out(self) -> bool:
        """Whether some pods are of an earlier template, so that a replacement may run something else."""
        workload = self.deployment or self.owner
        status = dig(workload, "status", {})
        if dig(workload, "metadata.generation", 0) > status.get("observedGeneration", 0):
            return True
        if dig(workload, "kind") == kinds.DAEMON_SET.kind:
            return bool(status.get("updatedNumberScheduled", 0) < status.get("currentNumberScheduled", 0))
        has_revisions = dig(workload, "kind") in (kinds.DEPLOYMENT.kind, kinds.STATEFUL_SET.kind)
        return has_revisions and status.get("updatedReplicas", 0) < status.get("replicas", 0)

    def members(self, in_namespace: list[Tree]) -> list[Tree]:
        """Return those of the pods that it controls."""
        return [pod for pod in in_namespace if dig(pods.controller(pod), "uid") == self.reference["uid"]]

    def next_pod(self, view: RestartView, pod: Tree) -> Tree:
        """Return the pod's replacement for a dry run. Without a template to go by, it has only its labels and image."""
        template = dig(self.owner, "spec.template")
        if not dig(template, "spec.containers"):
            sampler = Sampler(view.spec.probe_image, view.installed.kai.scheduler_name, view.webhooks, {})
            return sampler.like(pod)
        spec = copy.deepcopy(template["spec"])
        claims = [objects.name(each) for each in dig(self.owner, "spec.volumeClaimTemplates", [])]
        spec["volumes"] = [
            *(
                {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{objects.name(pod)}"}}
                for name in claims
            ),
            *(each for each in spec.get("volumes", ()) if each["name"] not in claims),
        ]
        metadata = {
            "name": "aliquot-dry-run",
            "namespace": objects.namespace(pod),
            "labels": dict(dig(template, "metadata.labels", {})),
            "annotations": dict(dig(template, "metadata.annotations", {})),
            # To block an owner's deletion takes a right over the owner.
            "ownerReferences": [self.reference | {"blockOwnerDeletion": False}],
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _type_of(reference: Tree) -> tuple[str, str]:
    return reference["apiVersion"], reference["kind"]
