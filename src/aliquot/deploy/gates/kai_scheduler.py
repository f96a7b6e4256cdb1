"""KAI's gates pass when every service that its operator creates runs, and its webhooks answer in the right mode.

Helm returns when only the operator exists, and the Config's Ready leaves out the scheduler and the dependencies.
"""

from collections.abc import Iterator

from aliquot.cluster import listing
from aliquot.cluster.admission import try_half_gpu_pod
from aliquot.cluster.fitness import overbooking_fault
from aliquot.cluster.stack import InstalledStack, configured_mode
from aliquot.deploy.gates.enforcers import only_lacks_ready_pods
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition, missing
from aliquot.deploy.gates.workloads import Workloads, condition_met, nodes_to_check
from aliquot.kube import ApiError, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import KAI_SCHEDULER, SYSTEM_NAMESPACE, PoolKind
from aliquot.upstream import object_names
from aliquot.upstream.conditions import KAI_DEPENDENCIES
from aliquot.upstream.kube_messages import WEBHOOK_CALL_FAILED
from aliquot.upstream.node_labels import MEMORY_LABEL
from aliquot.upstream.object_names import KAI_CONFIG_NAME, KAI_OPERATOR
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

_WEBHOOKS = {
    kinds.MUTATING_WEBHOOKS: object_names.KAI_MUTATING_WEBHOOKS,
    kinds.VALIDATING_WEBHOOKS: object_names.KAI_VALIDATING_WEBHOOKS,
}
_DRY_RUN_POD = "a half-GPU pod (dry run)"


def gate(context: GateContext) -> Iterator[UnmetCondition]:
    """Yield what KAI's operator, Config, services and webhooks still lack."""
    workloads = Workloads(context, context.spec.components[KAI_SCHEDULER])
    if unmet := list(workloads.rolled_out(KAI_OPERATOR)):
        yield from unmet
        return
    subject = f"Config {KAI_CONFIG_NAME}"
    config = InstalledStack(context.cluster).kai_config
    if config is None:
        next_step = "A post-install hook creates it. Turn Helm's hooks on, or set kaiConfig.render."
        yield missing(subject, next_step)
        return
    unmet = [entry for name in _deployments(context, config) for entry in workloads.rolled_out(name)]
    unmet += condition_met(config, "Ready", subject)
    unmet += dependencies_are_met(context, config)
    yield from unmet or _webhooks_answer(context)


def _deployments(context: GateContext, config: Tree) -> list[str]:
    names = [
        name
        for section, name in object_names.KAI_DEPLOYMENTS.items()
        if dig(config, f"spec.{section}.service.enabled", name != object_names.SCALE_ADJUSTER)
    ]
    shards = [objects.name(shard) for shard in context.cluster.list(kinds.SCHEDULING_SHARD)]
    scheduler = object_names.SCHEDULER_DEPLOYMENT
    return names + [scheduler.format(shard=shard) for shard in shards or [object_names.DEFAULT_SHARD]]


def dependencies_are_met(context: GateContext, config: Tree) -> Iterator[UnmetCondition]:
    """Require KAI's dependencies, but accept a node that cannot run the fractioning daemons.

    The enforcer's gate has checked those nodes. KAI gives one reason for every missing dependency, so which one
    it is has to be read from the dependencies themselves.
    """
    subject, kind = f"Config {KAI_CONFIG_NAME}", KAI_DEPENDENCIES
    condition = objects.condition(config, kind)
    if condition.get("status") == "False" and _misses_only_fractioning_pods(context, config):
        message = " ".join(condition.get("message", "").split())
        context.remarks.append(f"{subject} reports a missing dependency: {message}")
    else:
        yield from condition_met(config, kind, subject)


def _misses_only_fractioning_pods(context: GateContext, config: Tree) -> bool:
    # Source: kai-scheduler/KAI-Scheduler@1761091b pkg/operator/operands/gpu_sharing/gpu_sharing.go
    if configured_mode(config) is not Mode.NV_FRACTIONS or _misses_prometheus(context, config):
        return False
    fractioning = InstalledStack(context.cluster).fractioning_config
    return fractioning is not None and only_lacks_ready_pods(fractioning)


