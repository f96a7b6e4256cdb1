"""The memory and isolation checks on real probe processes, with a card that is wrong in one way at a time."""

import pytest

from aliquot.suite.gpu import metrics
from aliquot_lab.cuda import cards
from conformance.isolation import test_devices, test_neighbour
from conformance.memory import (
    test_allocators,
    test_indirect,
    test_lifetimes,
    test_limit,
    test_processes,
    test_requests,
)
from tests.probe.support import UUIDS
from tests.suite.local_node import local

CHECKS = {
    body.declaration.id.partition(".")[2]: body
    for module in (
        *(test_allocators, test_indirect, test_lifetimes, test_limit, test_processes, test_requests),
        *(test_devices, test_neighbour),
    )
    for body in vars(module).values()
    if hasattr(body, "declaration") and body.declaration.id != "memory.restart"  # which takes a kubelet
}
HAMI_LIMITS = {
    *("cleared-environment", "worker-killed", "worker-exited"),
    *("from-pool", "pool-cache", "further-contexts", "fork"),
}
CAPS = {"past-share", "vmm", "pool", "managed", "per-container", "cleared-environment", "exact-request"}


def result_of(directory, name, *arguments, **options):
    with local(directory / name, *arguments, **options) as node:
        return node.run(CHECKS[name])


@pytest.mark.parametrize(
    ("mode", "label_mib", "context_mib", "scale", "known_limits"),
    [
        ("NvFractions", 8192, 416, 1, {"managed"}),
        ("NvFractions", 81559, 1000, 1, {"managed"}),
        ("HamiCore", 15360, 102, 1.02, HAMI_LIMITS),
        ("HamiCore", 8192, 520, 0.98, HAMI_LIMITS),
        ("HamiCore", 183359, 700, 0.98, HAMI_LIMITS),  # KAI has given 0.49 for a half
        ("NonMemoryEnforced", 23034, 300, 1, {*CAPS, "visible-total"}),
    ],
)
def test_no_false_red_on_other_cards(
    tmp_path, monkeypatch, mode, label_mib, context_mib, scale, known_limits
):
    monkeypatch.setattr(cards, "CONTEXT_MIB", context_mib)
    names = [name for name, body in CHECKS.items() if mode in body.declaration.modes]
    names = [name for name in names if name != "sm-sharing" and (name != "exact-request" or scale == 1)]
    with local(tmp_path, mode, label_mib, scale=scale) as node:
        outcomes = {name: node.run(CHECKS[name]).outcome for name in names}
    assert outcomes == {name: "known_limit" if name in known_limits else "passed" for name in names}


@pytest.mark.parametrize(
    ("name", "mode", "wrong"),
    [
        *[
            (name, "NvFractions", {"scale": scale})
            for name in ("past-share", "visible-total", "exact-request", "burst", "sm-sharing")
            for scale in (0.5, 2)
        ],
        ("past-share", "NvFractions", {"limit_mib": None}),
        ("past-share", "NvFractions", {"fault": "unenforced"}),
        ("past-share", "HamiCore", {"limit_mib": 22000}),
        ("within-share", "NvFractions", {"scale": 0.5}),
        ("visible-total", "NvFractions", {"fault": "limit-hidden"}),
        ("reuse", "NvFractions", {"fault": "leak"}),
        ("reuse", "NonMemoryEnforced", {"fault": "leak"}),
        ("vmm", "NvFractions", {"fault": "vmm-uncapped"}),
        ("pool", "HamiCore", {"fault": "pool-uncapped"}),
        ("managed", "HamiCore", {"fault": "managed-uncapped"}),
        ("per-container", "HamiCore", {"fault": "per-process"}),
        ("cleared-environment", "NvFractions", {"fault": "limit-in-environment"}),
        *[
            (name, "NvFractions", {"fault": "survivor-uncapped"})
            for name in ("worker-killed", "worker-exited")
        ],
        ("exec", "NvFractions", {"fault": "exec-uncapped"}),
        ("from-pool", "NvFractions", {"fault": "pool-uncapped"}),
        *[
            (name, "NvFractions", {"fault": "held-uncounted"})
            for name in ("further-contexts", "pool-cache", "fork")
        ],
        # With no cap at all, a known limit is no excuse.
        *[(name, "HamiCore", {"limit_mib": None}) for name in sorted(HAMI_LIMITS - {"cleared-environment"})],
        ("exact-request", "NvFractions", {"limit_mib": 20480}),
        ("burst", "NvFractions", {"limit_mib": 20480}),
        ("guarantee", "NvFractions", {"reclaims": False}),
        ("neighbour-oom", "NvFractions", {"fault": "corrupt"}),
        ("neighbour-oom", "NonMemoryEnforced", {"fault": "corrupt"}),
        ("neighbour-kill", "NvFractions", {"fault": "kill-spreads"}),
        ("neighbour-fault", "NvFractions", {"fault": "fault-spreads"}),
        ("fresh-memory", "NvFractions", {"fault": "dirty"}),
    ],
)
def test_what_is_wrong_fails(tmp_path, name, mode, wrong):
    result = result_of(tmp_path, name, mode, **wrong)
    assert (result.outcome, bool(result.finding.next_step)) == ("failed", True)


