"""Checks the limits of a pod that has a share of two GPUs."""

from aliquot.cluster.pods import groups_of
from aliquot.suite import (
    HALF_GPU,
    SHARING,
    CheckResult,
    CheckScope,
    Failed,
    NodeUnderTest,
    ProbeSpec,
    Untested,
    check,
)
from aliquot.suite.cluster.occupancy import SharedGpu
from aliquot.suite.gpu.booked_card import BookedCard
from aliquot.suite.gpu.limit_proof import LimitProof
from aliquot.suite.outcomes import NoFreeGpu
from aliquot.suite.pods.probes import ProbePod
from aliquot.upstream.pod_keys import DEVICE_COUNT_ANNOTATION

TWO_HALVES = ProbeSpec("two-halves", {**HALF_GPU.annotations, DEVICE_COUNT_ANNOTATION: "2"})


@check(
    "memory.per-device",
    "A pod with a share of two GPUs has a limit of its own on each.",
    modes=SHARING,
    scope=CheckScope.ONE_NODE,
)
def test_each_device_has_its_own_limit(node: NodeUnderTest, result: CheckResult) -> None:
    try:
        pod, neighbours = book_two_cards(node)
    except Failed as failure:
        raise Untested.because("a share of two GPUs could not be set up", failure) from None
    uuids = [device["uuid"] for device in pod.step("devices")["devices"]]
    if sorted(uuids) != sorted(neighbours):
        raise Untested(f"{node.name}: {pod} sees {', '.join(uuids) or 'no GPU'}, not the two that it booked.")
    reached: dict[str, int] = {}
    result.record(reached_mib_by_gpu=reached)

    # The first device stays full meanwhile, so that one limit for both would show.
    with pod.process(device=0) as first, pod.process(device=1) as second:
        for prober in (first, second):
            pod.device, neighbour = prober.device, neighbours[prober.device["uuid"]]
            card = BookedCard(pod, neighbour, node.name, node.card_mib, node.guarantees, node.occupancy)
            proof = LimitProof(
                card, node.spec.mode, prober, neighbour, card.limit_mib(pod), circumstance=f" on {card.uuid}"
            )
            proof.prove(result)
            reached[card.uuid] = proof.held_mib

    result.passed(f"{pod} was stopped at {' and '.join(f'{mib:,}' for mib in reached.values())} MiB, at once")


def book_two_cards(node: NodeUnderTest) -> tuple[ProbePod, dict[str, ProbePod]]:
    """Return a pod with half of two GPUs and, by UUID, the opened halves that fill those GPUs."""
    node.need_free_gpus(2)
    # Halves first fill every gap beside a tenant, into which the pod would be packed.
    half = node.place(HALF_GPU)
    while has_tenants(node, half):
        half = node.place(HALF_GPU)
    node.remove(half)
    node.need_free_gpus(2)
    pod = node.place(TWO_HALVES)
    pod.await_start()
    neighbours: dict[str, ProbePod] = {}
    while len(neighbours) < 2:
        if len(groups_of(pod.pod)) != 2:
            raise Untested(f"{node.name}: {pod} asked for a share of two GPUs, and KAI did not book two.")
        if has_tenants(node, pod):
            raise NoFreeGpu(f"{node.name}: a tenant took a GPU before the suite could book it whole.")
        if (half := node.place(HALF_GPU)).group in groups_of(pod.pod):
            neighbours[str(half.group)] = half
    for group, neighbour in neighbours.items():
        node.open(neighbour)
        booked = node.occupancy().groups.get(group, SharedGpu()).uuid or ""
        if booked.startswith("GPU-") and booked != neighbour.device["uuid"]:
            raise Untested(
                f"{node.name}: {neighbour} is not on {booked}, so filling its GPU could hurt a tenant."
            )
    return pod, {neighbour.device["uuid"]: neighbour for neighbour in neighbours.values()}


def has_tenants(node: NodeUnderTest, pod: ProbePod) -> bool:
    return any(group.tenants for name, group in node.occupancy().groups.items() if name in groups_of(pod.pod))
