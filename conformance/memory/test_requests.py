"""Checks the limit for requests in MiB, for limits above the request, and under sm-sharing."""

from aliquot.suite import (
    SHARING,
    CheckResult,
    Feature,
    NodeUnderTest,
    NotApplicable,
    ProbeSpec,
    Untested,
    check,
)
from aliquot.suite.gpu.compute_modes import SM_SHARING_HALF
from aliquot.suite.gpu.limit_proof import LimitProof
from aliquot.suite.guarantees import LENDING, ROUNDING_MIB, usable_mib
from aliquot.suite.pods.probe_specs import container_key
from aliquot.suite.pods.probes import ProbePod, container_state, describe
from aliquot.upstream.pod_keys import (
    FRACTION_ANNOTATION,
    FRACTION_LIMIT_ANNOTATION,
    LIMIT_SUFFIX,
    MEMORY_ANNOTATION,
    MEMORY_LIMIT_ANNOTATION,
    REQUEST_SUFFIX,
)

KILLED = 137


@check("memory.exact-request", "Two unequal requests in MiB each get their own limit.", modes=SHARING)
def test_a_request_in_mib_is_the_limit(node: NodeUnderTest, result: CheckResult) -> None:
    bookable_mib = node.card_mib - node.card_mib % ROUNDING_MIB
    small_mib = bookable_mib * 35 // 100 + 7  # just past a whole percent, to which a portion would be rounded
    requests = small_mib, bookable_mib - small_mib
    with node.card(*(ProbeSpec("mib", {MEMORY_ANNOTATION: str(mib)}) for mib in requests)) as card:
        reached: dict[int, int] = {}
        result.record(reached_mib_by_request=reached)

        for prober, neighbour, asked_mib in zip((card.a, card.b), (card.b, card.a), requests, strict=True):
            proof = LimitProof(card, node.spec.mode, prober, neighbour, card.limit_mib(prober, asked_mib))
            proof.prove(result)
            prober.step("free")
            reached[asked_mib] = proof.held_mib

        result.passed(" and ".join(f"{asked:,} MiB gave {got:,}" for asked, got in reached.items()))


@check("memory.burst", "A pod can allocate past its request, up to its limit and no further.", modes=LENDING)
def test_a_pod_bursts_up_to_its_limit(node: NodeUnderTest, result: CheckResult) -> None:
    probe_spec, request_mib, limit_mib = burstable(node)
    result.record(request_mib=request_mib)
    forms = [probe_spec.annotations]
    if Feature.SHORT_LIMITS.is_declared(node.spec):
        forms += [
            {MEMORY_ANNOTATION: str(request_mib), MEMORY_LIMIT_ANNOTATION: f"{limit_mib}Mi"},
            {FRACTION_ANNOTATION: "0.5", FRACTION_LIMIT_ANNOTATION: "0.7"},
        ]
    for annotations in forms:
        result.record(annotations=dict(annotations))
        with node.card(ProbeSpec("burst", annotations), ProbeSpec("burst", annotations)) as card:
            LimitProof(card, node.spec.mode, card.a, card.b, card.limit_mib(card.a, limit_mib)).prove(result)


@check("memory.guarantee", "A pod gets its request even while a neighbour has borrowed it.", modes=LENDING)
def test_a_request_is_honoured_against_a_borrower(node: NodeUnderTest, result: CheckResult) -> None:
    probe_spec, request_mib, limit_mib = burstable(node)
    wanted_mib = usable_mib(request_mib)
    if usable_mib(limit_mib) + wanted_mib <= node.card_mib * 0.9:
        raise NotApplicable(f"on a card of {node.card_mib:,} MiB, contexts would blur the result")
    with node.card(probe_spec, probe_spec) as card:
        borrower, owner = card.a, card.b
        borrowed_mib = borrower.step(f"allocate:mib={limit_mib}")["held_mib"]
        result.record(**card.evidence, request_mib=request_mib, limit_mib=limit_mib, card_mib=card.label_mib)
        result.record(borrower_mib=borrowed_mib, wanted_mib=wanted_mib)
        if borrowed_mib < usable_mib(limit_mib):
            raise Untested(f"{card.node}: {borrower} got only {borrowed_mib:,} of its {limit_mib:,} MiB.")
        card.booking()

        allocation = owner.step(f"allocate:mib={wanted_mib}")

        wrong_words, fate = owner.step("verify")["wrong_words"], fate_of(borrower)
        result.record(got_mib=allocation["held_mib"], wrong_words=wrong_words, borrower=fate or "undisturbed")
        if fate:
            node.discard_card()
        result.expect(
            (allocation["cuda_error"], wrong_words) == (None, 0),
            f"{card.node}: {owner} requested {request_mib:,} MiB, but got {allocation['held_mib']:,} MiB, with "
            f"{wrong_words:,} wrong words, once {borrower} had taken {borrowed_mib:,} MiB.",
            f"Check mpsd on {card.node}, and until then keep limits equal to requests.",
        )
        if not fate:
            raise Untested(
                f"{card.node}: {borrower} and {owner} both fitted, so nothing had to be taken back."
            )
        result.passed(f"{owner} got {wanted_mib:,} MiB back from {borrower} ({fate})")


@check(
    "memory.sm-sharing",
    "The limit holds in the compute mode sm-sharing.",
    modes=SHARING,
    needs=Feature.SM_SHARING,
)
def test_an_mps_client_is_capped(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card(SM_SHARING_HALF, SM_SHARING_HALF) as card:
        LimitProof(card, node.spec.mode, card.a, card.b, card.limit_mib(card.a)).prove(result)


def burstable(node: NodeUnderTest) -> tuple[ProbeSpec, int, int]:
    """Return a spec that requests half the card, with its request and limit. The limit leaves a neighbour room."""
    request_mib, limit_mib = node.card_mib // 2, node.card_mib * 7 // 10
    bounds = {REQUEST_SUFFIX: request_mib, LIMIT_SUFFIX: limit_mib}
    return (
        ProbeSpec("burst", {container_key(key): f"{mib}Mi" for key, mib in bounds.items()}),
        request_mib,
        limit_mib,
    )


def fate_of(borrower: ProbePod) -> str | None:
    """Return how the borrower was stopped, or None if it still computes.

    Upstream has been seen to kill a borrower, and documents an error instead.
    """
    try:
        return borrower.attempt("kernel").get("message")
    except Untested:
        if container_state(borrower.pod).get("exitCode") != KILLED:
            raise  # it hung, crashed or was deleted, which says nothing of the enforcer
        return describe(borrower.pod)
