"""The objects that the suite creates."""

import math
from dataclasses import dataclass

from aliquot.nodes import GPU_RESOURCE
from aliquot.pods import SCHEDULER_NAME
from aliquot.spec import Spec
from aliquot.trees import Tree

NAMESPACE = QUEUE = "aliquot-conformance"
RUN_LABEL = "aliquot.dev/conformance-run"
TEMPORARY_LABEL = "aliquot.dev/temporary"
"""On a namespace or queue that the suite made, and may therefore remove."""
STEPS_ANNOTATION = "aliquot.dev/probe-steps"

# A pod that is never bound has no deadline, so the delay must outlast even a forgotten one.
_PREEMPTION_DELAY = "87600h"
_UNPRIVILEGED_USER = 65532


def namespace(pod_security: str) -> Tree:
    labels = {TEMPORARY_LABEL: "true", "pod-security.kubernetes.io/enforce": pod_security}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}


def queue() -> Tree:
    """A queue that is owed nothing, so that it never reclaims from a tenant, and may use what is idle."""
    nothing_owed = {"quota": 0, "overQuotaWeight": 0, "limit": -1}
    return {
        "apiVersion": "scheduling.run.ai/v2",
        "kind": "Queue",
        "metadata": {"name": QUEUE, "labels": {TEMPORARY_LABEL: "true"}},
        "spec": {"resources": dict.fromkeys(("gpu", "cpu", "memory"), nothing_owed)},
    }


def config_map_name(run_id: str) -> str:
    return f"probe-{run_id}"


def tolerations(spec: Spec) -> list[Tree]:
    found = [{"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}]
    for pool in spec.pools:
        found += [toleration for toleration in pool.tolerations if toleration not in found]
    return found


@dataclass(frozen=True)
class ProbeManifests:
    """What all probe pods of one run have in common."""

    spec: Spec
    run_id: str
    life_seconds: float
    whole_gpu_runtime_class: str | None = None
    """KAI sets a fraction's runtime class, but not a whole-GPU pod's."""
    platform_assigns_user: bool = False

    def config_map(self, source: str) -> Tree:
        metadata = self._metadata(config_map_name(self.run_id))
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"probe.py": source}}

    def pod(self, name: str, fraction: float | None, node: str | None = None) -> Tree:
        """A probe that asks for a fraction, or with None for a whole GPU. It is idle until it gets a step."""
        metadata = self._metadata(f"{name}-{self.run_id}")
        metadata["labels"] |= {"kai.scheduler/queue": QUEUE, "kai.scheduler/preemptibility": "preemptible"}
        metadata["annotations"] = {"kai.scheduler/preemption-delay": _PREEMPTION_DELAY, STEPS_ANNOTATION: ""}
        container = self._container()
        spec = {
            "schedulerName": SCHEDULER_NAME,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": math.ceil(self.life_seconds),
            "terminationGracePeriodSeconds": 5,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "imagePullSecrets": [{"name": secret} for secret in self.spec.pull_secrets],
            "tolerations": tolerations(self.spec),
            "securityContext": {
                "runAsNonRoot": True,
                "seccompProfile": {"type": "RuntimeDefault"},
                **({} if self.platform_assigns_user else {"runAsUser": _UNPRIVILEGED_USER}),
            },
            "containers": [container],
            "volumes": self._volumes(),
        }
        if fraction is not None:
            metadata["annotations"]["gpu-fraction"] = str(fraction)
        else:
            container["resources"]["limits"][GPU_RESOURCE] = "1"
            if self.whole_gpu_runtime_class:
                spec["runtimeClassName"] = self.whole_gpu_runtime_class
        if node:
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            spec["affinity"] = {"nodeAffinity": required}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _metadata(self, name: str) -> Tree:
        return {"name": name, "namespace": NAMESPACE, "labels": {RUN_LABEL: self.run_id}}

    def _container(self) -> Tree:
        options = ["--steps-file", "/steps/list", "--deadline", f"{self.life_seconds:g}"]
        return {
            "name": "probe",
            "image": self.spec.probe_image,
            "command": ["python3", "-u", "/probe/probe.py", *options],
            "env": [
                {"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "compute,utility"},
                {"name": "CUDA_CACHE_DISABLE", "value": "1"},
            ],
            "resources": {"requests": {"cpu": "10m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": True,
            },
            "volumeMounts": [
                {"name": "probe", "mountPath": "/probe", "readOnly": True},
                {"name": "steps", "mountPath": "/steps", "readOnly": True},
                {"name": "tmp", "mountPath": "/tmp"},
            ],
        }

    def _volumes(self) -> list[Tree]:
        steps = {"path": "list", "fieldRef": {"fieldPath": f"metadata.annotations['{STEPS_ANNOTATION}']"}}
        return [
            {"name": "probe", "configMap": {"name": config_map_name(self.run_id)}},
            {"name": "steps", "downwardAPI": {"items": [steps]}},
            {"name": "tmp", "emptyDir": {}},
        ]
