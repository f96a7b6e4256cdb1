"""Asks a probe that has failed, and the API, what `first_broken_link` needs to know about the node."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from aliquot.cluster import pods
from aliquot.cluster.caps import fields, holds_share
from aliquot.cluster.causes import ChainEvidence, KnownCause, Places, ProbeView, Symptom, first_broken_link
from aliquot.cluster.causes.hami_core import was_missed_by_webhook
from aliquot.cluster.proofs.fingerprint import ENFORCER_DAEMONS
from aliquot.cluster.webhooks import WebhookRole, read_pod_webhooks
from aliquot.errors import AliquotError
from aliquot.kube import ApiError, kinds
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.declaration import Check
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.outcomes import CapNotHolding, CheckEnded, CheckResult, Failed, Untested
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.suite.pods.probes import CudaError, NoGpuInside, container_state
from aliquot.upstream import cap_chain
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

TRIALS = {
    "memory.vmm": KnownCause.VMM_UNCOUNTED,
    **dict.fromkeys(("memory.pool", "memory.from-pool"), KnownCause.POOLS_UNCOUNTED),
    "memory.managed": KnownCause.MANAGED_UNCOUNTED,
    **dict.fromkeys(
        ("memory.further-contexts", "memory.pool-cache", "memory.fork"), KnownCause.KEPT_MEMORY_UNCOUNTED
    ),
    "memory.per-container": KnownCause.PROCESSES_COUNTED_APART,
    **dict.fromkeys(("memory.worker-killed", "memory.worker-exited"), KnownCause.LOST_WITH_WORKER),
    "memory.exec": KnownCause.LOST_ON_EXEC,
    "memory.restart": KnownCause.LOST_ON_RESTART,
    "memory.cleared-environment": KnownCause.LOST_WITH_ENVIRONMENT,
    "memory.per-device": KnownCause.FIRST_DEVICE_ONLY,
    "memory.sm-sharing": KnownCause.SM_SHARING_UNCOUNTED,
    "memory.reuse": KnownCause.FREED_MEMORY_CHARGED,
    "memory.visible-total": KnownCause.TOTAL_NOT_LIMIT,
    "memory.guarantee": KnownCause.NO_RECLAIM,
}
"""The cause that each check singles out when it fails on a node whose containers do get their limits."""


def tries_the_cap(check_id: str) -> bool:
    """Return whether a check depends on the cap. The metrics come from an exporter, with or without one."""
    return check_id.startswith("memory.") and check_id != "memory.metrics"


@contextmanager
def explaining(check: Check, node: NodeUnderTest, result: CheckResult) -> Iterator[None]:
    """Surround a check's run on a node. If it fails, find why while its probes still run, and give it that fix.

    The outcome never changes. If no broken link is found, the check keeps its own next step.
    """
    try:
        yield
    except CheckEnded as ended:
        _explain(check, node, result, ended)
        raise


def _explain(check: Check, node: NodeUnderTest, result: CheckResult, ended: CheckEnded) -> None:
    failure = next((each for each in _behind(ended) if isinstance(each, Failed)), None)
    if not (failure and node.guarantees.caps_memory and isinstance(ended, Failed | Untested)):
        return
    if not (isinstance(failure, CapNotHolding | NoGpuInside) or tries_the_cap(check.id)):
        return
    # After a pair could not be set up, later checks get the same exception, and have no pods.
    if failure.cause is None:
        try:
            if evidence := _gather(check, node, result, failure):
                failure.cause = first_broken_link(evidence, places_of(node.cluster_under_test, evidence))
        except (CheckEnded, AliquotError) as error:
            result.record(cause_not_traced=str(error))
        except Exception as error:  # It would take the failure's place, and leave the check untested.
            result.record(cause_not_traced=f"a bug: {error!r}")
    if cause := failure.cause:
        result.cause = cause
        for each in {failure, ended}:
            each.blame(cause)


def evidence_without_probe(cluster: ClusterUnderTest, node: str, on_node: Sequence[Tree]) -> ChainEvidence:
    """Return what the API and the host show of a node's chain."""
    return ChainEvidence(
        cluster.spec.mode,
        cluster.nodes[node],
        on_node,
        tolerance_mib=cluster.guarantees.tolerance_mib(cluster.card_mib(node) or 0),
        host=cluster.host_facts.get(node, {}),
    )


