"""Checks the limit while a container's processes end, replace their programs and start again."""

from collections.abc import Callable
from dataclasses import replace

from aliquot.suite import HALF_GPU, CheckResult, GpuNeed, NodeUnderTest, check
from aliquot.suite.gpu.limit_proof import LimitProof
from aliquot.suite.guarantees import CAPPING, EnforcementGap
from aliquot.suite.pods.manifests import make_restartable
from aliquot.suite.pods.probes import ProbeProcess

RESTARTABLE_HALF = replace(HALF_GPU, name="restartable", edit=make_restartable)


@check(
    "memory.worker-killed",
    "The limit holds for a process after another was killed.",
    modes=CAPPING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_killed_worker_does_not_lift_the_limit(node: NodeUnderTest, result: CheckResult) -> None:
    prove_limit_of_survivor(node, result, ProbeProcess.kill, " after another process was killed")


@check(
    "memory.worker-exited",
    "The limit holds for a process after another has exited.",
    modes=CAPPING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_worker_that_exits_does_not_lift_the_limit(node: NodeUnderTest, result: CheckResult) -> None:
    prove_limit_of_survivor(node, result, ProbeProcess.exit, " after another process had exited")


@check(
    "memory.exec",
    "A process that calls exec keeps its limit, and can still allocate up to it.",
    modes=CAPPING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_exec_neither_lifts_nor_lowers_the_limit(node: NodeUnderTest, result: CheckResult) -> None:
    with node.any_card(processes=2) as card, card.a.process() as launcher:
        limit_mib = card.limit_mib(card.a)
        result.record(held_before_mib=launcher.step(f"allocate:mib={limit_mib // 3}")["held_mib"])

        launcher.exec()

        after = " after an exec"
        LimitProof(card, node.spec.mode, launcher, card.b, limit_mib, circumstance=after, processes=2).prove(
            result
        )


@check(
    "memory.restart",
    "A restarted container keeps its limit, and can still allocate up to it.",
    modes=CAPPING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_restart_neither_lifts_nor_lowers_the_limit(node: NodeUnderTest, result: CheckResult) -> None:
    with node.any_card(RESTARTABLE_HALF) as card:
        limit_mib = card.limit_mib(card.a)
        result.record(held_before_mib=card.a.step(f"allocate:mib={limit_mib // 3}")["held_mib"])

        card.a.step("restart")
        node.open(card.a)
        card.confirm_placement()

        LimitProof(card, node.spec.mode, card.a, card.b, limit_mib, circumstance=" after a restart").prove(
            result
        )


def prove_limit_of_survivor(
    node: NodeUnderTest, result: CheckResult, end: Callable[[ProbeProcess], None], circumstance: str
) -> None:
    """Start two workers, end the first, and try the limit in the main process and then in the second worker."""
    with node.any_card(processes=3) as card, card.a.process() as worker, card.a.process() as survivor:
        mode, limit_mib = node.spec.mode, card.limit_mib(card.a)
        end(worker)

        # This refusal is what makes HAMi-core drop the ended worker. It also shows that there is a cap to
        # escape from, so that a container with none is not excused as a known limit.
        LimitProof(card, mode, card.a, card.b, limit_mib, processes=2).prove(result)
        card.a.step("free")

        gap = node.if_known(EnforcementGap.ENDED_WORKER)
        LimitProof(
            card, mode, survivor, card.b, limit_mib, circumstance=circumstance, gap=gap, processes=2
        ).prove(result)
