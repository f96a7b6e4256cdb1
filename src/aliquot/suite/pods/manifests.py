"""Builds the manifests of the objects that the suite creates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from aliquot.cluster.pods import asks_for_fraction
from aliquot.kube import kinds
from aliquot.model.spec import Spec
from aliquot.suite.node_eligibility import tolerations
from aliquot.suite.pods.probe_specs import PROBE, ProbeSpec
from aliquot.upstream.cap_chain import DRIVER_PARAMETERS_FILE
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.upstream.object_names import POD_SECURITY_LABEL
from aliquot.upstream.pod_keys import (
    CACHE_DISABLE,
    CONTAINER_NAME_ANNOTATION,
    DELAY_ANNOTATION,
    DRIVER_CAPABILITIES,
    KEEP_NODE_ANNOTATIONS,
    MIN_MEMBER_ANNOTATION,
    NV_FRACTIONS_PREFIX,
    PREEMPTIBILITY_LABEL,
    PRELOAD_FILE,
    QUEUE_LABEL,
    SCHEDULER_NAME,
)
from aliquot.util.trees import Tree

NAMESPACE = QUEUE = "aliquot-conformance"
LIMITED_QUEUE = f"{QUEUE}-limited"
OWED_QUEUE = f"{QUEUE}-owed"
QUEUES = (QUEUE, LIMITED_QUEUE, OWED_QUEUE)
DRY_RUN_QUEUE = f"{QUEUE}-dry-run"
RUN_LABEL = "aliquot.dev/conformance-run"
ADMISSION_LABEL = "aliquot.dev/admits-node"
"""On what `aliquot nodes admit` makes, it has the Node's UID. The suite leaves those objects alone."""
OF_THE_SUITE = f"{RUN_LABEL},!{ADMISSION_LABEL}"
"""The label selector for the objects of every run of the suite."""
OWNER_LABEL = "aliquot.dev/conformance-workload"
TEMPORARY_LABEL = "aliquot.dev/temporary"
"""It marks a namespace or queue that the suite made, and may therefore remove."""
STEPS_ANNOTATION = "aliquot.dev/probe-steps"
PROBE_REQUESTS = {"cpu": "10m", "memory": "256Mi"}

# A pod that is never bound has no deadline, so the delay must outlast even a forgotten one.
_PREEMPTION_DELAY = "87600h"
_UNPRIVILEGED_USER = 65532


def namespace(pod_security: str, other_labels: Mapping[str, str]) -> Tree:
    """Return the suite's temporary namespace, with this Pod Security level."""
    labels = {**other_labels, TEMPORARY_LABEL: "true", POD_SECURITY_LABEL: pod_security}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}


def copy_of(secret: Tree) -> Tree:
    """Return a copy of the Secret for the suite's namespace."""
    metadata = {"name": secret["metadata"]["name"], "namespace": NAMESPACE}
    return {key: secret[key] for key in ("apiVersion", "kind", "type", "data")} | {"metadata": metadata}


def queue(name: str = QUEUE, *, gpu_quota: float = 0, gpu_limit: float = -1) -> Tree:
    """Return a queue. By default it has no quota, so it never reclaims, and may use what is idle."""
    nothing_owed = {"quota": 0, "overQuotaWeight": 0, "limit": -1}
    # KAI reclaims only for a workload that is within its queue's share of every resource.
    others = nothing_owed | {"quota": -1 if gpu_quota else 0}
    gpu = nothing_owed | {"quota": gpu_quota, "limit": gpu_limit}
    return {
        "apiVersion": kinds.QUEUE.api_version,
        "kind": "Queue",
        "metadata": {"name": name, "labels": {TEMPORARY_LABEL: "true"}},
        "spec": {"resources": {"gpu": gpu, "cpu": others, "memory": others}},
    }


def steps_annotation(container: str) -> str:
    """Return the annotation through which the probe in this container gets its steps."""
    return STEPS_ANNOTATION if container == PROBE else f"{STEPS_ANNOTATION}-{container}"


def config_map_name(run_id: str) -> str:
    return f"probe-{run_id}"


