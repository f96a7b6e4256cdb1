"""These checks examine tenants' pods as far as the API shows them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from aliquot.cluster import pods
from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.cluster.nodes import pool_of
from aliquot.model.modes import Mode
from aliquot.model.spec import PoolKind
from aliquot.suite import SHARING, CheckResult, CheckScope, ClusterUnderTest, KnownLimit, Profile, check
from aliquot.suite.cluster import bookings
from aliquot.suite.cluster.occupancy import reserved_uuids
from aliquot.upstream.node_labels import HOSTNAME_LABEL
from aliquot.upstream.pod_keys import MEMORY_ANNOTATION, NV_FRACTIONS_PREFIX
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.why import selection

read_only_check = partial(check, modes=SHARING, profile=Profile.READ_ONLY, scope=CheckScope.CLUSTER)


@read_only_check("audit.caps", "Each running fraction pod has what the mode needs to cap it at its request.")
def test_running_fractions_have_their_cap(cluster: ClusterUnderTest, result: CheckResult) -> None:
    fractions = cluster.snapshot.running_fractions
    result.record(fraction_pods=len(fractions))
    if fractions and not cluster.guarantees.caps_memory:
        raise KnownLimit(
            f"{count(len(fractions), 'fraction pod')} with no cap, as configured ({cluster.spec.mode})."
        )

    found = cap_faults(cluster, fractions)
    faults = [
        f"{objects.full_name(pod)} on {pod['spec']['nodeName']} {found[objects.full_name(pod)]}"
        for pod in cluster.snapshot.still_running([pod for pod in fractions if found[objects.full_name(pod)]])
    ]

    result.record(uncapped=len(faults))
    result.expect_none(faults, "Nothing caps a pod afterwards: mend the cause, then recreate these pods.")
    result.passed(f"{count(len(fractions), 'fraction pod')}, and none without its cap's settings")


@read_only_check(
    "audit.bookings", "No shared GPU is booked past its memory, and each is held by a reservation pod."
)
def test_no_gpu_is_overbooked(cluster: ClusterUnderTest, result: CheckResult) -> None:
    uuids = reserved_uuids(cluster.snapshot.tenants)
    faults, cards = [], defaultdict(list)
    for pod in cluster.snapshot.running_fractions:
        if invalid := read_gpu_request(pod).faults:
            faults.append(f"{objects.full_name(pod)} has booked an unknown amount: {invalid[0]}")
        for group in pods.groups_of(pod):
            # By UUID, because two groups are one card where the device plugin offers it twice.
            cards[pod["spec"]["nodeName"], uuids.get(group) or group].append(pod)
            if group not in uuids:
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
    "Lists running pods that do not get what they seem to ask for.",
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


def cap_faults(cluster: ClusterUnderTest, fractions: list[Tree]) -> dict[str, str | None]:
    """Return what is wrong with each fraction's cap, or None, by namespace/name."""
    is_hami = cluster.spec.mode is Mode.HAMI_CORE
    places = {
        (objects.namespace(pod), name)
        for pod in fractions
        if is_hami and (name := dig(bookings.hami_variable(pod), "valueFrom.configMapKeyRef.name"))
    }
    config_maps = cluster.snapshot.config_maps(places)

    def fault(pod: Tree) -> str | None:
        card_mib = cluster.card_mib(pod["spec"]["nodeName"])
        if is_hami:
            return bookings.hami_fault(
                pod, card_mib, lambda name: config_maps.get((objects.namespace(pod), name))
            )
        return bookings.nv_fractions_fault(pod, card_mib)

    return {objects.full_name(pod): fault(pod) for pod in fractions}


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
