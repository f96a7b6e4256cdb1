"""Checks that the limit holds for every process of a container."""

from contextlib import ExitStack

from aliquot.suite import SHARING, CheckResult, Failed, GpuNeed, NodeUnderTest, Untested, check
from aliquot.suite.gpu.limit_proof import LimitProof
from aliquot.suite.guarantees import EnforcementGap


@check(
    "memory.per-container",
    "The limit is summed over a container's processes.",
    modes=SHARING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_two_processes_share_one_limit(node: NodeUnderTest, result: CheckResult) -> None:
    with node.any_card(processes=2) as card, card.a.process() as second:
        limit_mib = card.limit_mib(card.a)
        first_mib = card.a.step(f"allocate:mib={limit_mib // 3}")["held_mib"]
        result.record(first_process_mib=first_mib)

        together = " together with another"
        LimitProof(
            card,
            node.spec.mode,
            second,
            card.b,
            limit_mib,
            circumstance=together,
            held_mib=first_mib,
            processes=2,
        ).prove(result)


@check(
    "memory.cleared-environment",
    "The limit holds for a process with a cleared environment.",
    modes=SHARING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_cleared_environment_does_not_lift_the_limit(node: NodeUnderTest, result: CheckResult) -> None:
    with ExitStack() as stack:
        # New pods, since HAMi-core keeps to the limit that a container's first CUDA process had.
        try:
            card = node.book_pair()
            bare = stack.enter_context(card.a.process(bare=True))
        except Failed as failure:
            raise Untested.because(
                "a process with a cleared environment could not be set up", failure
            ) from None
        card.a.device = bare.device
        card.confirm_placement()

        cleared, gap = " with a cleared environment", EnforcementGap.CLEARED_ENVIRONMENT
        # With no environment, pod A may be told of no limit. Two halves have the same one.
        limit_mib = card.limit_mib(card.a if card.is_beside_tenants else card.b)
        LimitProof(card, node.spec.mode, bare, card.b, limit_mib, circumstance=cleared, gap=gap).prove(result)
