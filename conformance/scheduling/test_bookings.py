"""Checks that KAI gives each kind of request the GPUs that it asks for, and takes them back."""

from aliquot.cluster.pods import groups_of
from aliquot.suite import (
    HALF_GPU,
    SHARING,
    CheckResult,
    Failed,
    GpuNeed,
    NodeUnderTest,
    NotApplicable,
    ProbeSpec,
    Severity,
    check,
)
from aliquot.suite.outcomes import NoFreeGpu
from aliquot.suite.pods.cleanup import NotReleased
from aliquot.suite.pods.probe_specs import PROBE, fraction
from aliquot.upstream.pod_keys import CONTAINER_NAME_ANNOTATION, DEVICE_COUNT_ANNOTATION, MEMORY_ANNOTATION


@check(
    "scheduling.gpu-released", "A shared GPU is free again once its last fraction has gone.", modes=SHARING
)
def test_the_gpu_is_released(node: NodeUnderTest, result: CheckResult) -> None:
    (half,) = node.book(HALF_GPU)
    group = node.occupancy().groups.get(half.group or "")
    half.confirm_alive()
    if group is None or group.uuid is None:
        raise Failed(f"{node.name}: no reservation pod holds the GPU of {half}.", "Check KAI's binder.")
    result.record(node=node.name, gpu_uuid=group.uuid)

    try:
        node.remove(half)
    except NotReleased as late:
        raise Failed(
            f"{node.name}: {late}. No whole-GPU pod can have {group.uuid}.", "Check KAI's binder."
        ) from None

    if (after := node.occupancy().groups.get(half.group or "")) and after.tenants:
        raise NoFreeGpu(f"{node.name}: a tenant joined {group.uuid}, so KAI rightly kept it.")
    result.passed(f"the reservation of {group.uuid} went after {half}")


@check(
    "scheduling.quarters",
    "Four pods that each ask for a quarter of a GPU run on the same one.",
    modes=SHARING,
)
def test_four_quarters_share_one_gpu(node: NodeUnderTest, result: CheckResult) -> None:
    quarters = node.book(*[fraction(0.25, "quarter")] * 4)

    seen = {quarter.name: node.devices_in(quarter) for quarter in quarters}

    result.record(node=node.name, seen=seen)
    uuid = expect_one_gpu(node, result, seen)
    result.passed(f"4 quarters all see {uuid}")


@check(
    "scheduling.by-memory",
    "Pods that ask for memory in MiB share a GPU only while their requests fit on it.",
    modes=SHARING,
    severity=Severity.CRITICAL,
)
def test_requests_in_mib_add_up(node: NodeUnderTest, result: CheckResult) -> None:
    sizes = {
        name: int(node.card_mib * part) for name, part in (("large", 0.6), ("small", 0.35), ("extra", 0.1))
    }
    large, small, extra = (ProbeSpec(name, {MEMORY_ANNOTATION: str(mib)}) for name, mib in sizes.items())
    result.record(node=node.name, card_mib=node.card_mib, asked_mib=sizes)

    pair = node.book(large, small)

    uuid = expect_one_gpu(node, result, {pod.name: node.devices_in(pod) for pod in pair})
    shared = f"{sizes['large']:,} and {sizes['small']:,} MiB share {uuid}"
    try:
        third = node.attempt(extra)
    except NotApplicable as risk:
        result.passed(f"{shared}. One more was not tried: {risk}")
        return
    result.expect(
        third.group != pair[0].group,
        f"{node.name}: {shared}, which has {node.card_mib:,} MiB, and {sizes['extra']:,} MiB more joined them.",
        "Check KAI's scheduler.",
    )
    result.passed(f"{shared}, and {sizes['extra']:,} MiB more did not join them")


@check(
    "scheduling.multi-device",
    "A fraction of two devices sees the two GPUs that KAI booked for it.",
    modes=SHARING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_a_fraction_of_two_devices(node: NodeUnderTest, result: CheckResult) -> None:
    share = node.any_fraction(devices=2)
    pod = node.place(ProbeSpec("wide", {**share.annotations, DEVICE_COUNT_ANNOTATION: "2"}))

    seen = sorted(node.devices_in(pod))

    groups = node.occupancy().groups
    pod.confirm_alive()
    booked = sorted(groups[group].uuid or "" for group in groups_of(pod.pod) if group in groups)
    result.record(node=node.name, seen=seen, booked=booked)
    result.expect(
        len(set(seen)) == len(booked) == 2
        and all(uuid in seen for uuid in booked if uuid.startswith("GPU-")),
        f"{node.name}: {pod} asked for 2 devices; KAI booked {booked}, and it sees {seen}.",
        "Check KAI's binder.",
    )
    result.passed(f"{pod} sees {' and '.join(seen)}")


@check(
    "scheduling.named-container",
    "The fraction goes to the container that the pod names.",
    modes=SHARING,
    gpu_need=GpuNeed.SMALL_FRACTIONS,
)
def test_the_named_container_gets_the_gpu(node: NodeUnderTest, result: CheckResult) -> None:
    annotations = {**node.any_fraction().annotations, CONTAINER_NAME_ANNOTATION: PROBE}
    pod = node.place(ProbeSpec("named", annotations, containers=("first", PROBE)))

    seen = node.devices_in(pod)

    result.record(node=node.name, seen=seen)
    result.expect(
        len(seen) == 1,
        f"{node.name}: the second container of {pod} was named for the fraction, and sees {len(seen)} GPUs.",
        "Check KAI's admission and binder.",
    )
    result.passed(f"the second container of {pod} sees {seen[0]}")


def expect_one_gpu(node: NodeUnderTest, result: CheckResult, seen: dict[str, list[str]]) -> str:
    first = next(iter(seen.values()))
    result.expect(
        len(first) == 1 and all(uuids == first for uuids in seen.values()),
        f"{node.name}: KAI booked one GPU for these pods, but they see {seen}.",
        "Check its binder and the GPU runtime.",
    )
    return first[0]
