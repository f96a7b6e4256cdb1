"""Checks that two halves share a GPU, and that a third does not join them."""

from aliquot.suite import HALF_GPU, SHARING, CheckResult, GpuNeed, NodeUnderTest, Profile, Severity, check
from aliquot.suite.pods.probes import refusal


@check(
    "scheduling.halves-share",
    "Two pods that each ask for half a GPU see the same GPU UUID.",
    modes=SHARING,
    profile=Profile.SMOKE,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_two_halves_share_one_gpu(node: NodeUnderTest, result: CheckResult) -> None:
    card = node.any_pair()

    misplacement = card.misplacement()

    result.record(**card.evidence, seen={half.name: half.device["uuid"] for half in (card.a, card.b)})
    result.expect(
        not misplacement,
        f"{card.node}: {misplacement}.",
        "Compare the GPU that KAI's binder gave each pod with its reservation pod's. If they agree, restart the "
        f"device plugin on {card.node}, whose devices no longer match the cards.",
    )
    result.passed(f"{card.a} and {card.b} both opened {card.uuid}")


@check(
    "scheduling.third-half",
    "A third half does not join a GPU that two halves have booked.",
    modes=SHARING,
    severity=Severity.CRITICAL,
)
def test_a_third_half_does_not_join(node: NodeUnderTest, result: CheckResult) -> None:
    with node.card() as card:
        third = node.attempt(HALF_GPU)

        result.record(**card.evidence, third_half=third.name, scheduler_said=refusal(third.pod))
        joined = f"{card.node}: {third} joined two halves on {card.uuid}, which is now booked 150%."
        result.expect(third.group != card.a.group, f"{joined}", "Check KAI's scheduler.")
        if not third.node:
            result.passed(f"{card.node} has no room for a third half, and KAI left it Pending")
            return
        # KAI's books can be right and the card still the same, where one card is offered as several.
        uuid = node.uuid_of(third)
        result.record(third_half_uuid=uuid)
        result.expect(uuid != card.uuid, f"{joined}", "Check that the node does not use time-slicing.")
        result.passed(f"{third} went to another GPU, {uuid}")
