"""The faults that change the cluster or a host. Each is a context manager that undoes its change on exit."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from uuid import uuid4

from aliquot_lab.cuda.cards import occupy
from aliquot_lab.faults import hami_files, neighbours, pools, tenants, uncapped
from aliquot_lab.faults.catalogue import Fault
from aliquot_lab.faults.context import FaultContext
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import Json, dig, labels_of, name_of, namespace_of, new
from aliquot_lab.kube.selectors import REQUIRED, has_labels
from aliquot_lab.node.container import Image
from aliquot_lab.standins import images
from aliquot_lab.standins.fractioning.daemon_sets import CLIENT_LABEL
from aliquot_lab.standins.fractioning.operator import NODE_CONDITION
from aliquot_lab.standins.gpu_operator.sharing import PROFILE_LABEL
from aliquot_lab.standins.kai import names, operands, reservation
from aliquot_lab.standins.kai.settings import Settings

Broken = AbstractAsyncContextManager[object]
ISOLATOR = "projecthami/kai-resource-isolator"


def edit(kind: kinds.Kind, spec: Json) -> Callable[[FaultContext], Broken]:
    """Return a fault that merges ``spec`` into the only object of a kind."""
    return lambda context: context.patched(context.only(kind), {"spec": spec})


def scaled_down(image: str) -> Callable[[FaultContext], Broken]:
    return lambda context: context.patched(
        context.running(kinds.DEPLOYMENT, image), {"spec": {"replicas": 0}}
    )


def other_patch(tag: str) -> str:
    return re.sub(r"\d+$", lambda patch: str(abs(int(patch[0]) - 1)), tag)


def grouper_retagged(retag: Callable[[str], str], context: FaultContext) -> Broken:
    config = context.only(kinds.KAI_CONFIG)
    tag = dig(config, "spec", "podGrouper", "service", "image", "tag")
    return context.patched(config, {"spec": {"podGrouper": {"service": {"image": {"tag": retag(tag)}}}}})


def mode_drifted(context: FaultContext) -> Broken:
    config, operator = (
        context.only(kinds.KAI_CONFIG),
        context.running(kinds.DEPLOYMENT, "kai-scheduler/operator"),
    )
    version = Image.parse(operator["spec"]["template"]["spec"]["containers"][0]["image"]).version
    shares = Settings(config, None, version).mode != names.NON_MEMORY_ENFORCED
    spec: Json = {
        "admission": {"gpuSharing": shares},
        "binder": {"plugins": {"hamicore": {"enabled": False}}},
    }
    if version >= names.V18:
        spec["global"] = {"gpuSharingMode": names.NON_MEMORY_ENFORCED if shares else names.DISABLED}
    return context.patched(config, {"spec": spec})


def isolator_ca_missing(context: FaultContext) -> Broken:
    configuration = context.isolator_webhooks()
    webhooks = [
        webhook | {"clientConfig": {"service": webhook["clientConfig"]["service"]}}
        for webhook in configuration["webhooks"]
    ]
    return context.patched(configuration, {"webhooks": webhooks})


@asynccontextmanager
async def libsync_not_run(context: FaultContext) -> AsyncIterator[None]:
    """Keep the libsync DaemonSet off the hosts, and take away what it has already copied."""
    elsewhere = {
        "key": "kubernetes.io/hostname",
        "operator": "NotIn",
        "values": [host.name for host in context.hosts],
    }
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [elsewhere]}]}}}
    daemons = context.running(kinds.DAEMON_SET, ISOLATOR, "libsync")
    async with context.patched(daemons, {"spec": {"template": {"spec": {"affinity": affinity}}}}):
        with hami_files.without_files(context.hosts):
            yield


@asynccontextmanager
async def fractiond_hung(context: FaultContext) -> AsyncIterator[None]:
    """Have NRI's calls to the running fractiond come to nothing. One that starts afterwards answers again."""
    with ExitStack() as stack:
        for host in context.hosts:
            stack.enter_context(host.providing("nri_plugin", None))
        yield


def relabelled(key: str, value: str | None, context: FaultContext) -> Broken:
    labelled = [node for node in map(context.node, context.hosts) if key in labels_of(node)]
    nodes = context.needed(labelled, f"a node with the label {key}")
    return context.each_patched(nodes, {"metadata": {"labels": {key: value}}})