def places_of(cluster: ClusterUnderTest, evidence: ChainEvidence) -> Places:
    """Return the names for a node's fix. What is installed counts, since the inventory may only have defaults."""
    declared, installed = Places.of(cluster.spec, evidence.name), cluster.installed
    folder = dig(installed.cluster_policy, "spec.toolkit.installDir", cap_chain.TOOLKIT_INSTALL_FOLDER)
    programs = f"{folder}/toolkit" if evidence.daemon(cap_chain.TOOLKIT_DAEMON_SET) else "/usr/bin"
    daemons = map(evidence.daemon, ENFORCER_DAEMONS[evidence.mode])
    volumes = fields.preload_volumes(evidence.probe.pod) if evidence.probe else []
    return replace(
        declared,
        operator=dig(installed.cluster_policy, "status.namespace", declared.operator),
        enforcer=next(map(objects.namespace, filter(None, daemons)), declared.enforcer),
        kai=cluster.kai_namespace,
        toolkit_program=posixpath.join(programs, cap_chain.TOOLKIT_PROGRAM),
        library_folder=dig(next(iter(volumes), None), "hostPath.path", declared.library_folder),
    )


def _behind(ended: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception, and then those during whose handling it was raised."""
    while ended is not None:
        yield ended
        ended = ended.__context__


def _gather(check: Check, node: NodeUnderTest, result: CheckResult, failure: Failed) -> ChainEvidence | None:
    """Return the evidence, or None if the check has no running fraction to ask."""
    cluster = node.cluster_under_test
    probes = [
        probe
        for probe in node.probes
        if holds_share(probe.pod)
        and dig(probe.pod, "status.phase") == "Running"
        and not container_state(probe.pod)
    ]
    if isinstance(failure, NoGpuInside) and failure.pod not in {probe.name for probe in probes}:
        return None
    if not probes:
        return None
    on_node = cluster.api.list(kinds.POD, fields=f"spec.nodeName={node.name},{pods.UNFINISHED}")
    evidence = evidence_without_probe(cluster, node.name, on_node)
    views = {
        probe: ProbeView(probe.pod, judgement, probe.device.get("total_mib"))
        for probe, judgement in zip(probes, cluster.judge_caps([probe.pod for probe in probes]), strict=True)
    }
    named = failure.pod if isinstance(failure, NoGpuInside) else result.evidence.get("pod")
    subject = min(probes, key=lambda probe: (probe.name != named, evidence.is_told_its_limit(views[probe])))
    view = replace(views.pop(subject), inside=subject.step("inspect"))
    symptoms = ((NoGpuInside, Symptom.NO_GPU), (CapNotHolding, Symptom.ESCAPE))
    evidence = replace(
        evidence,
        probe=view,
        symptom=next((symptom for kind, symptom in symptoms if isinstance(failure, kind)), Symptom.OTHER),
        trial=None if isinstance(failure, CudaError) else TRIALS.get(check.id),
        neighbours=list(views.values()),
    )
    return _with_webhook(cluster, evidence) if was_missed_by_webhook(view) else evidence


def _with_webhook(cluster: ClusterUnderTest, evidence: ChainEvidence) -> ChainEvidence:
    """Add the isolator's webhook to the evidence. Without the right to read it, the broken link is still known."""
    api = cluster.api
    try:
        webhooks = read_pod_webhooks(api, cluster.installed.kai.scheduler_name)
        webhook = next((each for each in webhooks if each.role is WebhookRole.ISOLATOR), None)
        # The chart gives the Deployment the name of its Service.
        service = dig(webhook.entry, "clientConfig.service") if webhook else None
        deployment = service and api.get(kinds.DEPLOYMENT, service["name"], service["namespace"])
        namespace = api.get(kinds.NAMESPACE, NAMESPACE)
    except ApiError as error:
        if error.status != 403:
            raise
        return evidence
    replicas = dig(deployment, "status.readyReplicas", 0) if deployment else None
    return replace(evidence, webhook=webhook, webhook_replicas=replicas, namespace=namespace)
