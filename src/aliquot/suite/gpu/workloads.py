"""Runs Deployments and Jobs of probes, and reads KAI's reasons for leaving a pod Pending."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from aliquot.kube import kinds
from aliquot.suite.gpu import pending_risks
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.outcomes import Failed
from aliquot.suite.pods.manifests import NAMESPACE, OWNER_LABEL
from aliquot.suite.pods.probe_specs import ProbeSpec
from aliquot.suite.pods.probes import ProbePod, describe, refusal
from aliquot.suite.waiting import TimedOut, wait_for
from aliquot.upstream.pod_keys import POD_GROUP_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


@contextmanager
def running(
    node: NodeUnderTest, wrap: Callable[[Tree, int], Tree], probe_spec: ProbeSpec, size: int
) -> Iterator[list[ProbePod]]:
    """Provide a workload's pods, once KAI has bound or refused each. The workload goes when the block ends."""
    workload = node.workspace.create(wrap(node.workspace.manifest(probe_spec, node.name), size))
    with ExitStack() as stack:
        stack.callback(node.workspace.cleaner.remove_workload, workload)
        pods = _await_decisions(node, workload, size)
        yield [stack.enter_context(closing(ProbePod(node.api, pod, node.timeouts))) for pod in pods]


def refused_for(node: NodeUnderTest, probe_spec: ProbeSpec) -> tuple[ProbePod, list[str]]:
    """Submit a pod that its queue should hold back. Return it, deleted, with KAI's reasons if it was not bound."""
    with pending_risks.pending_on_purpose(node.cluster_under_test, node.name):
        probe = node.submit(probe_spec)
        try:
            probe.await_placement(accept_refusal=lambda: True)
            return probe, [] if probe.node else _await_reasons(node, probe)
        finally:
            node.remove(probe)


def _await_decisions(node: NodeUnderTest, workload: Tree, size: int) -> list[Tree]:
    name, seconds, seen = objects.name(workload), node.timeouts.placement, list[Tree]()

    def undecided(pods: list[Tree]) -> str | None:
        seen[:] = pods
        waiting = [pod for pod in pods if not dig(pod, "spec.nodeName") and not refusal(pod)]
        if len(pods) < size:
            return f"{len(pods)} of its {size} pods exist"
        return f"{objects.name(waiting[0])} is {describe(waiting[0])}" if waiting else None

    what, labels = f"KAI to decide on the {workload['kind']} {name}", f"{OWNER_LABEL}={name}"
    try:
        wait_for(node.api, what, undecided, kinds.POD, NAMESPACE, labels=labels, seconds=seconds)
    except TimedOut as late:
        if len(seen) < size:  # a quota or a policy may keep its controller from making them
            raise
        raise Failed(f"{late}.", "Check KAI's pod-grouper and scheduler.") from None
    return seen


def _await_reasons(node: NodeUnderTest, probe: ProbePod) -> list[str]:
    reasons: list[str] = []

    def unexplained(groups: list[Tree]) -> str | None:
        conditions = [each for group in groups for each in dig(group, "status.schedulingConditions", [])]
        reasons[:] = [entry["reason"] for condition in conditions for entry in condition.get("reasons", [])]
        return None if reasons else "no reason"

    what, seconds = f"KAI's reason for refusing {probe}", node.timeouts.placement
    fields = f"metadata.name={objects.annotations(probe.pod).get(POD_GROUP_ANNOTATION)}"
    wait_for(node.api, what, unexplained, kinds.POD_GROUP, NAMESPACE, fields=fields, seconds=seconds)
    return reasons
