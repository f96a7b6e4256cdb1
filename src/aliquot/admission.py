"""What admission does to a half-GPU pod, found by a dry run that stores nothing."""

from dataclasses import dataclass

from aliquot import objects, pods
from aliquot.kube import ApiError, Cluster
from aliquot.modes import Mode
from aliquot.trees import Tree, dig

ISOLATOR_VOLUME = "kai-resource-isolator-vgpu"

NO_PERMISSION = "cannot create resource"

_POLICY_MARKS = (
    NO_PERMISSION,
    "denied the request",
    "ValidatingAdmissionPolicy",
    "exceeded quota",
    "failed quota",
)


@dataclass(frozen=True)
class Admission:
    pod: Tree | None
    """The pod as it would be stored; None if it was refused."""
    refusal: str = ""

    @property
    def is_refused_by_kai(self) -> bool:
        """Refused by a decision of KAI's webhook, as against a webhook that could not be reached."""
        return 'admission webhook "admission.' in self.refusal and "denied the request" in self.refusal

    @property
    def is_refused_by_policy(self) -> bool:
        """Refused by the cluster's own rules for pods and users, which hides what KAI and the isolator did."""
        return not self.is_refused_by_kai and any(mark in self.refusal for mark in _POLICY_MARKS)

    @property
    def has_isolator_mount(self) -> bool:
        # Pod Security judges the mutated pod, so its refusal of the host path also shows the mutation.
        volumes = [volume["name"] for volume in dig(self.pod, "spec.volumes", [])]
        return ISOLATOR_VOLUME in volumes or ISOLATOR_VOLUME in self.refusal

    @property
    def mode(self) -> Mode | None:
        """The sharing mode that KAI's answer shows."""
        if self.pod is None:
            return Mode.DISABLED if self.is_refused_by_kai else None
        variables = {entry["name"] for entry in objects.containers(self.pod)[0].get("env", [])}
        if pods.HAMI_LIMIT in variables:
            return Mode.HAMI_CORE
        uses_config_map = "runai/shared-gpu-configmap" in objects.annotations(self.pod)
        return Mode.NON_MEMORY_ENFORCED if uses_config_map else Mode.NV_FRACTIONS


def try_half_gpu_pod(
    cluster: Cluster,
    namespace: str,
    image: str,
    *,
    scheduler: str = pods.SCHEDULER_NAME,
    isolate: bool = False,
) -> Admission:
    """Without `isolate` the pod opts out of the HAMi isolator, and so meets Pod Security `restricted`."""
    annotations = {"gpu-fraction": "0.5"} | ({} if isolate else {"kai-resource-isolator.io/inject": "false"})
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        # KAI names the pod's ConfigMap after the pod; with only a generateName that name is invalid.
        "metadata": {"name": "aliquot-dry-run", "namespace": namespace, "annotations": annotations},
        "spec": {
            "schedulerName": scheduler,
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [
                {
                    "name": "main",
                    "image": image,
                    "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}},
                    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
                }
            ],
        },
    }
    try:
        return Admission(cluster.create(pod, dry_run=True))
    except ApiError as error:
        return Admission(None, error.message)
