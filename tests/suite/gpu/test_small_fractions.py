"""The sizes of small fractions, the room beside tenants, and steering both onto one card, on plain data."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aliquot.model.modes import Mode
from aliquot.suite.cluster import occupancy
from aliquot.suite.gpu.card_room import CardRoom, RoomGauge
from aliquot.suite.gpu.small_booking import SmallBooking
from aliquot.suite.gpu.small_fractions import size_for
from aliquot.suite.guarantees import GUARANTEES
from aliquot.suite.outcomes import NoFreeGpu
from tests.strategies import seeded
from tests.suite.local_node import NODE, fraction_pod

NV, HAMI = GUARANTEES[Mode.NV_FRACTIONS], GUARANTEES[Mode.HAMI_CORE]
LABELS = {
    "T4": 15360,
    "L4": 23034,
    "A100": 40960,
    "L40S": 46068,
    "H100": 81559,
    "H200": 143771,
    "B200": 183359,
}
A_NODE = {"metadata": {"name": NODE}, "status": {"allocatable": {"cpu": "4", "pods": "3"}}}


@settings(seeded, max_examples=300)
@given(
    card_mib=st.integers(8000, 300_000),
    is_hami=st.booleans(),
    kai_counts_hundreds=st.booleans(),
    processes=st.integers(1, 3),
    context_part=st.floats(0, 1),
    counts_contexts=st.booleans(),
    is_capped=st.booleans(),
)
def test_the_pair_never_holds_more_than_it_booked_and_a_sound_cap_is_proved(
    card_mib, is_hami, kai_counts_hundreds, processes, context_part, counts_contexts, is_capped
):
    sizes = size_for(card_mib, HAMI if is_hami else NV, processes)
    context_mib = int(sizes.context_mib * context_part)
    counted_mib = context_mib * counts_contexts

    def limit_for(mib):
        capacity = card_mib - card_mib % 100 * kai_counts_hundreds
        return math.floor(card_mib * math.ceil(mib / capacity * 100) / 100) if is_hami else mib

    allowed_mib = limit_for(sizes.prober_mib) - processes * counted_mib
    probers_mib = min(sizes.tried_mib, allowed_mib) if is_capped else sizes.tried_mib
    guards_mib = sizes.tried_mib - probers_mib

    never_offered_mib = max(card_mib // 80, 500)
    assert probers_mib + guards_mib + (processes + 1) * context_mib + never_offered_mib <= sizes.booked_mib
    assert guards_mib + counted_mib <= limit_for(sizes.guard_mib) <= sizes.guard_limit_mib
    assert (0 < probers_mib <= sizes.prober_limit_mib and guards_mib > 0) == is_capped


@pytest.mark.parametrize("guarantees", [NV, HAMI], ids=["nv-fractions", "hami-core"])
@pytest.mark.parametrize("model", LABELS)
def test_the_proof_has_a_limit_of_1_to_2_gib_and_fits_a_card_that_is_80_percent_booked(model, guarantees):
    sizes = size_for(LABELS[model], guarantees)
    room = room_beside({"gpu-fraction": "0.8"}, guarantees=guarantees, card_mib=LABELS[model])
    assert (1024 <= sizes.prober_limit_mib <= 2048, room.objection(sizes.booked_mib)) == (True, None)


def room_beside(*annotations, guarantees=NV, card_mib=40960, uncapped=False, requests=()):
    pods = [fraction_pod(f"tenant-{index}", each) for index, each in enumerate(annotations)]
    seen = occupancy.survey(A_NODE, pods, requests, "run")
    return RoomGauge(card_mib, guarantees, lambda _: uncapped).rooms(seen)["busy"]


def keys(**sizes):
    return {f"nvidia.com/container.main.gpu-memory.{bound}": f"{mib}Mi" for bound, mib in sizes.items()}


HALF = {"gpu-fraction": "0.5"}
BEING_BOUND = {
    "metadata": {"name": "soon", "namespace": "ml"},
    "spec": {"selectedNode": NODE, "selectedGPUGroups": ["busy"], "receivedGPU": {"portion": "0.45"}},
}


@pytest.mark.parametrize(
    ("tenants", "terms", "is_usable"),
    [
        pytest.param([HALF, {"gpu-memory": "16000"}], {}, True, id="room"),
        pytest.param([HALF, {"gpu-memory": "17000"}], {}, False, id="too-little-room"),
        pytest.param([keys(request=20000, limit=30000)], {}, True, id="bursts-short-of-the-room"),
        pytest.param([keys(request=20000, limit=38000)], {}, False, id="bursts-into-the-room"),
        pytest.param([keys(request=9000, limit=19000)] * 2, {}, False, id="two-burst-into-it-together"),
        pytest.param([{"gpu-memory": "4100"}] * 9, {}, True, id="exact-limits"),
        pytest.param([{"gpu-memory": "4100"}] * 9, {"guarantees": HAMI}, False, id="limits-rounded-up"),
        pytest.param([HALF], {"uncapped": True}, False, id="uncapped"),
        pytest.param([HALF], {"guarantees": GUARANTEES[Mode.NON_MEMORY_ENFORCED]}, False, id="no-enforcer"),
        pytest.param([{"gpu-fraction": "half"}], {}, False, id="unreadable"),
        pytest.param([{}], {}, False, id="request-removed"),
        pytest.param(
            [HALF | {"nvidia.com/container.main.gpu-compute.mode": "sm-sharing"}], {}, False, id="mps"
        ),
        pytest.param([HALF], {"requests": [BEING_BOUND]}, False, id="another-is-being-bound"),
    ],
)
def test_a_card_is_used_only_where_no_tenant_can_reach(tenants, terms, is_usable):
    wanted_mib = size_for(40960, NV).booked_mib
    assert (room_beside(*tenants, **terms).objection(wanted_mib) is None) == is_usable


@pytest.mark.parametrize(
    ("cpus", "expected"), [(["1", "1"], None), (["2", "1995m"], "cpu"), (["1", "1", "1"], "pods")]
)
def test_a_node_may_lack_something_else_than_gpu_memory(cpus, expected):
    *pods, newcomer = (
        {"spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}} for cpu in (*cpus, "10m")
    )
    assert occupancy.shortage(A_NODE, pods, newcomer) == expected


class Scheduler:
    """This chooses among a node's shared cards as KAI does: the fullest that fits, or else the emptiest."""

    def __init__(self, cards, packs):
        self.free = {str(index): mib for index, (mib, _) in enumerate(cards)}
        self.hazards = {str(index): None if is_safe else "unsafe" for index, (_, is_safe) in enumerate(cards)}
        self.choose, self.placed = min if packs else max, []

    def rooms(self):
        return {card: CardRoom(mib, mib, (), self.hazards[card]) for card, mib in self.free.items()}

    def place(self, part, mib):
        fitting = [card for card, free in self.free.items() if free >= mib]
        assert fitting, "a pod that stays Pending could have a tenant evicted"
        card = self.choose(fitting, key=self.free.get)
        self.free[card] -= mib
        self.placed.append((part, card))
        return card

    def book(self, sizes):
        pair = SmallBooking(NODE, len(self.free), sizes, self.rooms, self.place).book()
        return [self.placed[position] for position in pair]


SIZES = size_for(40960, NV)


@settings(seeded, max_examples=500)
@given(
    cards=st.lists(st.tuples(st.integers(0, 36000), st.booleans()), min_size=1, max_size=8),
    packs=st.booleans(),
)
def test_the_pair_lands_on_one_safe_card_if_there_is_one(cards, packs):
    scheduler = Scheduler(cards, packs)
    if not any(is_safe and mib >= SIZES.booked_mib for mib, is_safe in cards):
        with pytest.raises(NoFreeGpu):
            scheduler.book(SIZES)
        assert scheduler.placed == []
        return

    (first, card), (second, same_card) = scheduler.book(SIZES)

    assert (first, second, same_card, scheduler.hazards[card]) == ("prober", "guard", card, None)


@pytest.mark.parametrize(("packs", "pods"), [(True, 2), (False, 9)])
def test_eight_alike_cards_take_few_pods(packs, pods):
    scheduler = Scheduler([(8000, True)] * 8, packs)
    scheduler.book(SIZES)
    assert len(scheduler.placed) <= pods + 1
