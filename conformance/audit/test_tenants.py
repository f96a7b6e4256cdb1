"""These checks examine tenants' pods as far as the API shows them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from aliquot.cluster import pods
from aliquot.cluster.caps import next_step_for
from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.cluster.nodes import pool_of
from aliquot.model.modes import Mode
from aliquot.model.spec import PoolKind
from aliquot.suite import (
    SHARING,
    CheckResult,
    CheckScope,
    ClusterUnderTest,
    KnownLimit,
    Profile,
    Untested,
    check,
)
from aliquot.suite.cluster import bookings
from aliquot.upstream.node_labels import HOSTNAME_LABEL
from aliquot.upstream.pod_keys import GROUP_LABEL, MEMORY_ANNOTATION, NV_FRACTIONS_PREFIX
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some
from aliquot.why import selection

IMAGES_DECIDE = (
    ". In {pods}, only another container's image shows whether it gets GPUs: "
    "set aliquot_block_nvidia_visible_devices, or look inside with --opt-in exec"
)

read_only_check = partial(check, modes=SHARING, profile=Profile.READ_ONLY, scope=CheckScope.CLUSTER)


@read_only_check(
    "audit.caps",
    "Each running fraction has what the mode needs to cap it at its request, and no container gets a shared GPU "
    "without a share.",
)
def test_running_fractions_have_their_cap(cluster: ClusterUnderTest, result: CheckResult) -> None:
    running, fractions = cluster.snapshot.running, cluster.snapshot.running_fractions
    result.record(fraction_pods=len(fractions))
    if fractions and not cluster.guarantees.caps_memory:
        raise KnownLimit(
            f"{count(len(fractions), 'fraction pod')} with no cap, as configured ({cluster.spec.mode})."
        )

    judged = dict(zip(map(objects.full_name, running), cluster.judge_caps(running), strict=True))
    suspects = cluster.snapshot.still_running(
        [pod for pod in running if not judged[objects.full_name(pod)].is_capped]
    )
    places = {objects.full_name(pod): pod["spec"]["nodeName"] for pod in suspects}
    faulty = {name: judged[name] for name in places if judged[name].faults}
    undecided = [f"{name}: {', '.join(each.undecided)}" for name, each in judged.items() if each.undecided]

    details = {
        "uncapped_pods": [name for name, each in faulty.items() if each.is_uncapped],
        "causes": {name: [fault.cause.value for fault in each.faults] for name, each in faulty.items()},
        "containers_not_judged": undecided,
        "warnings": [f"{name} {warning.text}" for name, each in judged.items() for warning in each.warnings],
    }
    result.record(uncapped=len(faulty), **{key: found for key, found in details.items() if found})
    result.expect_none(
        (f"{name} on {places[name]} {each}" for name, each in faulty.items()),
        next_step_for(fault for each in faulty.values() for fault in each.faults),
    )
    if places:
        raise Untested(
            f"may not read the limit of {count(len(places), 'fraction pod')}: "
            f"{min(places)} {judged[min(places)]}.",
            "Grant the rights of the chart gpu-conformance to the kubeconfig's user.",
        )
    result.passed(
        f"{count(len(fractions), 'fraction pod')}, and none without its cap's settings"
        + (IMAGES_DECIDE.format(pods=count(len(undecided), "pod")) if undecided else "")
    )


@read_only_check(
    "audit.bookings", "No shared GPU is booked past its memory, and each is held by a reservation pod."
)
def test_no_gpu_is_overbooked(cluster: ClusterUnderTest, result: CheckResult) -> None:
    uuids = pods.reserved_uuids(cluster.snapshot.tenants)
    faults, cards = [], defaultdict(list)
    for pod in cluster.snapshot.running_fractions:
        if invalid := read_gpu_request(pod).faults:
            faults.append(f"{objects.full_name(pod)} has booked an unknown amount: {invalid[0]}")
        if not pods.groups_of(pod):
            faults.append(f"{objects.full_name(pod)} has no label {GROUP_LABEL}, so no GPU is booked for it")
        for group in pods.groups_of(pod):
            # By UUID, because two groups are one card where the device plugin offers it twice.
            cards[pod["spec"]["nodeName"], uuids.get(group) or group].append(pod)
            # A drain deletes the reservation pod too, and that does not wait out the fraction's grace period.
            if group not in uuids and not objects.is_deleting(pod):
                faults.append(f"{objects.full_name(pod)} runs on a GPU that no reservation pod holds")

    fullest = 0.0
    for (node, card), sharers in cards.items():
        if card_mib := cluster.card_mib(node):
            booked = sum(bookings.booked_mib(pod, card_mib) or 0 for pod in sharers) / card_mib
            fullest = max(fullest, booked)
            if booked > 1 + bookings.ROUNDING * len(sharers):
                faults.append(
                    f"{node}: {card} is booked {booked:.0%}, by {some(map(objects.full_name, sharers))}"
                )

    result.record(shared_gpus=len(cards), fullest_percent=round(100 * fullest))
    result.expect_none(
        faults, "Check KAI's scheduler and binder, and that the node does not use time-slicing."
    )
    result.passed(f"{count(len(cards), 'shared GPU')}, the fullest booked {fullest:.0%}")


@read_only_check(
    "audit.stray-requests",
    "It lists the running pods that do not get what they seem to ask for.",
    modes=frozenset(Mode),
    only_measures=True,
)
def test_stray_requests_are_listed(cluster: ClusterUnderTest, result: CheckResult) -> None:
    running = cluster.snapshot.running

    warnings = [
        f"{objects.full_name(pod)} {mistake}" for pod in running for mistake in stray_requests(cluster, pod)
    ]

    result.record(running_pods=len(running), warnings=warnings)
    result.passed(f"{count(len(warnings), 'warning')} among {count(len(running), 'running pod')}")


def stray_requests(cluster: ClusterUnderTest, pod: Tree) -> Iterator[str]:
    """Yield the ways in which a pod does not get what it seems to request. They are no fault of the cluster."""
    spec, request = pod["spec"], read_gpu_request(pod)
    if request.has_fraction_annotation and not pods.is_fraction(pod):
        yield f"asks for a fraction under {spec.get('schedulerName')}, which ignores that"
    elif not request.has_fraction_annotation and any(
        key.startswith(NV_FRACTIONS_PREFIX) and f".{MEMORY_ANNOTATION}." in key
        for key in objects.annotations(pod)
    ):
        yield "has a per-container GPU memory annotation whose key KAI does not know"
    node, pools = cluster.nodes.get(spec["nodeName"]), cluster.spec.pools
    # A pod that names a slice's own resource, or a MIG device, has said what it wants.
    pool = pool_of(node, pools) if node and request.gpus else None
    if pool and pool.kind is PoolKind.TIME_SLICED and len(pools) > 1:
        deciding = {HOSTNAME_LABEL, selection.NAME_FIELD, *(key for each in pools for key in each.selector)}
        if not any(each["key"] in deciding for term in selection.terms_of(pod) for each in term):
            yield f"asks for a GPU and names no pool, and got a slice of one in the pool {pool.name}"
