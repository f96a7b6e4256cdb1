"""Memory that a container holds without a live allocation. It must count against the limit all the same."""

from aliquot.suite import Bench, Finding, Untested, check
from aliquot.suite.card import Card
from aliquot.suite.ceiling import DRIFT_MIB, Ceiling, escape, unless_unsupported
from aliquot.suite.probes import Process, Refused
from aliquot.suite.promises import CAPPING, OVERSHOOT_MIB, Gap

FURTHER_CONTEXTS = 2
"""The smallest context on record is a T4's, of 102 MiB. Two of those are well above the drift of a ceiling."""


@check(
    "memory.further-contexts", "The limit covers a process's further contexts (cuCtxCreate).", modes=CAPPING
)
def test_further_contexts_are_counted(bench: Bench, finding: Finding) -> None:
    with bench.card() as card, card.a.process() as holder:
        without_mib = first_ceiling_mib(bench, finding, card)
        try:
            created = sum(holder.step("context")["created"] for _ in range(FURTHER_CONTEXTS))
        except Refused as refusal:
            raise Untested(f"no further context could be created: {refusal}") from None
        if not created:
            raise Untested(f"{card.node}: {holder} had no room for a further context.")

        with_mib = fill(card)

        finding.record(contexts=created, reached_without_mib=without_mib, reached_mib=with_mib)
        if without_mib - with_mib <= DRIFT_MIB:
            seen = (
                f"{card.node}: {card.a} allocated {with_mib:,} MiB beside {created} further contexts, and "
                f"{without_mib:,} MiB without them; its limit is {card.limit_mib(card.a):,} MiB"
            )
            raise escape(bench.spec.mode, card.node, seen, Gap.FURTHER_CONTEXTS)
        finding.passed(
            f"{created} further contexts took {without_mib - with_mib:,} MiB of the limit of {card.a}"
        )


@check("memory.pool-cache", "The limit covers the freed memory that a pool keeps.", modes=CAPPING)
def test_what_a_pool_keeps_is_counted(bench: Bench, finding: Finding) -> None:
    with bench.card() as card, card.a.process() as holder:
        third_mib = first_ceiling_mib(bench, finding, card) // 3

        with unless_unsupported(card, " through a pool"):
            kept_mib = holder.step(f"cache-in-pool:mib={third_mib}")["cached_mib"]

        judge_kept_memory(bench, finding, card, holder, kept_mib, "a pool", Gap.POOL_CACHE)


@check(
    "memory.fork",
    "The limit covers the memory that a forked worker keeps for its dead parent.",
    modes=CAPPING,
)
def test_what_an_orphaned_worker_keeps_is_counted(bench: Bench, finding: Finding) -> None:
    with bench.card() as card, card.a.process() as parent:
        third_mib = first_ceiling_mib(bench, finding, card) // 3
        kept_mib = parent.step(f"allocate:mib={third_mib}")["held_mib"]

        parent.step("orphan")

        judge_kept_memory(bench, finding, card, parent, kept_mib, "an orphaned worker", Gap.ORPHANED_WORKER)


def first_ceiling_mib(bench: Bench, finding: Finding, card: Card) -> int:
    """Prove the limit of the card's pod A, which has one more process. Return what it reached, and free that."""
    ceiling = Ceiling(card, bench.spec.mode, card.a, card.b, card.limit_mib(card.a), processes=2)
    ceiling.prove(finding)
    card.a.step("free")
    return ceiling.held_mib


def fill(card: Card) -> int:
    """Have pod A allocate until it is refused, and return what it holds."""
    card.booking()
    return int(card.a.step(f"allocate:mib={card.limit_mib(card.a) + OVERSHOOT_MIB}")["held_mib"])


def judge_kept_memory(
    bench: Bench, finding: Finding, card: Card, holder: Process, kept_mib: int, keeper: str, gap: Gap
) -> None:
    """Pass if the kept memory lowers pod A's ceiling, or if the driver has taken it back.

    No figure inside a capped container shows what the card holds. So the neighbour fills the card, and what
    it gains when the holder ends is what the holder had.
    """
    limit_mib, neighbours_limit_mib = card.limit_mib(card.a), card.limit_mib(card.b)
    reached_mib = fill(card)
    finding.record(kept_mib=kept_mib, reached_mib=reached_mib)
    if kept_mib <= DRIFT_MIB:
        raise Untested(f"{card.node}: {holder} could get only {kept_mib:,} MiB for {keeper} to keep.")
    if reached_mib + kept_mib <= limit_mib:
        finding.passed(f"{card.a} was stopped at {reached_mib:,} MiB while {keeper} kept {kept_mib:,} MiB")
        return

    neighbour_mib = card.b.step(f"allocate:mib={neighbours_limit_mib}")["held_mib"]
    finding.record(neighbour_mib=neighbour_mib)
    if reached_mib + kept_mib + neighbour_mib > card.label_mib:
        finding.passed(f"the driver took back the {kept_mib:,} MiB that {keeper} in {card.a} was to keep")
        return

    holder.kill()
    gained_mib = card.b.step(f"allocate:mib={neighbours_limit_mib - neighbour_mib}")["allocated_mib"]
    finding.record(neighbour_gained_mib=gained_mib)
    if reached_mib + gained_mib <= limit_mib:
        raise Untested(
            f"{card.node}: {card.b} got only {neighbour_mib:,} MiB, and {gained_mib:,} MiB more once {keeper} "
            f"in {card.a} was gone. Look for other users of {card.uuid}."
        )
    seen = (
        f"{card.node}: {card.a} held {reached_mib + gained_mib:,} MiB, {gained_mib:,} MiB of it kept by "
        f"{keeper}; its limit is {limit_mib:,} MiB"
    )
    raise escape(bench.spec.mode, card.node, seen, gap)
