"""Checks that a half can use its share, and no more."""

from aliquot.suite import SHARING, CheckResult, CheckScope, NodeUnderTest, Profile, Severity, check
from aliquot.suite.gpu.limit_proof import LimitProof, escape
from aliquot.suite.guarantees import CONTEXT_ALLOWANCE_MIB, usable_mib
from aliquot.suite.pods.probes import ProbePod, ProbeProcess


@check(
    "memory.past-share",
    "An allocation is refused at the share, less the CUDA context, while the card has room.",
    modes=SHARING,
    profile=Profile.SMOKE,
    scope=CheckScope.EVERY_NODE,
    proves_enforcement=True,
)
def test_an_allocation_past_the_share_is_refused(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card() as card:
        result.record(reported_total_mib=card.a.device["total_mib"])

        LimitProof(card, node.spec.mode, card.a, card.b, card.limit_mib(card.a)).prove(result)


@check(
    "memory.within-share",
    "Each half can allocate its share, less the CUDA context.",
    modes=SHARING,
    severity=Severity.WARNING,
)
def test_an_allocation_within_the_share_succeeds(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card() as card:
        held: dict[str, int] = {}
        result.record(**card.evidence, context_allowance_mib=CONTEXT_ALLOWANCE_MIB, held_mib=held)
        # In turn: a card offers less than its label, so two full halves need not fit at once.
        for half in (card.a, card.b):
            limit_mib = card.limit_mib(half)

            allocation = half.step(f"allocate:mib={usable_mib(limit_mib)}")
            wrong_words = half.step("verify")["wrong_words"]
            half.step("free")

            held[half.name] = allocation["held_mib"]
            result.expect(
                allocation["cuda_error"] is None,
                f"{card.node}: {half} got {held[half.name]:,} of the {usable_mib(limit_mib):,} MiB that it "
                f"asked for; its share is {limit_mib:,} MiB.",
                f"Check {node.guarantees.suspect}, and for other users of {card.uuid}.",
            )
            result.expect(
                wrong_words == 0,
                f"{card.node}: {half} read {wrong_words:,} words back wrong.",
                f"Check {card.uuid}.",
            )
        result.passed(f"each half wrote and verified {min(held.values()):,} MiB of its {limit_mib:,} MiB")


@check(
    "memory.visible-total",
    "The total that CUDA reports to a half is its share.",
    modes=SHARING,
    profile=Profile.SMOKE,
    severity=Severity.WARNING,
)
def test_the_visible_total_is_the_share(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card() as card:
        tolerance_mib = node.guarantees.tolerance_mib(card.label_mib)

        totals = {half.name: half.device["total_mib"] for half in (card.a, card.b)}

        result.record(**card.evidence, share_mib=card.half_mib, tolerance_mib=tolerance_mib, total_mib=totals)
        for pod, total_mib in totals.items():
            seen = (
                f"{card.node}: CUDA tells pod {pod} of {total_mib:,} MiB; its share is {card.half_mib:,} MiB"
            )
            if total_mib > card.half_mib + tolerance_mib and not node.guarantees.caps_memory:
                raise escape(node.spec.mode, card.node, seen)
            result.expect(
                abs(total_mib - card.half_mib) <= tolerance_mib,
                f"{seen}. Frameworks size their caches by that total.",
                f"Check {node.guarantees.suspect}.",
            )
        result.passed(f"CUDA tells each half of {total_mib:,} MiB, on a card of {card.label_mib:,} MiB")


@check(
    "memory.reuse",
    "Memory that was freed, or held by a killed process, can be used again.",
    modes=SHARING,
    severity=Severity.WARNING,
)
def test_memory_can_be_used_again(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card() as card:
        wanted_mib = usable_mib(card.limit_mib(card.a), processes=2)
        got: dict[str, int] = {}
        result.record(**card.evidence, pod=card.a.name, wanted_mib=wanted_mib, got_mib=got)

        def fill(prober: ProbePod | ProbeProcess, when: str) -> None:
            allocation = prober.step(f"allocate:mib={wanted_mib}")
            if allocation["refused_mib"]:  # the driver may still have been clearing up after the killed one
                allocation = prober.step(f"allocate:mib={allocation['refused_mib']}")
            got[when] = allocation["held_mib"]
            result.expect(
                not allocation["refused_mib"],
                f"{card.node}: {prober} got {got[when]:,} of {wanted_mib:,} MiB {when}.",
                f"Check {node.guarantees.suspect}, and for other users of {card.uuid}.",
            )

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
