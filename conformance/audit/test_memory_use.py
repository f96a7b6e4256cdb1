"""These checks hold the GPU memory that tenants really use against what they may use. They read exporters."""

from functools import lru_cache, partial

from aliquot.cluster.memory_use.figures import Unread, UnreadCause
from aliquot.suite import CheckResult, CheckScope, ClusterUnderTest, Profile, check
from aliquot.suite.cluster.measured_use import MeasuredUse
from aliquot.suite.guarantees import CAPPING
from aliquot.util.wording import count

read_only_check = partial(check, modes=CAPPING, profile=Profile.READ_ONLY, scope=CheckScope.CLUSTER)
# Both checks judge the same readings, so that each exporter is asked once in a run.
measured_use = lru_cache(maxsize=1)(MeasuredUse)


@read_only_check("audit.memory-use", "No running fraction holds more GPU memory than its limit.")
def test_no_fraction_is_over_its_limit(cluster: ClusterUnderTest, result: CheckResult) -> None:
    use = measured_use(cluster)
    fractions = [each for node in use.nodes for each in node.fractions]
    unread = {each.name: each.unread for each in fractions if each.unread}
    over = [each for each in fractions if each.is_over]
    percents = [
        100 * each.used_mib // each.limit_mib for each in fractions if each.used_mib and each.limit_mib
    ]
    measured, fullest = len(fractions) - len(unread), max(percents, default=0)

    result.record(fraction_pods=len(fractions), measured=measured, uncapped_pods=[each.name for each in over])
    result.record(seen_uncapped=use.surely_uncapped())
    if measured:
        result.record(fullest_percent=fullest)
    use.list_unmeasured(result, unread)
    result.expect_none(
        map(str, over),
        f"A cap is set when a container starts. Check {cluster.guarantees.suspect}, then run "
        "`aliquot restart-uncapped`.",
    )
    found = f"{count(measured, 'fraction')} measured, the fullest at {fullest}% of its limit"
    use.conclude(result, "audit.memory-use", unread, len(fractions), found)


@read_only_check("audit.card-use", "No GPU of a node with fractions holds more memory than is booked on it.")
def test_no_card_is_over_its_bookings(cluster: ClusterUnderTest, result: CheckResult) -> None:
    use = measured_use(cluster)
    fractions = [each for node in use.nodes for each in node.fractions]
    cards = {card.uuid: card for node in use.nodes for card in node.cards}
    excesses = [each for node in use.nodes for each in node.excesses]
    unread = {
        each.name: Unread(UnreadCause.DRAINED if each.is_deleted else UnreadCause.UNKNOWN_CARD)
        for each in fractions
        if not each.cards
    }
    unread |= {each.name: why for each in fractions for uuid in each.cards if (why := cards[uuid].unread)}
    blamed = {each.suspects for each in excesses}
    measured = sum(not card.unread for card in cards.values())

    result.record(
        shared_gpus=len(cards),
        measured=measured,
        # A card's figure does not say who holds the memory, so it blames a pod only where no other is in question.
        uncapped_pods=[each.name for each in fractions if (each.name,) in blamed],
        suspects=sorted({name for each in excesses for name in each.suspects}),
    )
    use.list_unmeasured(result, unread)
    result.expect_none(
        (each.message for each in excesses),
        "`nvidia-smi` on the node lists the processes. Recreate a fraction that has no cap; other causes are "
        "managed memory, and a process that took a GPU without booking it.",
    )
    found = f"{count(measured, 'shared GPU')} measured, and none over its bookings"
    use.conclude(result, "audit.card-use", unread, len(fractions), found)
