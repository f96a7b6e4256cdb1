"""Checks that the limit covers each of CUDA's allocators."""

from aliquot.suite import SHARING, CheckResult, GpuNeed, NodeUnderTest, check
from aliquot.suite.gpu.limit_proof import LimitProof
from aliquot.suite.guarantees import CAPPING, EnforcementGap


@check(
    "memory.vmm",
    "The limit covers virtual memory management (cuMemCreate).",
    modes=SHARING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_virtual_memory_is_capped(node: NodeUnderTest, result: CheckResult) -> None:
    prove_limit(node, result, "allocate-vmm", " through cuMemCreate")


@check(
    "memory.pool",
    "The limit covers stream-ordered pools (cuMemAllocAsync).",
    modes=SHARING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_pool_is_capped(node: NodeUnderTest, result: CheckResult) -> None:
    prove_limit(node, result, "allocate-pool", " through cuMemAllocAsync")


@check(
    "memory.from-pool",
    "The limit covers a pool that the caller names (cuMemAllocFromPoolAsync).",
    modes=CAPPING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_named_pool_is_capped(node: NodeUnderTest, result: CheckResult) -> None:
    with node.any_card(processes=2) as card:
        # A container with no cap at all must not pass for this known limit.
        LimitProof(card, node.spec.mode, card.a, card.b, card.limit_mib(card.a)).prove(result)

    gap = node.if_known(EnforcementGap.FROM_POOL)
    prove_limit(node, result, "allocate-from-pool", " through cuMemAllocFromPoolAsync", gap)


@check(
    "memory.managed",
    "The limit covers managed memory (cuMemAllocManaged).",
    modes=SHARING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_managed_memory_is_capped(node: NodeUnderTest, result: CheckResult) -> None:
    prove_limit(node, result, "allocate-managed", " through cuMemAllocManaged", EnforcementGap.MANAGED_MEMORY)


def prove_limit(
    node: NodeUnderTest,
    result: CheckResult,
    step: str,
    circumstance: str,
    gap: EnforcementGap | None = None,
) -> None:
    """Prove the limit for an allocator in a new process, whose end frees whatever the allocator kept."""
    with node.any_card(processes=2) as card, card.a.process() as prober:
        limit_mib = card.limit_mib(card.a)

        LimitProof(
            card, node.spec.mode, prober, card.b, limit_mib, step, circumstance, gap, processes=2
        ).prove(result)