@dataclass(frozen=True)
class ProbeManifests:
    """This holds what all probe pods of one run have in common, and builds their manifests."""

    spec: Spec
    run_id: str
    life_seconds: float
    whole_gpu_runtime_class: str | None = None
    """KAI sets a fraction's runtime class, but not a whole-GPU pod's."""
    platform_assigns_user: bool = False
    namespace: str = NAMESPACE
    labels: Mapping[str, str] = field(default_factory=dict)
    """The further labels of every object, such as those that KAI is configured to select."""
    queue: str = QUEUE

    def config_map(self, source: str) -> Tree:
        """Return the ConfigMap that carries the probe's source into the pods."""
        metadata = self._metadata(config_map_name(self.run_id))
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"probe.py": source}}

    def pod(self, probe_spec: ProbeSpec, name: str, node: str | None = None) -> Tree:
        """Return a probe pod, tied to `node` if one is given. It is idle until it gets a step."""
        metadata = self._metadata(f"{name}-{self.run_id}")
        metadata["labels"] |= {
            QUEUE_LABEL: self.queue,
            PREEMPTIBILITY_LABEL: "preemptible",
            **probe_spec.labels,
        }
        no_steps = dict.fromkeys(map(steps_annotation, probe_spec.containers), "")
        metadata["annotations"] = {
            DELAY_ANNOTATION: _PREEMPTION_DELAY,
            **KEEP_NODE_ANNOTATIONS,
            **no_steps,
            **probe_spec.annotations,
        }
        spec = {
            "schedulerName": SCHEDULER_NAME,
            "restartPolicy": "Never",
            "activeDeadlineSeconds": math.ceil(self.life_seconds),
            "terminationGracePeriodSeconds": 2,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "imagePullSecrets": self.spec.pull_secret_references,
            "tolerations": tolerations(self.spec),
            "securityContext": {
                "runAsNonRoot": True,
                "seccompProfile": {"type": "RuntimeDefault"},
                **({} if self.platform_assigns_user else {"runAsUser": _UNPRIVILEGED_USER}),
            },
            "containers": [
                self._container(each, probe_spec.gpus * (each == PROBE)) for each in probe_spec.containers
            ],
            "volumes": self._volumes(probe_spec.containers),
        }
        if probe_spec.gpus and self.whole_gpu_runtime_class:
            spec["runtimeClassName"] = self.whole_gpu_runtime_class
        if node:
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            spec["affinity"] = {"nodeAffinity": required}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        if probe_spec.edit:
            probe_spec.edit(pod)
        _name_the_container(pod)
        return pod

    def _metadata(self, name: str) -> Tree:
        return {"name": name, "namespace": self.namespace, "labels": {**self.labels, RUN_LABEL: self.run_id}}

    def _container(self, name: str, gpus: int) -> Tree:
        options = ["--steps-file", f"/steps/{name}", "--deadline", f"{self.life_seconds:g}"]
        options += [f"--file=preload={PRELOAD_FILE}", f"--file=driver_parameters={DRIVER_PARAMETERS_FILE}"]
        limits = {"memory": "1Gi"} | ({GPU_RESOURCE: str(gpus)} if gpus else {})
        return {
            "name": name,
            "image": self.spec.probe_image,
            "command": ["python3", "-u", "/probe/probe.py", *options],
            "env": [
                {"name": DRIVER_CAPABILITIES, "value": "compute,utility"},
                {"name": CACHE_DISABLE, "value": "1"},
            ],
            "resources": {"requests": dict(PROBE_REQUESTS), "limits": limits},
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

    def _volumes(self, containers: tuple[str, ...]) -> list[Tree]:
        steps = [
            {"path": each, "fieldRef": {"fieldPath": f"metadata.annotations['{steps_annotation(each)}']"}}
            for each in containers
        ]
        return [
            {"name": "probe", "configMap": {"name": config_map_name(self.run_id)}},
            {"name": "steps", "downwardAPI": {"items": steps}},
            {"name": "tmp", "emptyDir": {}},
        ]


def _name_the_container(pod: Tree) -> None:
    """Name the container that gets the fraction, or else a proxy that a mesh puts first would get it.

    Every version of KAI reads this annotation, and the isolator reads no other. A per-container key for another
    container is left to speak for itself, so that a pod made to break an admission rule breaks only that one.
    """
    annotations, first = pod["metadata"].get("annotations", {}), pod["spec"]["containers"][0]["name"]
    keys = [key for key in annotations if key.startswith(NV_FRACTIONS_PREFIX)]
    if asks_for_fraction(pod) and all(key.startswith(f"{NV_FRACTIONS_PREFIX}{first}.") for key in keys):
        annotations.setdefault(CONTAINER_NAME_ANNOTATION, first)


def make_restartable(pod: Tree) -> None:
    """Let a probe take the step `restart`. Its /tmp outlives the container, and holds its place in the steps."""
    pod["spec"]["restartPolicy"] = "OnFailure"
    pod["spec"]["containers"][0]["command"] += ["--state-file", "/tmp/probe-state"]


def deployment(pod: Tree, replicas: int) -> Tree:
    """Return a Deployment of the pod. Its pods cannot expire, so after a killed run the next removes them."""
    del pod["spec"]["activeDeadlineSeconds"]
    for key in KEEP_NODE_ANNOTATIONS:  # a forgotten pod would keep its node for ever
        pod["metadata"]["annotations"].pop(key, None)
    pod["spec"]["restartPolicy"] = "Always"
    selector = {"matchLabels": {OWNER_LABEL: pod["metadata"]["name"]}}
    return _workload("apps/v1", "Deployment", pod, {"replicas": replicas, "selector": selector})


def gang(pod: Tree, size: int) -> Tree:
    """Return a Job of the pod, whose pods KAI must bind all together or not at all."""
    life = pod["spec"]["activeDeadlineSeconds"]
    terms = {"parallelism": size, "completions": size, "backoffLimit": 0, "activeDeadlineSeconds": life}
    job = _workload("batch/v1", "Job", pod, terms | {"ttlSecondsAfterFinished": 0})
    job["metadata"]["annotations"][MIN_MEMBER_ANNOTATION] = str(size)
    return job


def _workload(api_version: str, kind: str, pod: Tree, terms: Tree) -> Tree:
    """Wrap the pod. The owner repeats its labels and delay, because KAI reads the top owner's first."""
    metadata = pod["metadata"]
    marks = {
        "labels": metadata["labels"] | {OWNER_LABEL: metadata["name"]},
        "annotations": metadata["annotations"],
    }
    delay = {DELAY_ANNOTATION: metadata["annotations"][DELAY_ANNOTATION]}
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": metadata | {"annotations": delay},
        "spec": terms | {"template": {"metadata": marks, "spec": pod["spec"]}},
    }