@asynccontextmanager
async def daemons_gone(context: FaultContext, *, were_there: bool = True) -> AsyncIterator[None]:
    context.only(kinds.FRACTIONING_CONFIG)
    async with relabelled(CLIENT_LABEL, "false", context):
        await context.settle()
        left = {
            "status": "True",
            "reason": "AllDaemonsReady",
            "message": "all gpu-fractioning daemons are ready",
        }
        for node in map(context.node, context.hosts):
            change = {"type": NODE_CONDITION} | (left if were_there else {"$patch": "delete"})
            await context.api.patch_status(node, {"conditions": [change]})
        yield


@asynccontextmanager
async def tenant_without_enforcer(context: FaultContext) -> AsyncIterator[None]:
    """Take the enforcer's daemons off the hosts, and run a fraction on each."""
    is_nv_fractions = bool(context.store.all(kinds.FRACTIONING_CONFIG))
    async with daemons_gone(context) if is_nv_fractions else libsync_not_run(context):
        await context.settle()
        async with uncapped.without_enforcer(context):
            yield


@asynccontextmanager
async def toolkit_with(changes: Json, context: FaultContext) -> AsyncIterator[None]:
    with ExitStack() as stack:
        for host in context.hosts:
            toolkit = context.needed(host.toolkit, f"a container toolkit on {host.name}")
            stack.enter_context(host.providing("toolkit", replace(toolkit, **changes)))
        yield


@asynccontextmanager
async def cards_half_taken(context: FaultContext) -> AsyncIterator[None]:
    with ExitStack() as stack:
        for host in context.hosts:
            for uuid in host.gpus:
                occupy(host.cards_dir, uuid, host.shape.gpu_memory_mib // 2)
                stack.callback(occupy, host.cards_dir, uuid, 0)
        yield


@asynccontextmanager
async def crash_loop(context: FaultContext) -> AsyncIterator[None]:
    """Replace a crashing program's pod when its fault is cleared, to spare the wait for its back-off."""
    deployment = context.running(kinds.DEPLOYMENT, images.CRASHES[context.fault])
    yield
    for pod in context.store.all(kinds.POD, namespace_of(deployment)):
        if has_labels(pod, deployment["spec"]["selector"]["matchLabels"]):
            await context.api.delete(pod)


@asynccontextmanager
async def config_missing(context: FaultContext) -> AsyncIterator[None]:
    """Delete KAI's Config and all that the operator made of it, as if there had never been one."""
    config = context.only(kinds.KAI_CONFIG)
    await context.api.delete(config)
    await context.wait_for(
        "the Config to go", lambda: not context.store.all(kinds.KAI_CONFIG), kinds.KAI_CONFIG
    )
    for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS, kinds.DEPLOYMENT, kinds.SERVICE):
        for obj in context.store.all(kind):
            if {ref["kind"] for ref in obj["metadata"].get("ownerReferences", [])} & {
                "Config",
                "SchedulingShard",
            }:
                await context.api.delete(obj)
    for name in operands.SECRETS.values():
        if secret := await context.api.get(kinds.SECRET, name, config["spec"]["namespace"]):
            await context.api.delete(secret)
    yield
    if not context.store.all(kinds.KAI_CONFIG):
        await context.api.create(new(kinds.KAI_CONFIG, name_of(config), spec=config["spec"]))
    await context.wait_for(
        "KAI's services", lambda: dig(context.only(kinds.KAI_CONFIG), "status"), kinds.KAI_CONFIG
    )


def queues_edited(context: FaultContext) -> Broken:
    queues = context.needed(context.store.all(kinds.QUEUE), "a Queue")
    return context.each_patched(queues, {"spec": {"resources": {"gpu": {"limit": None}}}})


