"""The checks that run on small fractions, with real probe processes on a card that has a tenant."""

import time

import pytest

from aliquot.suite import GpuNeed, Untested
from aliquot_lab.cuda import cards
from tests.probe.support import UUIDS
from tests.suite.gpu.test_checks_on_local_cards import CHECKS, HAMI_LIMITS
from tests.suite.local_node import BusyNode, fraction_pod, local

SMALL = {name: body for name, body in CHECKS.items() if body.declaration.gpu_need is GpuNeed.SMALL_FRACTIONS}
PROOF = SMALL["past-share"]
TENANTS_MIB = 28672
BURST = {
    "nvidia.com/container.main.gpu-memory.request": "1Gi",
    "nvidia.com/container.main.gpu-memory.limit": "12Gi",
}


def run_within_booking(node, body):
    """Run a check, and assert that its pods left the card's other bookings all of their memory."""
    node.most_held_mib = 0
    result = node.run(body)
    never_offered_mib = node.card_mib - cards.offered_mib(node.card_mib)
    assert 0 < node.most_held_mib <= node.booked_mib - never_offered_mib
    return result


@pytest.mark.parametrize(
    ("mode", "label_mib", "context_mib", "known_limits"),
    [("NvFractions", 81559, 1000, {"managed"}), ("HamiCore", 23034, 570, HAMI_LIMITS)],
)
def test_a_sound_cap_passes_with_the_largest_contexts(
    tmp_path, monkeypatch, mode, label_mib, context_mib, known_limits
):
    monkeypatch.setattr(cards, "CONTEXT_MIB", context_mib)
    with local(tmp_path, mode, label_mib, BusyNode) as node:
        outcomes = {name: run_within_booking(node, body).outcome for name, body in SMALL.items()}
    assert outcomes == {name: "known_limit" if name in known_limits else "passed" for name in SMALL}


def test_with_no_cap_at_all_no_check_takes_more_than_it_booked_and_each_limit_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(cards, "CONTEXT_MIB", 768)
    with local(tmp_path, kind=BusyNode, limit_mib=None) as node:
        outcomes = {name: run_within_booking(node, body).outcome for name, body in SMALL.items()}
    assert {name: outcome for name, outcome in outcomes.items() if outcome != "failed"} == {
        "within-share": "passed",
        "own-device": "passed",
        "managed": "known_limit",
        "neighbour-oom": "untested",
    }


@pytest.mark.parametrize(
    ("name", "mode", "wrong"),
    [
        ("past-share", "HamiCore", {"fault": "unenforced"}),
        ("past-share", "NvFractions", {"scale": 0.6}),
        ("past-share", "NvFractions", {"scale": 2}),
        ("within-share", "NvFractions", {"scale": 0.6}),
        ("visible-total", "NvFractions", {"fault": "limit-hidden"}),
        ("reuse", "NvFractions", {"fault": "leak"}),
        ("per-container", "HamiCore", {"fault": "per-process"}),
        ("worker-killed", "NvFractions", {"fault": "survivor-uncapped"}),
        ("neighbour-oom", "NvFractions", {"fault": "corrupt"}),
    ],
)
def test_what_is_wrong_fails(tmp_path, name, mode, wrong):
    with local(tmp_path, mode, kind=BusyNode, **wrong) as node:
        result = run_within_booking(node, SMALL[name])
    assert (result.outcome, result.evidence["beside_tenants"]) == ("failed", True)


@pytest.mark.parametrize("mode", ["NvFractions", "HamiCore"])
@pytest.mark.parametrize("left_mib", [100, 600, 1500, 1900])
def test_a_refusal_by_a_card_that_a_tenant_has_filled_proves_nothing(tmp_path, mode, left_mib):
    with local(tmp_path, mode, kind=BusyNode, fault="unenforced") as node:
        cards.occupy(tmp_path, UUIDS[0], cards.offered_mib(40960) - left_mib)
        assert node.run(PROOF).outcome == "untested"


