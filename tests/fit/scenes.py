"""Turns each scenario of `aliquot why` back into the manifest that was applied, and the cluster before that."""

import copy
from typing import NamedTuple

from aliquot.kube import kinds
from aliquot.upstream.pod_keys import TOPOLOGY_ANNOTATIONS
from aliquot.util.trees import dig
from aliquot.why.target import Target
from tests.fit import support
from tests.why.scenarios import SCENARIOS
from tests.why.world import World

_WRITTEN_LATER = ("pod-group-name", "received-resource-type", "runai/shared-gpu-configmap", "runai-gpu-group")


class Scene(NamedTuple):
    id: str
    world: World
    """The cluster without the workload."""
    manifest: dict


def as_written(pod):
    """Return a pod of a World as its author wrote it, without what KAI, the isolator and the kubelet added."""
    metadata, spec = copy.deepcopy(pod["metadata"]), copy.deepcopy(pod["spec"])
    was_admitted = "nvidia.com/container." in str(metadata) and "gpu-fraction" in metadata["annotations"]
    is_grouped = metadata["annotations"].get("pod-group-name") == f"pg-{metadata['name']}"

    def is_added(key):
        is_binders = key.endswith(".gpus.devices") or (was_admitted and key.endswith(".gpu-memory.request"))
        return is_binders or (key in _WRITTEN_LATER and (is_grouped or key != "pod-group-name"))

    written = {
        field: {key: value for key, value in metadata[field].items() if not is_added(key)}
        for field in ("labels", "annotations")
    }
    for key in ("nodeName", "volumes", *(["runtimeClassName"] if was_admitted else [])):
        spec.pop(key, None)
    for container in spec["containers"]:
        container["env"] = [each for each in container.get("env", []) if "value" in each]
        container.setdefault("image", support.IMAGE)
        for key in ("envFrom", "volumeMounts"):
            container.pop(key, None)
    return {"metadata": written, "spec": spec}


