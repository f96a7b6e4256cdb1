"""KAI is ready when every service that its operator creates runs, and its webhooks answer.

Helm returns when only the operator exists, and the Config's Ready leaves out the scheduler and the dependencies.
"""

from collections.abc import Iterator

from aliquot.cluster import listing
from aliquot.cluster.admission import try_half_gpu_pod
from aliquot.cluster.fitness import overbooking_fault
from aliquot.cluster.stack import InstalledStack, configured_mode
from aliquot.deploy.gates.enforcers import only_lacks_ready_pods
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition
from aliquot.deploy.gates.workloads import Workloads, condition_met, judged_nodes
from aliquot.kube import ApiError, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import KAI_SCHEDULER, SYSTEM_NAMESPACE, PoolKind
from aliquot.upstream.node_labels import MEMORY_LABEL
from aliquot.upstream.object_names import (
    DEFAULT_SHARD,
    KAI_CONFIG_NAME,
    KAI_DEPLOYMENTS,
    KAI_OPERATOR,
    SCHEDULER_DEPLOYMENT,
)
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/controller/config_controller.go
_WEBHOOKS = (
    (kinds.MUTATING_WEBHOOKS, "mutating-kai-admission"),
    (kinds.VALIDATING_WEBHOOKS, "validating-kai-admission"),
    (kinds.VALIDATING_WEBHOOKS, "kai-queue-validation-v2"),
)


def gate(look: GateContext) -> Iterator[UnmetCondition]:
    workloads = Workloads(look, look.spec.components[KAI_SCHEDULER])
    if unmet := list(workloads.rolled_out(KAI_OPERATOR)):
        yield from unmet
        return
    subject = f"Config {KAI_CONFIG_NAME}"
    config = InstalledStack(look.cluster).kai_config
    if config is None:
        advice = "A post-install hook creates it. Turn Helm's hooks on, or set kaiConfig.render."
        yield UnmetCondition(subject, "it to exist", "none", advice)
        return
    unmet = [entry for name in _deployments(look, config) for entry in workloads.rolled_out(name)]
    unmet += condition_met(config, "Ready", subject)
    unmet += dependencies_are_met(look, config)
    yield from unmet or _webhooks_answer(look)


def _deployments(look: GateContext, config: Tree) -> list[str]:
    names = [
        name
        for section, name in KAI_DEPLOYMENTS.items()
        if dig(config, f"spec.{section}.service.enabled", section != "nodeScaleAdjuster")
    ]
    shards = [objects.name(shard) for shard in look.cluster.list(kinds.SCHEDULING_SHARD)]
    return names + [SCHEDULER_DEPLOYMENT.format(shard=shard) for shard in shards or [DEFAULT_SHARD]]


def dependencies_are_met(look: GateContext, config: Tree) -> Iterator[UnmetCondition]:
    """Require KAI's dependencies, but bear a node that cannot run the fractioning daemons.

    The enforcer's gate has judged those nodes. KAI gives one reason for every missing dependency, so which one
    it is has to be read from the dependencies themselves.
    """
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/apis/kai/v1/config_types.go
    subject, kind = f"Config {KAI_CONFIG_NAME}", "DependenciesFulfilled"
    condition = objects.condition(config, kind)
    if condition.get("status") == "False" and _misses_only_fractioning_pods(look, config):
        message = " ".join(condition.get("message", "").split())
        look.remarks.append(f"{subject} reports a missing dependency: {message}")
    else:
        yield from condition_met(config, kind, subject)


def _misses_only_fractioning_pods(look: GateContext, config: Tree) -> bool:
    # Source: kai-scheduler/KAI-Scheduler@1761091b pkg/operator/operands/gpu_sharing/gpu_sharing.go
    if configured_mode(config) is not Mode.NV_FRACTIONS or _misses_prometheus(look, config):
        return False
    fractioning = InstalledStack(look.cluster).fractioning_config
    return fractioning is not None and only_lacks_ready_pods(fractioning)


