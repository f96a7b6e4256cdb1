"""Checks that a fraction can use its share, and no more."""

from aliquot.suite import (
    SHARING,
    CheckResult,
    CheckScope,
    Failed,
    GpuNeed,
    NodeUnderTest,
    Profile,
    Severity,
    Untested,
    check,
)
from aliquot.suite.gpu.booked_card import BookedCard
from aliquot.suite.gpu.limit_proof import DRIFT_MIB, LimitProof, escape
from aliquot.suite.guarantees import CONTEXT_ALLOWANCE_MIB
from aliquot.suite.pods.probes import ProbePod, ProbeProcess


@check(
    "memory.past-share",
    "A pod is refused memory beyond its share, which includes its CUDA context, although the GPU has room.",
    modes=SHARING,
    profile=Profile.SMOKE,
    scope=CheckScope.EVERY_NODE,
    proves_enforcement=True,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_an_allocation_past_the_share_is_refused(node: NodeUnderTest, result: CheckResult) -> None:
    with node.any_card() as card:
        result.record(reported_total_mib=card.a.device["total_mib"])

        LimitProof(card, node.spec.mode, card.a, card.b, card.limit_mib(card.a)).prove(result)


@check(
    "memory.within-share",
    "Each of two half-GPU pods can allocate its whole share, apart from what its CUDA context takes.",
    modes=SHARING,
    severity=Severity.WARNING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_an_allocation_within_the_share_succeeds(node: NodeUnderTest, result: CheckResult) -> None:
    with node.any_card() as card:
        held: dict[str, int] = {}
        result.record(**card.evidence, context_allowance_mib=CONTEXT_ALLOWANCE_MIB, held_mib=held)
        # In turn: a card offers less than its label, so two full halves need not fit at once.
        for half in (card.a, card.b):
            limit_mib = card.limit_mib(half)
            wanted_mib = card.usable_mib(limit_mib)

            allocation = half.step(f"allocate:mib={wanted_mib}")
            wrong_words = half.step("verify")["wrong_words"]

            held[half.name] = allocation["held_mib"]
            if allocation["cuda_error"]:
                raise refused_within_share(
                    card,
                    half,
                    f"{card.node}: {half} got {held[half.name]:,} of the {wanted_mib:,} MiB that it asked for; "
                    f"its share is {limit_mib:,} MiB.",
                )
            result.expect(
                wrong_words == 0,
                f"{card.node}: {half} read {wrong_words:,} words back wrong.",
                f"Check {card.uuid}.",
            )
            half.step("free")
        result.passed(f"each pod wrote and verified at least {min(held.values()):,} MiB of its share")


@check(
    "memory.visible-total",
    "CUDA reports a half-GPU pod's share to it as the total memory.",
    modes=SHARING,
    profile=Profile.SMOKE,
    severity=Severity.WARNING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_the_visible_total_is_the_share(node: NodeUnderTest, result: CheckResult) -> None:
    with node.any_card() as card:
        tolerance_mib = node.guarantees.tolerance_mib(card.label_mib)

        totals = {half.name: half.device["total_mib"] for half in (card.a, card.b)}

        result.record(
            **card.evidence, share_mib=card.share_mib(card.a), tolerance_mib=tolerance_mib, total_mib=totals
        )
        for pod in (card.a, card.b):
            total_mib, share_mib = totals[pod.name], card.share_mib(pod)
            seen = f"{card.node}: CUDA reports to {pod} a total of {total_mib:,} MiB; its share is {share_mib:,} MiB"
            if total_mib > share_mib + tolerance_mib and not node.guarantees.caps_memory:
                raise escape(node.spec.mode, card.node, seen)
            result.expect(
                abs(total_mib - share_mib) <= tolerance_mib,
                f"{seen}. Frameworks size their caches by that total.",
                f"Check {node.guarantees.suspect}.",
            )
        told = " and ".join(f"{mib:,}" for mib in totals.values())
        result.passed(
            f"CUDA reports to the two pods a total of {told} MiB, on a card of {card.label_mib:,} MiB"
        )


@check(
    "memory.reuse",
    "Memory that was freed, or held by a killed process, can be used again.",
    modes=SHARING,
    severity=Severity.WARNING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_memory_can_be_used_again(node: NodeUnderTest, result: CheckResult) -> None:
    with node.any_card(processes=2) as card:
        wanted_mib = card.usable_mib(card.limit_mib(card.a), processes=2)
        if card.is_beside_tenants:
            # A leak adds up, so a cap must be there to stop it. What that cap allows is also a surer measure.
            with card.a.process():
                proof = LimitProof(card, node.spec.mode, card.a, card.b, card.limit_mib(card.a), processes=2)
                proof.prove(result)
            card.a.step("free")
            wanted_mib = proof.held_mib - DRIFT_MIB
        got: dict[str, int] = {}
        result.record(**card.evidence, pod=card.a.name, wanted_mib=wanted_mib, got_mib=got)

        def fill(prober: ProbePod | ProbeProcess, when: str) -> None:
            allocation = prober.step(f"allocate:mib={wanted_mib}")
            if allocation["refused_mib"]:  # the driver may still have been clearing up after the killed one
                allocation = prober.step(f"allocate:mib={allocation['refused_mib']}")
            got[when] = allocation["held_mib"]
            if allocation["refused_mib"]:
                seen = f"{card.node}: {prober} got {got[when]:,} of {wanted_mib:,} MiB {when}."
                raise refused_within_share(card, card.a, seen)

        # Where nothing is capped, it takes the third fill to show that the first two were not given back.
        for when in ("at first", "after freeing as much"):
            fill(card.a, when)
            card.a.step("free")
        with card.a.process() as doomed:
            fill(doomed, "after another process freed as much")
        fill(card.a, "after a process with as much was killed")

        result.passed(
            f"{card.a} got {wanted_mib:,} MiB again after freeing it, and after a process was killed"
        )


def refused_within_share(card: BookedCard, pod: ProbePod, seen: str) -> Failed | Untested:
    """Return the exception for a pod that got too little. Beside tenants, the other pod must show room first."""
    other = card.b if pod is card.a else card.a
    if card.is_beside_tenants and other.step(f"allocate:mib={DRIFT_MIB}")["refused_mib"]:
        return card.was_full(f"{seen} The card may have been full.")
    return Failed(seen, f"Check {card.guarantees.suspect}, and for other users of {card.uuid}.")