def test_a_card_whose_room_is_taken_twice_is_left_alone_until_the_next_check(tmp_path):
    with local(tmp_path, kind=BusyNode) as node:
        cards.occupy(tmp_path, UUIDS[0], 39000)
        node.run(PROOF), node.run(PROOF)
        cards.occupy(tmp_path, UUIDS[0], TENANTS_MIB)
        node.steps.clear()

        assert (node.run(PROOF).outcome, node.steps) == ("untested", [])
        node.beside_tenants.forget_taken_room()
        assert node.run(PROOF).outcome == "passed"


def test_nothing_is_allocated_if_contexts_are_larger_than_was_booked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(cards, "CONTEXT_MIB", 900)
    with local(tmp_path, kind=BusyNode) as node:
        assert (node.run(PROOF).outcome, node.steps) == ("untested", ["devices", "devices", "open"])


@pytest.mark.parametrize("uuids", [[UUIDS[:1], UUIDS[1:]], [UUIDS[1:], UUIDS[1:]], [UUIDS, UUIDS]])
def test_no_card_is_opened_unless_both_pods_see_the_booked_one_alone(tmp_path, uuids):
    with local(tmp_path, kind=BusyNode) as node:
        node.uuids = uuids
        outcomes = [node.run(body).outcome for body in (SMALL["own-device"], PROOF)]
    assert (outcomes, set(node.steps)) == (["failed", "untested"], {"devices"})


def test_nothing_is_allocated_once_a_tenant_has_joined_that_may_burst(tmp_path):
    with local(tmp_path, kind=BusyNode) as node:
        node.any_pair()
        node.steps.clear()
        node.tenants.append(fraction_pod("burster", BURST))
        assert (node.run(PROOF).outcome, node.steps) == ("untested", [])


@pytest.mark.parametrize(("wrong", "expected"), [({"limit_mib": None}, "failed"), ({}, "untested")])
def test_a_tenant_that_joins_during_the_try_voids_a_refusal_but_not_an_escape(tmp_path, wrong, expected):
    with local(tmp_path, kind=BusyNode, **wrong) as node:
        node.any_pair().a.after_first_step = lambda: node.tenants.append(fraction_pod("burster", BURST))
        assert (node.run(PROOF).outcome, node.probes) == (expected, [])


@pytest.mark.parametrize("uuids", [[UUIDS[1:], UUIDS[1:]], [UUIDS, UUIDS]])
def test_a_cleared_environment_opens_no_card_unless_the_guard_sees_the_booked_one_alone(tmp_path, uuids):
    with local(tmp_path, kind=BusyNode) as node:
        node.uuids = uuids
        assert (node.run(SMALL["cleared-environment"]).outcome, node.steps) == ("untested", ["devices"])


def test_a_tenant_that_a_check_found_over_its_limit_keeps_the_suite_off_its_card(tmp_path):
    with local(tmp_path, kind=BusyNode) as node:
        node.cluster_under_test.is_found_uncapped = lambda pod: pod["metadata"]["name"] == "train"
        assert (node.run(PROOF).outcome, node.steps) == ("untested", [])


@pytest.mark.parametrize("step", ["kernel", "compute", "fault", "search:mib=2,mark=1"])
def test_no_process_of_a_small_fraction_runs_a_kernel(tmp_path, step):
    with (
        local(tmp_path, kind=BusyNode) as node,
        node.any_card(processes=2) as card,
        card.a.process() as child,
    ):
        child.exec()
        for prober in (card.b, child):
            with pytest.raises(Untested, match="--no-kernels"):
                prober.step(step)


@pytest.mark.parametrize(("age_seconds", "is_reused"), [(800, True), (901, False)])
def test_a_kept_card_is_booked_anew_once_half_of_its_pods_life_has_gone(tmp_path, age_seconds, is_reused):
    with local(tmp_path) as node:
        kept = node.halves()
        kept.a.pod["spec"]["activeDeadlineSeconds"] = 1800
        kept.asked_at = time.monotonic() - age_seconds
        assert (node.halves() is kept) == is_reused
