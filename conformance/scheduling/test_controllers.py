"""Checks the pods that a controller makes, and the pods of the default scheduler."""

from functools import partial

from aliquot.kube import kinds
from aliquot.suite import SHARING, CheckResult, CheckScope, Failed, GpuNeed, NodeUnderTest, ProbeSpec, check
from aliquot.suite.gpu import pending_risks, workloads
from aliquot.suite.pods import manifests
from aliquot.suite.pods.probe_specs import fraction
from aliquot.upstream.object_names import DEFAULT_SCHEDULER
from aliquot.upstream.pod_keys import CONFIG_MAP_ANNOTATION, POD_GROUP_ANNOTATION, RECEIVED_TYPE_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import Tree

scheduling = partial(check, modes=SHARING, scope=CheckScope.ONE_NODE)

KAI_MARKS = (POD_GROUP_ANNOTATION, RECEIVED_TYPE_ANNOTATION, CONFIG_MAP_ANNOTATION)


@scheduling(
    "scheduling.deployment",
    "Each replica of a Deployment gets its fraction.",
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_deployment_of_halves_runs(node: NodeUnderTest, result: CheckResult) -> None:
    share = node.any_fraction(pods=2)

    with workloads.running(node, manifests.deployment, share, size=2) as replicas:
        node.await_bound(replicas)
        seen = {pod.name: node.devices_in(pod) for pod in replicas}

    result.record(node=node.name, seen=seen)
    result.expect_none(
        (
            f"{node.name}: pod {name} sees {len(uuids)} GPUs, not 1"
            for name, uuids in seen.items()
            if len(uuids) != 1
        ),
        "Check KAI's admission and binder.",
    )
    result.passed("both replicas run, and each sees one GPU")


@scheduling("scheduling.gang", "The pods of a gang are bound all together, or not at all.")
def test_a_gang_is_bound_whole_or_not_at_all(node: NodeUnderTest, result: CheckResult) -> None:
    node.need_free_gpus(1)
    too_many = node.gpu_count + 1
    result.record(node=node.name, oversized_gang=too_many)

    with (
        pending_risks.pending_on_purpose(node.cluster_under_test, node.name),
        workloads.running(node, manifests.gang, fraction(0.6, "oversized"), too_many) as pods,
    ):
        bound = sum(bool(pod.node) for pod in pods)

    result.record(bound_of_oversized=bound)
    result.expect(
        bound == 0,
        f"{node.name}: {bound} pods of a gang of {too_many} were bound, although the gang cannot fit.",
        "Check KAI's pod-grouper and scheduler.",
    )
    node.need_free_gpus(1)
    with workloads.running(node, manifests.gang, fraction(0.5, "gang"), size=2) as pods:
        node.await_bound(pods)
    result.passed(f"a gang of 2 was bound, and no pod of a gang of {too_many} that did not fit")


@check(
    "scheduling.default-scheduler",
    "KAI leaves a pod of the default scheduler alone.",
    scope=CheckScope.ONE_NODE,
    whole_gpus=True,
    gpu_need=GpuNeed.NOTHING,
)
def test_the_default_scheduler_is_untouched(node: NodeUnderTest, result: CheckResult) -> None:
    def for_default_scheduler(pod: Tree) -> None:
        # With no requests it fits anywhere, so the default scheduler has no cause to preempt.
        pod["spec"]["schedulerName"] = DEFAULT_SCHEDULER
        pod["spec"]["containers"][0]["resources"]["requests"] = {"cpu": "0", "memory": "0"}

    probe = node.submit(ProbeSpec("ordinary", edit=for_default_scheduler))
    try:
        probe.await_placement(accept_refusal=lambda: False)
    except Failed:
        raise Failed(
            f"{node.name}: the default scheduler did not bind {probe}.", "Check kube-scheduler."
        ) from None

    marks = [f"the annotation {key}" for key in KAI_MARKS if key in objects.annotations(probe.pod)]
    if (scheduler := probe.pod["spec"]["schedulerName"]) != DEFAULT_SCHEDULER:
        marks.append(f"the scheduler {scheduler}")
    if node.api.get(kinds.BIND_REQUEST, probe.name, manifests.NAMESPACE):
        marks.append("a BindRequest")
    result.record(node=node.name, scheduler=scheduler, marks_of_kai=len(marks))
    result.expect_none(
        (f"{probe} asked for the default scheduler and got {mark}" for mark in marks),
        "Check the cluster's mutating webhooks, and KAI's pod-grouper.",
    )
    result.passed(f"the default scheduler bound {probe}, and KAI left no mark on it")