def scene_of(name):
    scenario = SCENARIOS[name]
    world = scenario.world()
    target = Target.parse(world.target)
    own = [
        item
        for (kind, space, _), item in world.items.items()
        if space == target.namespace and kind is kinds.POD
    ]
    owner = next(
        (
            item
            for (kind, space, _), item in world.items.items()
            if space == "team" and "template" in item.get("spec", {})
        ),
        None,
    )
    if name in MANIFESTS:
        manifest = MANIFESTS[name](world)
    elif owner:
        # Where one replica of several is at fault, that is the second.
        made = (
            as_written(own[len(own) // 2])
            if own
            else support.template(**_arguments(owner["spec"]["template"]))
        )
        manifest = support.workload(owner["kind"], made, annotations=owner["metadata"].get("annotations"))
    else:
        manifest = {
            "apiVersion": "v1",
            "kind": "Pod",
            **as_written(world.items[kinds.POD, target.namespace, target.name]),
        }
        manifest["metadata"] |= {"name": target.name, "namespace": target.namespace}
    for (kind, _, _), item in world.items.items():
        for field, value in (
            dig(item, "spec.topologyConstraint", {}).items() if kind is kinds.POD_GROUP else ()
        ):
            manifest["metadata"]["annotations"][TOPOLOGY_ANNOTATIONS[field]] = value
    kept = (kinds.RESOURCE_QUOTA, kinds.NAMESPACE, kinds.RESOURCE_CLAIM)
    world.items = {
        key: item for key, item in world.items.items() if key[1] != target.namespace or key[0] in kept
    }
    return Scene(scenario.id, world, manifest)


def _arguments(made):
    return {"request": dig(made, "metadata.annotations", {})} | {
        key: value for key, value in made["spec"].items() if key != "containers"
    }


def _restricted(world):
    world.add(
        kinds.NAMESPACE, "team", metadata={"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    )
    return support.workload("Deployment")


def _over_resource_quota(world):
    world.add(kinds.RESOURCE_QUOTA, "gpus", "team", spec={"hard": {"requests.nvidia.com/gpu": "1"}})
    return support.workload("Deployment", support.template({}, gpus=2))


def _one_to_a_node(_):
    term = {"labelSelector": {"matchLabels": {"app": "api"}}, "topologyKey": "nvidia.com/gpu.present"}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return support.workload("Deployment", support.template(affinity=apart), replicas=2)


def _sharing_is_off(world):
    world.config(admission={"gpuSharing": False})
    return support.workload("Deployment")


def _cron_job_with_a_misspelt_queue(_):
    job = {"metadata": {"labels": {"kai.scheduler/queue": "visoin"}}, "spec": support.workload("Job")["spec"]}
    return support.custom("batch/v1", "CronJob", schedule="0 0 29 2 *", jobTemplate=job)


MANIFESTS = {
    "idle_cron_job_names_a_queue_that_is_not_there": _cron_job_with_a_misspelt_queue,
    "deployment_is_scaled_to_zero": lambda _: support.workload("Deployment", replicas=0),
    "job_is_suspended": lambda _: support.workload("Job", suspend=True),
    "deployment_was_created_paused": lambda _: support.workload("Deployment", paused=True),
    "secret_is_missing": lambda _: support.pod(**support.mounting_secret("hub-login")),
    "gang_is_short_of_pods": lambda _: support.gang(1, 3),
    "gang_is_too_large": lambda _: support.gang(4, 4, support.template({}, gpus=1)),
    "scheduler_has_a_reason_that_is_not_modelled": _one_to_a_node,
    "admission_refuses_the_container_name": lambda _: support.workload(
        "Job", support.template(support.HALF | {"gpu-fraction-container-name": "x"})
    ),
    "admission_says_that_sharing_is_off": _sharing_is_off,
    "namespace_forbids_host_paths": _restricted,
    "resource_quota_is_spent": _over_resource_quota,
    "service_account_is_missing": lambda _: support.workload(
        "Deployment", support.template(serviceAccountName="api")
    ),
    "annotation_was_added_to_a_running_pod": lambda _: support.pod(nodeName="gpu-1"),
    "class_is_missing_and_the_events_have_expired": lambda _: support.workload(
        "StatefulSet", support.template(runtimeClassName="absent")
    ),
}
"""These scenarios hold only the symptom, such as a message, so each gets a manifest that causes it."""

BY_MANIFEST = {
    *("wrong-scheduler", "request-invalid", "request-misplaced", "request-misspelt", "request-unit"),
    *("request-unsupported", "request-ignored", "scheduling-gated", "namespace-skipped", "sharing-disabled"),
    *("gang-incomplete", "gang-does-not-fit", "queue-parent-missing", "queue-missing", "queue-cycle"),
    *("queue-not-leaf", "queue-limit-zero", "queue-limit", "parent-queue-limit", "queue-quota"),
    *(
        "queue-label-ignored",
        "double-sharing",
        "slice-not-whole-gpu",
        "no-matching-node",
        "taint-not-tolerated",
    ),
    *(
        "gpus-not-offered",
        "request-too-large",
        "gpus-full",
        "node-full",
        "no-node-fits",
        "runtime-class-needed",
    ),
    *(
        "share-in-wrong-container",
        "not-capped",
        "gpu-without-request",
        "cap-in-doubt",
        "runtime-class-missing",
    ),
    *("pod-security", "resource-quota", "pod-refused", "workload-suspended", "pod-group-missing"),
    *(
        "config-map-quota",
        "shard-missing",
        "queue-in-other-shard",
        "topology-missing",
        "volume-source-missing",
    ),
}
"""The causes that a manifest can bring about on a cluster where nothing is broken."""

NEEDS_DRY_RUN = {"pod-security", "resource-quota", "pod-refused", "volume-source-missing"}
"""Only an API server shows these, so only the lab's test has them."""

AFTERWARDS = {
    *("binding", "bind-failed", "reservation-not-ready", "pod-not-grouped", "starting", "start-stuck"),
    *(
        "image-pull-failed",
        "container-failing",
        "container-restarting",
        "kubelet-refused",
        "pod-evicted",
        "pod-failed",
        "job-failed",
    ),
    *("pod-terminating", "node-down", "cdi-device-unresolvable", "cdi-bypassed", "runtime-handler-missing"),
    *("over-memory-limit", "seen-uncapped", "gpu-over-bookings", "webhook-down"),
    *(
        "gpu-memory-limit",
        "gpu-card-full",
        "gpu-out-of-memory",
        "pods-replaced",
        "queue-deleted",
        "claim-not-prepared",
        "reservation-refused",
    ),
}
"""The scenarios of these causes have their evidence on a pod that exists, or in a refusal that a World cannot give."""

ONLY_ON_THE_POD = {
    "job_has_a_parallelism_of_zero",
    "daemon_set_selects_no_node",
    "less_than_a_node_is_left_under_the_limit",
    "last_node_under_the_limit_is_for_other_pods",
    "only_another_node_pool_is_at_its_limit",
    "autoscaler_does_nothing",
    "limit_was_raised_in_its_config_map",
    "reservation_pod_logs_that_nvml_is_missing",
    "fraction_without_a_class_under_cdi",
    "bind_meets_no_label",
    "hami_pod_on_a_node_without_the_label",
    "nri_plugin_deleted_the_class",
    "reservation_pod_inherits_a_toleration_that_runs_out",
    "rollout_is_refused_while_the_old_pod_runs",
    "old_pod_has_the_mistake_that_the_template_has_mended",
}
"""The same holds for these single scenarios: with the pod gone, their World is a healthy one."""

UNDECIDED = {"claim_template_is_missing", "no_rack_holds_the_gang"}
"""These rest on a constraint that a prediction does not work out, so it must answer that it could not tell."""

PREDICTABLE = [
    name
    for name, each in SCENARIOS.items()
    if each.id not in AFTERWARDS and name not in ONLY_ON_THE_POD | UNDECIDED
]
