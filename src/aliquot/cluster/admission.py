"""Finds what admission does to a half-GPU pod, by a dry run that stores nothing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

from aliquot.kube import ApiError, Cluster
from aliquot.kube.failures import WEBHOOK_DENIED, WEBHOOK_UNREACHABLE
from aliquot.model.modes import Mode
from aliquot.upstream import pod_keys
from aliquot.upstream.kube_messages import AGAINST_RUNTIME_CLASS, INVALID, KAI_POD_WEBHOOK, MISSING_OBJECT
from aliquot.upstream.object_names import ISOLATOR_VOLUME
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

KAI_REFUSAL = re.compile(f"{KAI_POD_WEBHOOK} {WEBHOOK_DENIED}")
MAIN_CONTAINER = "main"

_DECISIONS = (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY)
"""The statuses with which RBAC, quotas, admission policies and webhooks refuse."""


@dataclass(frozen=True)
class Admission:
    """The API server's answer to the dry run of a pod."""

    pod: Tree | None
    """The pod as it would be stored; None if it was refused."""
    refusal: str = ""
    status: int = HTTPStatus.FORBIDDEN
    """The HTTP status of the refusal."""

    @property
    def is_refused_by_kai(self) -> bool:
        """Return whether KAI's webhook was reached and refused the pod."""
        return bool(KAI_REFUSAL.search(self.refusal))

    @property
    def is_refused_by_policy(self) -> bool:
        """Return whether the cluster's own rules refused the pod, which hides what KAI and the isolator did.

        The status decides, so a refusal in unknown words counts as one of these and holds up no gate.
        """
        if not self.refusal or self.is_refused_by_kai:
            return False
        if WEBHOOK_DENIED in self.refusal:  # another webhook, which may choose any status
            return True
        signs = (WEBHOOK_UNREACHABLE, INVALID, *AGAINST_RUNTIME_CLASS)
        is_broken = any(sign in self.refusal for sign in signs) or MISSING_OBJECT.search(self.refusal)
        return self.status in _DECISIONS and not is_broken

    @property
    def has_isolator_mount(self) -> bool:
        """Return whether the HAMi isolator added its volume to the pod."""
        # Pod Security judges the mutated pod, so its refusal of the host path also shows the mutation.
        volumes = [volume["name"] for volume in dig(self.pod, "spec.volumes", [])]
        return ISOLATOR_VOLUME in volumes or ISOLATOR_VOLUME in self.refusal

    @property
    def mode(self) -> Mode | None:
        """Return the sharing mode that KAI's answer shows, or None if KAI did not answer."""
        if self.pod is None:
            return Mode.DISABLED if self.is_refused_by_kai else None
        variables = {entry["name"] for each in objects.containers(self.pod) for entry in each.get("env", [])}
        if pod_keys.HAMI_LIMIT in variables:
            return Mode.HAMI_CORE
        uses_config_map = pod_keys.CONFIG_MAP_ANNOTATION in objects.annotations(self.pod)
        return Mode.NON_MEMORY_ENFORCED if uses_config_map else Mode.NV_FRACTIONS


def try_half_gpu_pod(
    cluster: Cluster,
    namespace: str,
    image: str,
    *,
    scheduler: str = pod_keys.SCHEDULER_NAME,
    isolate: bool = False,
) -> Admission:
    """Dry-run a half-GPU pod. Without `isolate` it opts out of the isolator, to meet Pod Security `restricted`."""
    annotations = {pod_keys.FRACTION_ANNOTATION: "0.5"} | (
        {} if isolate else {pod_keys.ISOLATOR_INJECT_ANNOTATION: "false"}
    )
    return dry_run(cluster, fraction_pod(namespace, image, annotations, scheduler))


def dry_run(cluster: Cluster, pod: Tree) -> Admission:
    """Return the API server's answer to the pod. Nothing is stored."""
    try:
        return Admission(cluster.create(pod, dry_run=True))
    except ApiError as error:
        return Admission(None, error.message, error.status)


def fraction_pod(namespace: str, image: str, annotations: Mapping[str, str], scheduler: str) -> Tree:
    """Return a small pod for a dry run. It names its container, and meets Pod Security `restricted`."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            # KAI names the pod's ConfigMap after the pod; with only a generateName that name is invalid.
            "name": "aliquot-dry-run",
            "namespace": namespace,
            "annotations": {pod_keys.CONTAINER_NAME_ANNOTATION: MAIN_CONTAINER, **annotations},
        },
        "spec": {
            "schedulerName": scheduler,
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [
                {
                    "name": MAIN_CONTAINER,
                    "image": image,
                    "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}},
                    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
                }
            ],
        },
    }
