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
    reach=CheckScope.ONE_NODE,
)
def test_each_device_has_its_own_limit(bench: NodeUnderTest, finding: CheckResult) -> None:
    try:
        pod, witnesses = book_two_cards(bench)
    except Failed as failure:
        raise Untested(f"a share of two GPUs could not be set up: {failure}") from None
    uuids = [device["uuid"] for device in pod.step("devices")["devices"]]
    if sorted(uuids) != sorted(witnesses):
        raise Untested(
            f"{bench.node}: {pod} sees {', '.join(uuids) or 'no GPU'}, not the two that it booked."
        )
    reached: dict[str, int] = {}
    finding.record(reached_mib_by_gpu=reached)

    # The first device stays full meanwhile, so that one limit for both would show.
    with pod.process(device=0) as first, pod.process(device=1) as second:
        for taker in (first, second):
            pod.device, witness = taker.device, witnesses[taker.device["uuid"]]
            card = BookedCard(pod, witness, bench.node, bench.card_mib, bench.promise, bench.survey)
            ceiling = LimitProof(
                card, bench.spec.mode, taker, witness, card.limit_mib(pod), circumstance=f" on {card.uuid}"
            )
            ceiling.prove(finding)
            reached[card.uuid] = ceiling.held_mib

    finding.passed(
        f"{pod} was stopped at {' and '.join(f'{mib:,}' for mib in reached.values())} MiB, at once"
    )


def book_two_cards(bench: NodeUnderTest) -> tuple[ProbePod, dict[str, ProbePod]]:
    """A pod with half of two GPUs, and by UUID the opened halves that fill them. Others only steer KAI."""
    bench.need_free_gpus(2)
    # Halves first fill every gap beside a tenant, into which the pod would be packed.
    half = bench.place(HALF_GPU)
    while has_tenants(bench, half):
        half = bench.place(HALF_GPU)
    bench.remove(half)
    bench.need_free_gpus(2)
    pod = bench.place(TWO_HALVES)
    pod.await_start()
    witnesses: dict[str, ProbePod] = {}
    while len(witnesses) < 2:
        if len(groups_of(pod.pod)) != 2:
            raise Untested(f"{bench.node}: {pod} asked for a share of two GPUs, and KAI did not book two.")
        if has_tenants(bench, pod):
            raise NoFreeGpu(f"{bench.node}: a tenant took a GPU before the suite could book it whole.")
        if (half := bench.place(HALF_GPU)).group in groups_of(pod.pod):
            witnesses[str(half.group)] = half
    for group, witness in witnesses.items():
        bench.open(witness)
        booked = bench.survey().groups.get(group, SharedGpu()).uuid or ""
        if booked.startswith("GPU-") and booked != witness.device["uuid"]:
            raise Untested(
                f"{bench.node}: {witness} is not on {booked}, so filling its GPU could hurt a tenant."
            )
    return pod, {witness.device["uuid"]: witness for witness in witnesses.values()}


def has_tenants(bench: NodeUnderTest, pod: ProbePod) -> bool:
    return any(group.tenants for name, group in bench.survey().groups.items() if name in groups_of(pod.pod))