@pytest.mark.parametrize("name", ["worker-killed", "worker-exited", "from-pool"])
def test_a_fault_that_upstream_has_fixed_is_known_only_in_the_releases_before(tmp_path, name):
    expected = {"v1.0.0": "known_limit", "1.1.0-chart": "known_limit", "v1.1.1": "failed", "v1.2.0": "failed"}
    with local(tmp_path, "HamiCore") as node:
        for running, outcome in expected.items():
            node.cluster_under_test.enforcer_versions = {running}
            result = node.run(CHECKS[name])
            assert (running, result.outcome, result.evidence["reached_mib"]) == (running, outcome, 21504)


def free_instead_of_orphaning(pod):
    """Stand for a driver that takes a parent's memory back, whatever its workers have inherited."""
    step = pod.step
    pod.step = lambda text: step(text.replace("orphan", "free"))


def test_memory_that_the_driver_takes_back_from_an_orphan_is_no_escape(tmp_path):
    with local(tmp_path, "HamiCore") as node:
        free_instead_of_orphaning(node.halves().a)
        result = node.run(CHECKS["fork"])
    assert (result.outcome, "neighbour_gained_mib" in result.evidence) == ("passed", False)


@pytest.mark.parametrize("name", ["pool-cache", "fork", "further-contexts"])
def test_a_cap_that_is_lost_half_way_is_no_known_limit(tmp_path, name):
    with local(tmp_path, "HamiCore") as node:
        pod, frees = node.halves().a, []
        step = pod.step

        def lose_the_cap_after_the_first_proof(text):
            frees.append(text == "free")
            return step(
                text.replace("allocate:mib=21504", "allocate-from-pool:mib=21504") if any(frees) else text
            )

        pod.step = lose_the_cap_after_the_first_proof
        result = node.run(CHECKS[name])
    assert (result.outcome, result.evidence["reached_mib"]) == ("failed", 21504)


def test_further_contexts_that_cost_nothing_fail_no_enforcer(tmp_path):
    with local(tmp_path) as node:
        pod = node.halves().a
        step = pod.step
        pod.step = lambda text: {"created": True} if text.startswith("context") else step(text)
        assert node.run(CHECKS["further-contexts"]).outcome == "not_applicable"


def test_memory_that_someone_else_holds_is_not_blamed_on_an_orphan(tmp_path):
    with local(tmp_path, "HamiCore") as node:
        free_instead_of_orphaning(node.halves().a)
        cards.occupy(tmp_path, UUIDS[0], 12000)
        assert node.run(CHECKS["fork"]).outcome == "untested"


