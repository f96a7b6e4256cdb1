from aliquot.suite import SHARING, Bench, Finding, KnownLimit, Untested, check
from aliquot.suite.promises import CONTEXT_ALLOWANCE_MIB, OVERSHOOT_MIB

DRIFT_MIB = 64
"""How far a ceiling may move between two tries, as the driver's own buffers come and go."""


@check("memory.within-share", "Each half can allocate its share, less the CUDA context.", modes=SHARING)
def test_an_allocation_within_the_share_succeeds(bench: Bench, finding: Finding) -> None:
    with bench.card() as card:
        held: dict[str, int] = {}
        finding.record(**card.evidence, context_allowance_mib=CONTEXT_ALLOWANCE_MIB, held_mib=held)
        # In turn: a card offers less than its label, so two full halves need not fit at once.
        for half in (card.a, card.b):
            limit_mib = card.limit_mib(half)
            wanted_mib = max(limit_mib - CONTEXT_ALLOWANCE_MIB, limit_mib // 4)

            allocation = half.step(f"allocate:mib={wanted_mib}")
            wrong_words = half.step("verify")["wrong_words"]
            half.step("free")

            held[half.name] = allocation["held_mib"]
            finding.expect(
                allocation["cuda_error"] is None,
                f"{card.node}: {half} got {held[half.name]:,} of the {wanted_mib:,} MiB that it asked for; "
                f"its share is {limit_mib:,} MiB. Check {bench.promise.suspect}, and for other users of "
                f"{card.uuid}.",
            )
            finding.expect(
                wrong_words == 0,
                f"{card.node}: {half} read {wrong_words:,} words back wrong. Check {card.uuid}.",
            )
        finding.passed(f"each half wrote and verified {min(held.values()):,} MiB of its {limit_mib:,} MiB")


@check(
    "memory.past-share",
    "An allocation past the share is refused while the card has room.",
    modes=SHARING,
    proves_enforcement=True,
)
def test_an_allocation_past_the_share_is_refused(bench: Bench, finding: Finding) -> None:
    with bench.card() as card:
        limit_mib, mode = card.limit_mib(card.a), bench.spec.mode
        finding.record(**card.evidence, pod=card.a.name, card_mib=card.label_mib, limit_mib=limit_mib)
        finding.record(reported_total_mib=card.a.device["total_mib"], tried_mib=limit_mib + OVERSHOOT_MIB)

        def overreach(held_mib: int) -> tuple[int, int]:
            attempt = card.overreach(held_mib)
            reached_mib = attempt["held_mib"]
            errors = {key: attempt[key] for key in ("cuda_error", "cuda_error_name")}
            finding.record(reached_mib=reached_mib, **errors)
            took = f"{card.node}: {card.a} allocated {reached_mib:,} MiB"
            if reached_mib > limit_mib and not bench.promise.caps_memory:
                raise KnownLimit(
                    f"{took}; its share is {limit_mib:,} MiB. Not enforced, as configured ({mode})."
                )
            finding.expect(
                reached_mib <= limit_mib,
                f"{took}; its limit is {limit_mib:,} MiB. {mode} is not enforcing here. "
                f"Check {bench.promise.suspect} on {card.node}.",
            )
            return reached_mib, attempt["refused_mib"]

        # A full card refuses too. So B must get what A was refused, and A be refused again once B lets go.
        reached_mib, refused_mib = overreach(0)
        room_mib = card.b.step(f"allocate:mib={refused_mib}")["allocated_mib"]
        card.b.step("free")
        reached_again_mib, _ = overreach(reached_mib)

        finding.record(refused_mib=refused_mib, room_mib=room_mib)
        if room_mib < refused_mib or reached_again_mib > reached_mib + DRIFT_MIB:
            raise Untested(
                f"{card.node}: {card.a} was refused {refused_mib:,} MiB, but the card may have been full: "
                f"{card.b} then got {room_mib:,} MiB, and a second try "
                f"{reached_again_mib - reached_mib:,} MiB. Look for other users of {card.uuid}."
            )
        finding.passed(
            f"{card.a} was stopped at {reached_again_mib:,} MiB of its {limit_mib:,} MiB, "
            f"while {card.b} could take the {refused_mib:,} MiB that were refused"
        )
