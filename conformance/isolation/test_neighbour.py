"""Checks that a half is not harmed by its neighbour, and cannot read what others wrote."""

import secrets

from aliquot.suite import SHARING, CheckResult, GpuNeed, NodeUnderTest, OptIn, Profile, Untested, check
from aliquot.suite.gpu.neighbour import Neighbour, provoke_fault

WORKING_SET_MIB = 256


@check(
    "isolation.neighbour-oom",
    "A half keeps its data, and keeps computing, while its neighbour runs out of memory.",
    modes=SHARING,
    profile=Profile.SMOKE,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_through_a_neighbours_out_of_memory(node: NodeUnderTest, result: CheckResult) -> None:
    with node.any_card() as card:
        neighbour = Neighbour(card, result)
        # No card offers all of its label. Beside tenants, only the limit may be what refuses.
        within_booking_mib = card.limit_mib(card.a) + card.overshoot_mib - neighbour.data_mib
        wanted_mib = within_booking_mib if card.is_beside_tenants else card.label_mib

        allocation = card.a.step(f"allocate:mib={wanted_mib}")

        result.record(neighbour_reached_mib=allocation["held_mib"], cuda_error=allocation["cuda_error"])
        if not allocation["cuda_error"]:
            suspect = node.guarantees.suspect if card.is_beside_tenants else "the node's memory label"
            raise Untested(f"{card.node}: {card.a} got all {wanted_mib:,} MiB.", f"Check {suspect}.")
        neighbour.expect_unharmed(
            f"{card.a} ran out of memory at {allocation['held_mib']:,} MiB",
            "A refusal must change no memory, so check the card for ECC errors, and then its driver.",
        )


@check(
    "isolation.neighbour-kill",
    "A half keeps its data, and keeps computing, when its neighbour is killed while it computes.",
    modes=SHARING,
)
def test_through_a_neighbours_kill(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card() as card, card.a.process() as doomed:
        doomed.step(f"allocate:mib={WORKING_SET_MIB}")
        neighbour = Neighbour(card, result)
        doomed.step("compute")

        doomed.kill()

        neighbour.expect_unharmed(
            f"{doomed} was killed while it ran kernels",
            "A kill spreads among the clients of one MPS server, so look for one that time-sliced pods can reach.",
        )


@check(
    "isolation.neighbour-fault",
    "A half keeps its data, and keeps computing, when its neighbour's kernel faults.",
    modes=SHARING,
    opt_in=OptIn.KERNEL_FAULT,
)
def test_through_a_neighbours_fault(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card() as card, card.a.process() as culprit:
        neighbour = Neighbour(card, result)

        event = provoke_fault(card, culprit, result)

        neighbour.expect_unharmed(
            event, "Read the Xid in the node's kernel log, which says whether the whole card was reset."
        )


@check("isolation.fresh-memory", "Fresh memory holds nothing that an earlier process wrote.", modes=SHARING)
def test_fresh_memory_is_clean(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card() as card:
        # Both halves leave the mark, so that wherever the next allocation lies, most of it was marked.
        terms = f"mib={card.half_mib},mark={secrets.randbits(31) | 0x80}"
        with card.a.process() as first, card.b.process() as second:
            marked_mib = sum(writer.step(f"allocate:{terms}")["held_mib"] for writer in (first, second))

        searches = [half.step(f"search:{terms}") for half in (card.a, card.b)]

        searched_mib = min(search["searched_mib"] for search in searches)
        overlap_mib = marked_mib + searched_mib - card.label_mib
        marked_words = sum(search["marked_words"] for search in searches)
        result.record(**card.evidence, marked_mib=marked_mib, searched_mib=searched_mib)
        result.record(least_overlap_mib=overlap_mib, marked_words=marked_words)
        result.expect(
            marked_words == 0,
            f"{card.node}: {card.a} and {card.b} found {marked_words:,} words that ended processes had written.",
            f"Tenants can read each other's data: stop sharing {card.uuid}, and check its driver.",
        )
        if overlap_mib <= 0:
            raise Untested(
                f"{card.node}: only {marked_mib:,} MiB could be marked and {searched_mib:,} MiB searched, which "
                f"need not overlap on a card of {card.label_mib:,} MiB."
            )
        result.passed(
            f"each half searched {searched_mib:,} MiB, at least {overlap_mib:,} MiB of it used before"
        )