@pytest.mark.parametrize("name", sorted(CHECKS.keys() - {"visible-total", "own-device"}))
def test_a_crash_is_no_answer(tmp_path, name):
    assert result_of(tmp_path, name, fault="crash").outcome == "untested"


@pytest.mark.parametrize("name", sorted(CAPS - {"managed", "exact-request"}))
def test_an_uncapped_pod_on_a_full_card_does_not_pass(tmp_path, name):
    with local(tmp_path, limit_mib=None) as node:
        cards.occupy(tmp_path, UUIDS[0], 19500)
        assert node.run(CHECKS[name]).outcome == "untested"


@pytest.mark.parametrize(("left_mib", "expected"), [(0, "failed"), (19500, "untested")])
def test_nor_when_the_card_is_full_only_at_first(tmp_path, left_mib, expected):
    with local(tmp_path, limit_mib=None) as node:
        cards.occupy(tmp_path, UUIDS[0], 21000)
        node.halves().a.after_first_step = lambda: cards.occupy(tmp_path, UUIDS[0], left_mib)
        assert node.run(CHECKS["past-share"]).outcome == expected


@pytest.mark.parametrize(
    ("name", "enforcement", "expected"),
    [
        ("past-share", {}, "untested"),
        ("past-share", {"limit_mib": None}, "failed"),
        ("neighbour-oom", {}, "untested"),
        ("neighbour-oom", {"limit_mib": None, "fault": "corrupt"}, "untested"),
    ],
)
def test_a_tenant_that_joins_voids_any_answer_but_an_escape(tmp_path, name, enforcement, expected):
    with local(tmp_path, **enforcement) as node:
        node.halves().a.after_first_step = lambda: node.group.tenants.append("ml/train")
        assert node.run(CHECKS[name]).outcome == expected


@pytest.mark.parametrize("name", ["neighbour-oom", "neighbour-fault"])
def test_nothing_is_provoked_once_a_tenant_has_joined(tmp_path, name):
    with local(tmp_path) as node:
        node.halves().b.after_first_step = lambda: node.group.tenants.append("ml/train")
        result = node.run(CHECKS[name])
    assert (result.outcome, "cuda_error" in result.evidence) == ("untested", False)


@pytest.mark.parametrize("uuids", [[UUIDS[:1], UUIDS[1:]], [UUIDS[1:], UUIDS[1:]], [UUIDS, UUIDS]])
def test_nothing_is_allocated_unless_both_halves_are_on_the_booked_card_alone(tmp_path, uuids):
    with local(tmp_path) as node:
        node.uuids = uuids
        assert node.run(CHECKS["own-device"]).outcome == "failed"
        for name in ("past-share", "cleared-environment"):
            result = node.run(CHECKS[name])
            assert (result.outcome, "reached_mib" in result.evidence) == ("untested", False)


def test_a_borrower_that_need_not_give_way_proves_nothing(tmp_path):
    with local(tmp_path) as node:
        cards.create_card(tmp_path, UUIDS[0], "larger than its label", 81920)
        assert node.run(CHECKS["guarantee"]).outcome == "untested"


def test_a_borrower_that_ends_for_another_reason_proves_nothing(tmp_path):
    with local(tmp_path) as node:
        card = node.halves(*[test_requests.burstable(node)[0]] * 2)
        step = card.b.step
        card.b.step = lambda text: card.a.crash() or step(text)
        assert node.run(CHECKS["guarantee"]).outcome == "untested"


def test_metrics_are_found_under_any_name_and_only_for_the_pod():
    page = """
# HELP used_bytes{pod="half1"} 1
used_bytes{namespace="a",pod="half1",gpu="0"} 3.661627392e+09
used_bytes{namespace="a",pod="half10",gpu="0"} 1073741824
renamed{podname="half1"} 2147483648 1700000000
hami_vgpu_memory_limit_bytes{pod="half1"} 21474836480
utilization{pod="half1"} NaN
"""
    assert metrics.usage_mib(page, "half1") == [3492, 2048]
