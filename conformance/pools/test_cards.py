"""What a pod that asks for one nvidia.com/gpu really gets, in each kind of pool."""

from aliquot.model.spec import PoolKind
from aliquot.suite import CheckResult, Failed, Feature, KnownLimit, NodeUnderTest, ProbeSpec, Untested, check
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
    "A pod in an exclusive pool has its card alone.",
    needs=Feature.EXCLUSIVE_POOL,
    pool_kind=PoolKind.EXCLUSIVE,
)
def test_an_exclusive_pod_has_its_card_alone(bench: NodeUnderTest, finding: CheckResult) -> None:
    pods = [bench.whole_gpu()]
    if bench.survey().free_gpus:
        pods.append(bench.whole_gpu())

    uuids = [pod.device["uuid"] for pod in pods]
    used_mib = max(pod.device["total_mib"] - pod.device["free_mib"] for pod in pods)
    groups = [group for group in bench.survey().groups.values() if group.uuid in uuids]
    sharers = [name for group in groups for name in (*group.tenants, *group.ours)]
    finding.record(
        node=bench.node, gpu_uuids=uuids, used_mib=used_mib, allowed_mib=IDLE_MIB, co_tenants=sharers
    )
    finding.expect(
        len(set(uuids)) == len(pods) and not sharers,
        f"{bench.node}: {pods[0]} asked for a whole GPU, and shares {uuids[0]} with {some(sharers) or pods[-1]}. "
        "Check the device plugin.",
    )
    finding.expect(
        used_mib <= IDLE_MIB,
        f"{bench.node}: a pod asked for a whole GPU, and {used_mib:,} MiB of it are in use already. "
        "Look for its processes with nvidia-smi on the node.",
    )
    finding.passed(
        f"{' and '.join(map(str, pods))} each had a card alone, with at most {used_mib:,} MiB in use"
    )


@check(
    "pools.slice-isolation",
    "A slice of a time-sliced GPU has memory of its own.",
    needs=Feature.TIME_SLICED_POOL,
    pool_kind=PoolKind.TIME_SLICED,
)
def test_slices_are_not_isolated(bench: NodeUnderTest, finding: CheckResult) -> None:
    a, b, uuid = two_on_one_card(bench)
    finding.record(node=bench.node, gpu_uuid=uuid, pods=[a.name, b.name], isolation="none")
    limit = f"{bench.node}: time-slicing has no isolation. {a} and {b} both got the whole of {uuid}"
    if bench.survey().tenants:  # nothing tells which card they are on, and even a context could be too much
        raise KnownLimit(f"{limit}. Its memory was not touched, since tenants may be on it.")

    bench.open(a)
    a.step(f"allocate:mib={SAMPLE_MIB}")
    bench.open(b)

    total_mib, lost_mib = b.device["total_mib"], a.device["free_mib"] - b.device["free_mib"]
    finding.record(total_mib=total_mib, allocated_mib=SAMPLE_MIB, neighbour_lost_mib=lost_mib)
    if lost_mib < SAMPLE_MIB:
        raise Untested(f"{bench.node}: {a} took {SAMPLE_MIB} MiB of {uuid}, which {b} did not see.")
    raise KnownLimit(f"{limit}: each sees {total_mib:,} MiB, and what one allocates the other loses.")


def two_on_one_card(bench: NodeUnderTest) -> tuple[ProbePod, ProbePod, str]:
    """One slice more than the node has cards is sure to bring two together."""
    cards = time_slicing.cards_of(bench.subject.nodes[bench.node]) or 1
    first_on: dict[str, ProbePod] = {}
    for _ in range(cards + 1):
        if not bench.survey().free_gpus:
            raise NoFreeGpu(f"{bench.node} has too few free slices to put two on one card.")
        pod = bench.place(SLICE)
        if len(seen := bench.devices_in(pod)) != 1:
            raise Failed(
                f"{bench.node}: {pod} asked for one slice and sees {len(seen)} GPUs. Check the GPU runtime."
            )
        if (first := first_on.setdefault(seen[0], pod)) is not pod:
            return first, pod, seen[0]
    raise Untested(f"{bench.node}: {cards + 1} slices were on as many cards, though its label says {cards}.")