@asynccontextmanager
async def failed_reservations(context: FaultContext) -> AsyncIterator[None]:
    """Create reservation pods that the kubelet rejects, as they ask for more GPUs than the node has."""
    settings = Settings(context.only(kinds.KAI_CONFIG), None, ())
    namespace = settings.reservation("namespace")
    async with AsyncExitStack() as stack:
        for host in [host for host in context.hosts if host.gpus] * 3:
            group, gpus = str(uuid4()), {"nvidia.com/gpu": "1000"}
            image = settings.image("binder.resourceReservation.image")
            container = {"name": reservation.CONTAINER, "image": image, "resources": {"limits": gpus}}
            labels = {"app": settings.reservation("appLabel"), names.GPU_GROUP: group}
            spec = {"nodeName": host.name, "containers": [container]}
            pod = new(kinds.POD, reservation.pod_name(host.name, group), namespace, labels=labels, spec=spec)
            await stack.enter_async_context(context.created(pod))
        yield


@asynccontextmanager
async def every_pod_mutated(context: FaultContext) -> AsyncIterator[None]:
    """Register KAI's mutating webhook again, for all pods. ``host.faults`` decides what it changes."""
    configuration = context.store.get(kinds.MUTATING_WEBHOOKS, "mutating-kai-admission")
    webhook = context.needed(configuration, "KAI's mutating webhook")["webhooks"][0]
    for_all = webhook | {"name": f"{context.fault}.policy.example.com", "matchConditions": []}
    async with context.created(new(kinds.MUTATING_WEBHOOKS, str(context.fault), webhooks=[for_all])):
        yield


@asynccontextmanager
async def wait_for_controllers(_scene: FaultContext) -> AsyncIterator[None]:
    """Change nothing, since a controller reads ``host.faults``. The injection still waits for it to act."""
    yield


