"""Checks that a fraction sees only the GPU that was booked for it."""

from aliquot.suite import SHARING, CheckResult, Failed, GpuNeed, NodeUnderTest, Profile, Untested, check


@check(
    "isolation.own-device",
    "A fraction sees the GPU that was booked for it, and no other.",
    modes=SHARING,
    profile=Profile.SMOKE,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_fraction_sees_only_its_device(node: NodeUnderTest, result: CheckResult) -> None:
    try:
        card = node.any_pair()
    except Failed as failure:
        raise Untested.because("two fractions could not be set up", failure) from None
    booked = card.booking().uuid or ""

    seen = {half.name: [device["uuid"] for device in half.device["devices"]] for half in (card.a, card.b)}

    installed = node.gpu_count
    result.record(node=node.name, gpus_on_node=installed, booked_uuid=booked, seen=seen)
    expected = booked if booked.startswith("GPU-") else card.uuid  # a device plugin may name GPUs by index
    for pod, uuids in seen.items():
        result.expect(
            uuids == [expected],
            f"{node.name}: pod {pod} has a share of {expected}, and sees {', '.join(uuids)}.",
            f"Look on {node.name} for what adds devices to a container: a runtime that mounts every GPU, or a "
            "webhook that makes pods privileged.",
        )
    result.passed(f"each pod sees 1 of the node's {installed} GPUs, {expected}")
