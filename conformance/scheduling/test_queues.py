"""Checks limits, quotas and reclaim, among the suite's own queues."""

import math
from dataclasses import replace
from functools import partial

from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.kube import kinds
from aliquot.suite import (
    SHARING,
    CheckResult,
    CheckScope,
    Failed,
    GpuNeed,
    NodeUnderTest,
    OptIn,
    ProbeSpec,
    Untested,
    check,
)
from aliquot.suite.gpu import workloads
from aliquot.suite.gpu.small_fractions import bookable_mib
from aliquot.suite.pods import manifests
from aliquot.suite.pods.manifests import LIMITED_QUEUE, OWED_QUEUE
from aliquot.suite.waiting import TimedOut
from aliquot.upstream.pod_keys import (
    DELAY_ANNOTATION,
    NON_PREEMPTIBLE,
    OVER_LIMIT,
    OVER_QUOTA,
    PREEMPTIBILITY_LABEL,
    QUEUE_LABEL,
    SCHEDULER_NAME,
)
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.util.wording import some

scheduling = partial(check, modes=SHARING, scope=CheckScope.ONE_NODE)


@scheduling(
    "scheduling.queue-limit",
    "A queue with a limit of one fraction runs one, and holds back the next.",
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_queues_limit_holds(node: NodeUnderTest, result: CheckResult) -> None:
    share = node.any_fraction(pods=2)
    request = read_gpu_request({"metadata": {"annotations": share.annotations}})
    portion = math.ceil(100 * request.share_of(bookable_mib(node.card_mib))) / 100  # as a queue is charged
    node.workspace.provide_queue(manifests.queue(LIMITED_QUEUE, gpu_limit=portion))
    limited = replace(share, labels={QUEUE_LABEL: LIMITED_QUEUE})
    first = node.place(limited)

    second, reasons = workloads.refused_for(node, limited)

    first.confirm_alive()
    result.record(
        node=node.name, limit_gpus=portion, bound_gpus=portion * (2 if second.node else 1), reasons=reasons
    )
    result.expect(
        not second.node,
        f"a queue with a limit of {portion:g} GPUs got two fractions of that size on {node.name}.",
        "Check KAI's scheduler.",
    )
    if OVER_LIMIT not in reasons:
        raise Untested(f"{second} stayed Pending for {some(reasons)}, and not for its queue's limit.")
    result.passed(f"{first} was bound, and {second} was held back as OverLimit")


@scheduling(
    "scheduling.non-preemptible-quota",
    "Only a preemptible fraction may exceed its queue's quota.",
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_non_preemptible_pod_needs_quota(node: NodeUnderTest, result: CheckResult) -> None:
    share = node.any_fraction(pods=2)
    preemptible = node.place(share)

    non_preemptible, reasons = workloads.refused_for(
        node, replace(share, labels={PREEMPTIBILITY_LABEL: NON_PREEMPTIBLE})
    )

    result.record(node=node.name, quota_gpus=0, reasons=reasons)
    result.expect(
        not non_preemptible.node,
        f"a non-preemptible fraction was bound on {node.name}, although its queue has quota 0.",
        "Check KAI's scheduler.",
    )
    if OVER_QUOTA not in reasons:
        raise Untested(
            f"{non_preemptible} stayed Pending for {some(reasons)}, and not for its queue's quota."
        )
    result.passed(f"with quota 0, {preemptible} was bound and a non-preemptible fraction was held back")


@check(
    "scheduling.reclaim",
    "A queue that is owed a GPU takes it back from one that is over its quota.",
    scope=CheckScope.ONE_NODE,
    opt_in=OptIn.RECLAIM,
    whole_gpus=True,
)
def test_a_queue_reclaims_its_quota(node: NodeUnderTest, result: CheckResult) -> None:
    def wait_on() -> bool:
        confirm_nobody_can_lose(node)
        return False

    confirm_nobody_can_lose(node)
    gpus = node.gpu_count
    node.need_free_gpus(gpus)
    borrower = node.place(ProbeSpec("borrower", gpus=gpus))
    borrower.await_start()
    result.record(node=node.name, borrowed_gpus=gpus, quota_gpus=1)

    confirm_nobody_can_lose(node)
    node.workspace.provide_queue(manifests.queue(OWED_QUEUE, gpu_quota=1))
    try:
        owner = node.submit(ProbeSpec("owner", {DELAY_ANNOTATION: "0s"}, {QUEUE_LABEL: OWED_QUEUE}, gpus=1))
        owner.await_placement(accept_refusal=wait_on)
        survivor = node.api.get(kinds.POD, borrower.name, manifests.NAMESPACE)
    except TimedOut as late:
        raise Failed(
            f"{late}. KAI did not reclaim a GPU from {borrower}.", "Check the scheduler's actions."
        ) from None
    finally:
        node.clean_up(keep_card=False)
        node.workspace.cleaner.remove_if_temporary(kinds.QUEUE, OWED_QUEUE)

    result.expect(
        survivor is None or objects.is_deleting(survivor),
        f"{node.name}: {owner} was bound while {borrower} still holds every GPU.",
        "Check KAI's scheduler.",
    )
    result.passed(f"{owner} got one of the {gpus} GPUs that {borrower} had borrowed")


def confirm_nobody_can_lose(node: NodeUnderTest) -> None:
    """Raise Untested if KAI has a tenant. Real quota changes every queue's fair share, so any could lose."""
    tenants = [
        pod for pod in node.cluster_under_test.tenants() if dig(pod, "spec.schedulerName") == SCHEDULER_NAME
    ]
    if names := some(map(objects.full_name, tenants), 3):
        raise Untested(f"reclaim is tried only while KAI has no tenant, and it has {names}.")
