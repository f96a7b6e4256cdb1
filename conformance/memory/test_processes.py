from contextlib import ExitStack

from aliquot.suite import HALF_GPU, SHARING, CheckResult, Failed, NodeUnderTest, Untested, check
from aliquot.suite.gpu.booked_card import BookedCard
from aliquot.suite.gpu.limit_proof import LimitProof
from aliquot.suite.guarantees import EnforcementGap


@check("memory.per-container", "The limit is summed over a container's processes.", modes=SHARING)
def test_two_processes_share_one_limit(bench: NodeUnderTest, finding: CheckResult) -> None:
    with bench.card() as card, card.a.process() as second:
        limit_mib = card.limit_mib(card.a)
        first_mib = card.a.step(f"allocate:mib={limit_mib // 3}")["held_mib"]
        finding.record(first_process_mib=first_mib)

        together = " together with another"
        LimitProof(
            card,
            bench.spec.mode,
            second,
            card.b,
            limit_mib,
            circumstance=together,
            held_mib=first_mib,
            processes=2,
        ).prove(finding)


@check(
    "memory.cleared-environment", "The limit holds for a process with a cleared environment.", modes=SHARING
)
def test_a_cleared_environment_does_not_lift_the_limit(bench: NodeUnderTest, finding: CheckResult) -> None:
    with ExitStack() as stack:
        # New pods, since HAMi-core keeps to the limit that a container's first CUDA process had.
        try:
            a, b = bench.book(HALF_GPU, HALF_GPU)
            bench.open(b)
            a.await_start()
            bare = stack.enter_context(a.process(bare=True))
        except Failed as failure:
            raise Untested(f"a process with a cleared environment could not be set up: {failure}") from None
        a.device = bare.device
        card = BookedCard(a, b, bench.node, bench.card_mib, bench.promise, bench.survey)
        card.confirm_placement()

        cleared, gap = " with a cleared environment", EnforcementGap.CLEARED_ENVIRONMENT
        LimitProof(card, bench.spec.mode, bare, b, card.limit_mib(b), circumstance=cleared, gap=gap).prove(
            finding
        )