def _misses_prometheus(context: GateContext, config: Tree) -> bool:
    """Return whether KAI lacks its only other dependency, the Prometheus Operator."""
    settings = dig(config, "spec.prometheus", {})
    is_needed = settings.get("enabled") and not settings.get("externalPrometheusUrl")
    return bool(is_needed) and context.cluster.get(kinds.CRD, object_names.PROMETHEUS_CRD) is None


def _webhooks_answer(context: GateContext) -> Iterator[UnmetCondition]:
    for kind, names in _WEBHOOKS.items():
        yield from (missing(f"{kind.kind} {name}") for name in names if not context.cluster.get(kind, name))
    share = {"quota": 0, "limit": 0, "overQuotaWeight": 0}
    queue = {
        "apiVersion": kinds.QUEUE.api_version,
        "kind": "Queue",
        "metadata": {"name": "aliquot-dry-run"},
        "spec": {"resources": {"gpu": share, "cpu": share, "memory": share}},
    }
    try:
        context.cluster.create(queue, dry_run=True)
    except ApiError as error:
        if not context.cluster.may("create", kinds.QUEUE.group, kinds.QUEUE.plural):
            context.remarks.append("KAI's webhooks were not tried, as this user may not make a dry run")
            return
        yield UnmetCondition(
            "a Queue (dry run)", "KAI's webhook to accept it", _without_addresses(error.message)
        )
    answer = try_half_gpu_pod(context.cluster, SYSTEM_NAMESPACE, context.spec.probe_image)
    if answer.mode is None and not answer.is_refused_by_policy:
        yield UnmetCondition(_DRY_RUN_POD, "an answer from KAI", _without_addresses(answer.refusal))


def sharing_mode(context: GateContext) -> Iterator[UnmetCondition]:
    """Require KAI's Config and its admission to be in the declared mode, on nodes that are fit for it."""
    declared = context.spec.mode
    config = InstalledStack(context.cluster).kai_config
    if config is None or configured_mode(config) is not declared:
        seen = configured_mode(config).value if config else "no Config"
        next_step = f"`aliquot values` prints the values that put KAI in {declared}."
        yield UnmetCondition(f"Config {KAI_CONFIG_NAME}", f"mode {declared}", seen, next_step)
        return
    if dig(config, "spec.global.namespaceLabelSelector") or dig(config, "spec.global.podLabelSelector"):
        context.remarks.append(
            "KAI's webhook is narrowed by a selector, so the mode was read from its Config alone"
        )
    else:
        answer = try_half_gpu_pod(context.cluster, SYSTEM_NAMESPACE, context.spec.probe_image)
        if answer.is_refused_by_policy:
            context.remarks.append(
                f"the mode was read from KAI's Config alone, as a dry run failed: {answer.refusal}"
            )
        elif answer.mode is not declared:
            seen = _without_addresses(answer.refusal) or f"that KAI handles it as in {answer.mode}"
            yield UnmetCondition(_DRY_RUN_POD, f"KAI to handle it as in the mode {declared}", seen)
    if declared is not Mode.DISABLED:
        for node in nodes_to_check(context, listing.read_nodes(context.cluster), PoolKind.FRACTIONAL)[0]:
            if "double-sharing" not in context.spec.waive and (fault := overbooking_fault(node)):
                yield UnmetCondition(
                    f"node {objects.name(node)}", "whole cards for KAI to divide", f"that {fault}"
                )
            if "gpu-memory-label" not in context.spec.waive and MEMORY_LABEL not in objects.labels(node):
                next_step = (
                    "Read the log of gpu-feature-discovery, which writes it. KAI sizes a fraction by it."
                )
                yield UnmetCondition(
                    f"node {objects.name(node)}", f"the label {MEMORY_LABEL}", "none", next_step
                )


def _without_addresses(message: str) -> str:
    """Return a connection error without its ports, which change with each try and would count as progress."""
    head, found, tail = message.partition(WEBHOOK_CALL_FAILED)
    return f"{head}: {tail.rpartition(': ')[2]}" if found else message