EDITS: dict[Fault, Callable[[FaultContext], Broken]] = {
    Fault.OLD_TOOLKIT_ON_HOST: partial(toolkit_with, {"version": (1, 19, 0)}),
    Fault.OLD_OPERAND: edit(kinds.CLUSTER_POLICY, {"devicePlugin": {"version": "v0.19.0"}}),
    Fault.MEMORY_HOOK_DISABLED: edit(
        kinds.CLUSTER_POLICY,
        {"devicePlugin": {"env": [{"name": "CDI_DISABLE_HOOKS", "value": "apply-cuda-memory-limits"}]}},
    ),
    Fault.KAI_MISSED_CDI: edit(kinds.KAI_CONFIG, {"binder": {"cdiEnabled": False}}),
    Fault.WRONG_CRI_SOCKET: edit(
        kinds.FRACTIONING_CONFIG, {"fractioningAgent": {"criSocketPath": "/run/other/cri.sock"}}
    ),
    Fault.FRACTIONING_NO_TARGET_NODES: partial(daemons_gone, were_there=False),
    Fault.FRACTIONING_DAEMONS_GONE: daemons_gone,
    Fault.FRACTIONING_CONTROLLER_DOWN: scaled_down("gpu-fractioning/operator"),
    Fault.RETROACTIVE_ENFORCEMENT_OFF: edit(
        kinds.FRACTIONING_CONFIG, {"fractioningAgent": {"retroactiveEnforcement": False}}
    ),
    Fault.FAIL_OPEN_ON: edit(kinds.FRACTIONING_CONFIG, {"fractioningAgent": {"failOpen": True}}),
    Fault.NAMESPACE_OPTED_OUT: uncapped.namespace_opted_out,
    Fault.WEBHOOK_SELECTOR_SKIPS_NAMESPACE: partial(uncapped.webhook_skips_namespace, uncapped.by_selector),
    Fault.WEBHOOK_CONDITION_SKIPS_NAMESPACE: partial(uncapped.webhook_skips_namespace, uncapped.by_condition),
    Fault.BUSY_NODE_UNCAPPED: partial(uncapped.cards_booked_uncapped, 75),
    Fault.FULL_NODE_UNCAPPED: partial(uncapped.cards_booked_uncapped, 99),
    Fault.FRACTIOND_HUNG: fractiond_hung,
    Fault.HAMI_LIBRARY_MISSING: hami_files.library_missing,
    Fault.HAMI_LIBRARY_DAMAGED: hami_files.library_damaged,
    Fault.PRELOAD_IS_DIRECTORY: hami_files.preload_is_directory,
    Fault.LIBSYNC_NOT_RUN: libsync_not_run,
    Fault.ISOLATOR_WEBHOOK_DOWN: scaled_down(ISOLATOR),
    Fault.ISOLATOR_CA_MISSING: isolator_ca_missing,
    Fault.UNCAPPED_ON_FULL_CARD: cards_half_taken,
    Fault.FOREIGN_PROCESS_ON_CARD: cards_half_taken,
    Fault.RUNTIME_IGNORES_VISIBLE_DEVICES: partial(toolkit_with, {"trusts_variable": False}),
    Fault.MEMORY_LABEL_MISSING: wait_for_controllers,
    Fault.TIME_SLICING_ON: wait_for_controllers,
    Fault.TIME_SLICING_UNSELECTED: partial(relabelled, PROFILE_LABEL, None),
    Fault.MIG_ON: wait_for_controllers,
    Fault.KAI_CONFIG_MISSING: config_missing,
    Fault.KAI_VERSION_DRIFTED: partial(grouper_retagged, other_patch),
    Fault.KAI_RELEASE_CANDIDATE: partial(grouper_retagged, lambda tag: f"{tag}-rc.1"),
    Fault.KAI_MODE_DRIFTED: mode_drifted,
    **dict.fromkeys(images.CRASHES, crash_loop),
    Fault.POD_WEBHOOKS_MISSING: wait_for_controllers,
    Fault.QUEUES_EDITED: queues_edited,
    Fault.FAILED_RESERVATION_PODS: failed_reservations,
    Fault.PROPORTION_PLUGIN_OFF: edit(kinds.SHARD, {"plugins": {"proportion": {"enabled": False}}}),
    Fault.RECLAIM_OFF: edit(kinds.SHARD, {"actions": {"reclaim": {"enabled": False}}}),
    Fault.SCHEDULER_NAME_FORCED: every_pod_mutated,
    Fault.POOL_TAINT_MISSING: pools.untainted,
    Fault.POOL_LABEL_MISSING: pools.unlabelled,
    Fault.TOLERATIONS_INJECTED: every_pod_mutated,
    Fault.SELECTORS_DROPPED: every_pod_mutated,
    Fault.POOL_POLICY_UNBOUND: pools.policies_only_audit,
    Fault.TENANT_OPTED_OUT: tenants.opted_out,
    Fault.TENANT_PREDATES_ISOLATOR: tenants.predates_isolator,
    Fault.TENANT_CONTAINER_KEYS_ONLY: tenants.container_keys_only,
    Fault.TENANT_FAILS_OPEN: tenants.fails_open,
    Fault.TENANTS_OVERBOOKED: tenants.overbooked,
    Fault.TENANT_FRACTION_ON_SLICES: tenants.fraction_on_slices,
    Fault.TENANT_SLICE_BY_ACCIDENT: tenants.slice_by_accident,
    Fault.TENANT_OVER_LIMIT: uncapped.over_limit,
    Fault.TENANT_SIDECAR_SEES_GPUS: uncapped.sidecar_sees_gpus,
    Fault.TENANT_PROXY_TAKES_SHARE: partial(uncapped.proxy_comes_first, neighbours.BEFORE_ISOLATOR),
    Fault.TENANT_PROXY_SPLITS_CAP: partial(uncapped.proxy_comes_first, neighbours.AFTER_ISOLATOR),
    Fault.TENANT_INIT_CONTAINER_UNCAPPED: partial(uncapped.init_container_opted_out, {}),
    Fault.TENANT_NATIVE_SIDECAR_UNCAPPED: partial(
        uncapped.init_container_opted_out, {"restartPolicy": "Always"}
    ),
    Fault.TENANT_LABELLED_AS_PROBE: uncapped.labelled_as_probe,
    Fault.TENANT_ON_NODE_WITHOUT_ENFORCER: tenant_without_enforcer,
    Fault.CARDS_BOOKED: partial(tenants.cards_booked, (70, 75, 80)),
    Fault.MESH_INJECTS_FIRST: partial(neighbours.meshed, neighbours.BEFORE_ISOLATOR),
    Fault.MESH_INJECTS_AFTER_ISOLATOR: partial(neighbours.meshed, neighbours.AFTER_ISOLATOR),
    Fault.NO_PODS_IN_DEFAULT: neighbours.no_pods_in_default,
}
