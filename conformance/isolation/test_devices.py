from aliquot.cluster.nodes import allocatable_gpus
from aliquot.suite import SHARING, CheckResult, Failed, NodeUnderTest, Profile, Untested, check


@check(
    "isolation.own-device",
    "A fraction sees the GPU that was booked for it, and no other.",
    modes=SHARING,
    profile=Profile.SMOKE,
)
def test_a_fraction_sees_only_its_device(bench: NodeUnderTest, finding: CheckResult) -> None:
    try:
        card = bench.halves()
    except Failed as failure:
        raise Untested(f"two fractions could not be set up: {failure}") from None
    booked = card.booking().uuid or ""

    seen = {half.name: [device["uuid"] for device in half.device["devices"]] for half in (card.a, card.b)}

    installed = allocatable_gpus(bench.subject.nodes[bench.node])
    finding.record(node=bench.node, gpus_on_node=installed, booked_uuid=booked, seen=seen)
    expected = booked if booked.startswith("GPU-") else card.uuid  # a device plugin may name GPUs by index
    for pod, uuids in seen.items():
        finding.expect(
            uuids == [expected],
            f"{bench.node}: pod {pod} has a share of {expected}, and sees {', '.join(uuids)}. "
            "Check KAI's binder and the GPU runtime.",
        )
    finding.passed(f"each half sees 1 of the node's {installed} GPUs, {expected}")
