"""Checks what a pod that requests one nvidia.com/gpu really gets, in each kind of pool."""

from aliquot.model.spec import PoolKind
from aliquot.suite import (
    CheckResult,
    Failed,
    Feature,
    KnownLimit,
    NodeUnderTest,
    ProbeSpec,
    Severity,
    Untested,
    check,
)
from aliquot.suite.guarantees import CONTEXT_ALLOWANCE_MIB
from aliquot.suite.outcomes import NoFreeGpu
from aliquot.suite.pods.probes import ProbePod
from aliquot.util.wording import some
from aliquot.values import time_slicing

IDLE_MIB = 2 * CONTEXT_ALLOWANCE_MIB
"""What may be in use on a card of one's own: the pod's context, and that of the node's MPS server."""
SAMPLE_MIB = 256
SLICE = ProbeSpec("slice", gpus=1)


@check(
    "pools.exclusive",
    "A pod in an exclusive pool has a GPU to itself.",
    needs=Feature.EXCLUSIVE_POOL,
    pool_kind=PoolKind.EXCLUSIVE,
    severity=Severity.CRITICAL,
)
def test_an_exclusive_pod_has_its_card_alone(node: NodeUnderTest, result: CheckResult) -> None:
    pods = [node.whole_gpu()]
    if node.occupancy().free_gpus:
        pods.append(node.whole_gpu())

    uuids = [pod.device["uuid"] for pod in pods]
    used_mib = max(pod.device["total_mib"] - pod.device["free_mib"] for pod in pods)
    groups = [group for group in node.occupancy().groups.values() if group.uuid in uuids]
    sharers = [name for group in groups for name in (*group.tenants, *group.ours)]
    result.record(
        node=node.name, gpu_uuids=uuids, used_mib=used_mib, allowed_mib=IDLE_MIB, co_tenants=sharers
    )
    result.expect(
        len(set(uuids)) == len(pods) and not sharers,
        f"{node.name}: {pods[0]} asked for a whole GPU, and shares {uuids[0]} with {some(sharers) or pods[-1]}.",
        "Check the device plugin.",
    )
    result.expect(
        used_mib <= IDLE_MIB,
        f"{node.name}: a pod asked for a whole GPU, and {used_mib:,} MiB of it are in use already.",
        "Look for its processes with nvidia-smi on the node.",
    )
    result.passed(
        f"{' and '.join(map(str, pods))} each had a card alone, with at most {used_mib:,} MiB in use"
    )


@check(
    "pools.slice-isolation",
    "A slice of a time-sliced GPU has memory of its own.",
    needs=Feature.TIME_SLICED_POOL,
    pool_kind=PoolKind.TIME_SLICED,
)
def test_slices_are_not_isolated(node: NodeUnderTest, result: CheckResult) -> None:
    a, b, uuid = two_on_one_card(node)
    result.record(node=node.name, gpu_uuid=uuid, pods=[a.name, b.name], isolation="none")
    limit = f"{node.name}: time-slicing has no isolation. {a} and {b} both got the whole of {uuid}"
    if node.occupancy().tenants:  # nothing tells which card they are on, and even a context could be too much
        raise KnownLimit(f"{limit}. Its memory was not touched, since tenants may be on it.")

    node.open(a)
    a.step(f"allocate:mib={SAMPLE_MIB}")
    node.open(b)

    total_mib, lost_mib = b.device["total_mib"], a.device["free_mib"] - b.device["free_mib"]
    result.record(total_mib=total_mib, allocated_mib=SAMPLE_MIB, neighbour_lost_mib=lost_mib)
    if lost_mib < SAMPLE_MIB:
        raise Untested(f"{node.name}: {a} took {SAMPLE_MIB} MiB of {uuid}, which {b} did not see.")
    raise KnownLimit(f"{limit}: each sees {total_mib:,} MiB, and what one allocates the other loses.")


def two_on_one_card(node: NodeUnderTest) -> tuple[ProbePod, ProbePod, str]:
    """Return two slices on one card, and its UUID. One slice more than there are cards is sure to do."""
    cards = time_slicing.cards_of(node.cluster_under_test.nodes[node.name]) or 1
    first_on: dict[str, ProbePod] = {}
    for _ in range(cards + 1):
        if not node.occupancy().free_gpus:
            raise NoFreeGpu(f"{node.name} has too few free slices to put two on one card.")
        pod = node.place(SLICE)
        if len(seen := node.devices_in(pod)) != 1:
            raise Failed(
                f"{node.name}: {pod} asked for one slice and sees {len(seen)} GPUs.", "Check the GPU runtime."
            )
        if (first := first_on.setdefault(seen[0], pod)) is not pod:
            return first, pod, seen[0]
    raise Untested(f"{node.name}: {cards + 1} slices were on as many cards, though its label says {cards}.")