def _misses_prometheus(look: GateContext, config: Tree) -> bool:
    """Return whether KAI lacks its only other dependency, the Prometheus Operator."""
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/prometheus/prometheus.go
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/common/common.go
    settings = dig(config, "spec.prometheus", {})
    is_needed = settings.get("enabled") and not settings.get("externalPrometheusUrl")
    return bool(is_needed) and look.cluster.get(kinds.CRD, "prometheuses.monitoring.coreos.com") is None


def _webhooks_answer(look: GateContext) -> Iterator[UnmetCondition]:
    for kind, name in _WEBHOOKS:
        if look.cluster.get(kind, name) is None:
            yield UnmetCondition(f"{kind.kind} {name}", "it to exist", "none")
    share = {"quota": 0, "limit": 0, "overQuotaWeight": 0}
    queue = {
        "apiVersion": kinds.QUEUE.api_version,
        "kind": "Queue",
        "metadata": {"name": "aliquot-dry-run"},
        "spec": {"resources": {"gpu": share, "cpu": share, "memory": share}},
    }
    try:
        look.cluster.create(queue, dry_run=True)
    except ApiError as error:
        if not look.cluster.may("create", kinds.QUEUE.group, kinds.QUEUE.plural):
            look.remarks.append("KAI's webhooks were not tried, as this user may not make a dry run")
            return
        yield UnmetCondition("a Queue (dry run)", "it to be accepted", _without_addresses(error.message))
    answer = try_half_gpu_pod(look.cluster, SYSTEM_NAMESPACE, look.spec.probe_image)
    if answer.mode is None and not answer.is_refused_by_policy:
        yield UnmetCondition(
            "a half-GPU pod (dry run)", "an answer from KAI", _without_addresses(answer.refusal)
        )


def sharing_mode(look: GateContext) -> Iterator[UnmetCondition]:
    """The declared mode is what KAI is configured for and what its admission does, on nodes that can take it."""
    declared = look.spec.mode
    config = InstalledStack(look.cluster).kai_config
    if config is None or configured_mode(config) is not declared:
        seen = configured_mode(config).value if config else "no Config"
        advice = f"`aliquot values` prints the values that put KAI in {declared}."
        yield UnmetCondition(f"Config {KAI_CONFIG_NAME}", f"mode {declared}", seen, advice)
        return
    if dig(config, "spec.global.namespaceLabelSelector") or dig(config, "spec.global.podLabelSelector"):
        look.remarks.append(
            "KAI's webhook is narrowed by a selector, so the mode was read from its Config alone"
        )
    else:
        answer = try_half_gpu_pod(look.cluster, SYSTEM_NAMESPACE, look.spec.probe_image)
        if answer.is_refused_by_policy:
            look.remarks.append(
                f"the mode was read from KAI's Config alone, as a dry run failed: {answer.refusal}"
            )
        elif answer.mode is not declared:
            seen = _without_addresses(answer.refusal) or f"the treatment of {answer.mode}"
            yield UnmetCondition("a half-GPU pod (dry run)", f"the treatment of {declared}", seen)
    if declared is not Mode.DISABLED:
        for node in judged_nodes(look, listing.read_nodes(look.cluster), PoolKind.FRACTIONAL)[0]:
            if "double-sharing" not in look.spec.waive and (fault := overbooking_fault(node)):
                yield UnmetCondition(
                    f"node {objects.name(node)}", "whole cards for KAI to divide", f"that {fault}"
                )
            if "gpu-memory-label" not in look.spec.waive and MEMORY_LABEL not in objects.labels(node):
                advice = "KAI sizes a fraction by it. gpu-feature-discovery writes it."
                yield UnmetCondition(
                    f"node {objects.name(node)}", f"the label {MEMORY_LABEL}", "none", advice
                )


def _without_addresses(message: str) -> str:
    """A connection error less its ever-changing ports, which would pass for progress."""
    # Source: kubernetes/apiserver@v0.34.3 pkg/admission/plugin/webhook/mutating/dispatcher.go
    head, found, tail = message.partition(": failed to call webhook")
    return f"{head}: {tail.rpartition(': ')[2]}" if found else message
