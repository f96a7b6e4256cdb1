"""The live figures of made-up clusters."""

import threading
import time

import pytest

from aliquot.kube import ApiError, kinds
from aliquot.usage.live import NODES_AT_A_TIME
from tests.usage.support import CARD, busy_world, by_name, causes, held_page, usage_of
from tests.why.metered import HAMI, NV, dcgm_page, driver_page, exporter, fraction, in_mode, monitor_page
from tests.why.world import World, ago


@pytest.fixture
def w():
    return busy_world()


def test_each_card_queue_namespace_and_pod_has_its_figures(w):
    found = usage_of(w)
    cards = [(each["uuid"], each["state"], each["booked_mib"], each["used_mib"]) for each in found["cards"]]
    assert cards == [
        ("GPU-a", "shared", 36864, 7000),
        ("GPU-b", "whole", CARD, 30000),
        ("GPU-c", "idle", 0, 0),
    ]
    assert [each["driver_mib"] for each in found["cards"]] == [7100, 30000, 3]
    assert by_name(found["pods"], "used_mib") == {"half": 6000, "lesser": 1000, "whole": 30000}
    assert by_name(found["queues"], "used_mib") == {"vision": 36000, "speech": 1000}
    assert by_name(found["namespaces"], "booked_mib") == {"team": 61440, "speech": 16384}
    assert (found["totals"]["capacity_mib"], found["totals"]["stranded_mib"]) == (3 * CARD, 4096)
    assert (found["cards_needed"]["now"], found["cards_needed"]["without_sharing"]) == (2, 3)
    assert (found["notes"], found["workloads"]) == ([], [])


@pytest.mark.parametrize(
    ("size", "stranded"), [({"gpu-memory": "4096"}, 0), ({"gpu-fraction": "0.11"}, 4096)]
)
def test_room_that_a_waiting_fraction_fits_in_is_not_stranded(w, size, stranded):
    w.pending(size, name="late")
    totals = usage_of(w)["totals"]
    assert (totals["stranded_mib"], totals["waiting_pods"], totals["pods"]) == (stranded, 1, 3)


def test_the_dcgm_exporter_is_read_under_its_newer_name_too(w):
    before, newer = usage_of(w), "DCGM_FI_DEV_FB_USED_BYTES"
    held = (("a", 7100, "gpu-reservation-a"), ("b", 30000, "whole"), ("c", 3, ""))
    exporter(w, "dcgm", "".join(held_page(card, mib << 20, pod, metric=newer) for card, mib, pod in held))
    assert usage_of(w) == before


@pytest.mark.parametrize(("failure", "cause"), [(503, "unreachable"), (403, "forbidden")])
def test_with_the_exporters_down_use_is_null_and_a_note_says_why(w, failure, cause):
    w.pages = dict.fromkeys(w.pages, ApiError("GET", failure, "no"))
    found = usage_of(w)
    rows = [found["totals"], *found["cards"], *found["queues"], *found["namespaces"], *found["pods"]]
    assert {row["used_mib"] for row in rows} == {None}
    assert all(pod["unmeasured"] for pod in found["pods"])
    assert (causes(found), found["totals"]["booked_mib"]) == ({cause: True}, 77824)


def test_without_the_pods_figures_a_card_has_the_drivers(w):
    w.remove(kinds.POD, "metricsd-gpu-1")
    found = usage_of(w)
    assert (found["totals"]["used_mib"], causes(found)) == (37100, {"not_installed": True})
    assert by_name(found["queues"], "used_mib") == {"vision": None, "speech": None}
    assert by_name(found["queues"], "measured_mib") == {"vision": 30000, "speech": None}


def test_an_exporter_that_the_inventory_has_off_is_no_problem(w):
    w.remove(kinds.POD, "metricsd-gpu-1")
    off = {"gpu_fractioning_values": {"metricsAgent": {"enabled": False}}}
    assert causes(usage_of(w, variables=off)) == {"not_installed": False}


def test_under_hami_core_the_monitor_gives_the_fractions_and_dcgm_the_whole_cards():
    w = in_mode(World(), HAMI)
    fraction(w, "half"), fraction(w, "as-user", "0.25"), w.running({}, name="whole", gpus=1)
    exporter(w, "monitor", monitor_page(9000, half=6000))
    exporter(w, "dcgm", dcgm_page(a=8500) + held_page("b", 30000, "whole"))
    found = usage_of(w)
    assert by_name(found["pods"], "used_mib") == {"half": 6000, "as-user": None, "whole": 30000}
    assert (found["totals"]["used_mib"], causes(found)) == (38500, {"no_sample": False})


def test_with_no_enforcer_a_fraction_has_no_limit_and_no_figure():
    w = in_mode(World(), "NonMemoryEnforced")
    fraction(w)
    exporter(w, "dcgm", dcgm_page(a=35000, b=0))
    found = usage_of(w)
    assert [(pod["limit_mib"], pod["used_mib"]) for pod in found["pods"]] == [(None, None)]
    assert (found["totals"]["used_mib"], causes(found)) == (35000, {"no_enforcer": False})


@pytest.mark.parametrize(("cards", "used"), [(2, 30000), (3, None)])
def test_a_card_that_the_exporter_gives_to_no_pod_is_not_guessed_at(w, cards, used):
    w.node("gpu-1", gpus=cards)
    exporter(w, "dcgm", dcgm_page(**dict([("a", 7100), ("b", 30000), ("c", 0)][:cards])))
    found = usage_of(w)
    assert by_name(found["pods"], "used_mib")["whole"] == used
    assert causes(found) == ({} if used else {"no_holder": True})


@pytest.mark.parametrize(
    ("minutes", "expected"), [(1, {"new_pod": False}), (3, {"no_sample": True, "no_holder": True})]
)
def test_a_pod_that_has_just_started_owes_no_figure_yet(w, minutes, expected):
    exporter(w, "metricsd", driver_page(lesser=1000)), exporter(w, "dcgm", dcgm_page(a=1000, b=0, c=0))
    started = [{"name": "main", "state": {"running": {"startedAt": ago(minutes)}}}]
    for name in ("half", "whole"):
        w.add(kinds.POD, name, "team", status={"containerStatuses": started})
    assert causes(usage_of(w)) == expected


def test_a_fraction_on_two_cards_and_one_that_may_burst():
    w = in_mode(World(), NV)
    wide = fraction(w, "wide", "0.25")
    wide["metadata"]["labels"]["runai-gpu-group/b"] = "b"
    fraction(w, "bursts", "0.25", card="b", limit="30Gi")
    exporter(w, "metricsd", driver_page("a", wide=1000) + driver_page("b", wide=2000, bursts=25000))
    found = usage_of(w)
    figures = {pod["name"]: (pod["booked_mib"], pod["limit_mib"], pod["used_mib"]) for pod in found["pods"]}
    assert figures == {"wide": (20480, 20480, 3000), "bursts": (10240, 30720, 25000)}
    assert [card["used_mib"] for card in found["cards"]] == [1000, 27000]
    assert found["cards_needed"]["best_packing"] == 2


def test_a_time_sliced_node_counts_its_cards_and_not_its_slices():
    w = in_mode(World(), NV)
    w.node("gpu-1", slices=4)
    for name in "xyz":
        w.running({}, name=name, gpus=1)
    exporter(w, "dcgm", dcgm_page(a=5000, b=700))
    found = usage_of(w)
    (card,) = found["cards"]
    assert (card["capacity_mib"], card["booked_mib"], card["used_mib"]) == (2 * CARD, 3 * CARD // 4, 5700)
    assert (found["cards_needed"]["now"], causes(found)) == (2, {"sliced": False})


def test_what_cannot_be_counted_is_named(w):
    before = usage_of(w)["totals"]
    w.node("split", labels={"nvidia.com/mig.config": "all-1g.5gb"})
    w.node("joining", labels={"nvidia.com/gpu.memory": ""})
    w.running({}, name="on-mig", gpus=1, node="split")
    w.running({}, name="claims", resourceClaims=[{"name": "gpu"}])
    found = usage_of(w)
    said = " ".join(note["message"] for note in found["notes"])
    assert found["totals"] == before
    assert all(name in said for name in ("split", "joining", "team/on-mig", "team/claims"))


def test_an_idle_node_that_is_down_takes_nothing_from_the_total(w):
    w.node("gpu-2", ready=False)
    found = usage_of(w)
    assert (found["totals"]["used_mib"], causes(found)) == (37000, {"node_down": False})


def test_bookings_past_a_nodes_cards_add_no_capacity(w):
    w.running({}, name="surplus", gpus=10**9)
    found = usage_of(w)
    assert (found["totals"]["capacity_mib"], "overbooked" in causes(found)) == (3 * CARD, True)


def test_memory_that_is_no_pods_is_pointed_out(w):
    exporter(w, "dcgm", dcgm_page(a=7100, c=20000) + held_page("b", 30000, "whole"))
    assert list(causes(usage_of(w))) == ["unowned_memory"]


def test_the_pod_group_decides_the_queue_and_else_the_label(w):
    w.add(kinds.POD_GROUP, "pg-half", "team", spec={"queue": "of-the-job"})
    w.running({}, name="foreign", gpus=1, schedulerName="default-scheduler")
    queues = {"half": "of-the-job", "lesser": "speech", "whole": "vision", "foreign": None}
    assert by_name(usage_of(w)["pods"], "queue") == queues
    w.forbidden.add(kinds.POD_GROUP)
    assert by_name(usage_of(w)["pods"], "queue") == queues | {"half": "vision"}
    assert "queue_guessed" not in causes(usage_of(w))
    del w.items[kinds.POD, "team", "half"]["metadata"]["labels"]["kai.scheduler/queue"]
    assert causes(usage_of(w))["queue_guessed"] is False


def test_a_fraction_and_its_scaling_pod_wait_as_one(w):
    w.pending(name="late")
    w.pod({}, name="team-late", namespace="kai-scale-adjust", gpus=1, schedulerName="default-scheduler")
    assert usage_of(w)["totals"]["waiting_pods"] == 1


def test_a_job_that_is_named_after_a_date_is_no_cron_jobs(w):
    for job in ("train-20261130", f"sweep-{int(time.time()) // 60}"):
        fraction(w, f"{job}-bcdfg", "0.05", owner=w.add(kinds.JOB, job, "team"))
    assert {"Job/train-20261130", "CronJob/sweep"} <= {pod["workload"] for pod in usage_of(w)["pods"]}


def nodes_that_serve(page, number):
    w = in_mode(World(), NV)
    w.remove(kinds.NODE, "gpu-1")
    for name in (f"node-{index}" for index in range(number)):
        w.node(name, gpus=1), exporter(w, "dcgm", page, name)
    return w


def test_nodes_are_read_side_by_side_and_no_more_than_a_bound_at_once():
    together, readers = threading.Barrier(NODES_AT_A_TIME, timeout=60), set()

    def page():
        readers.add(threading.get_ident())
        together.wait()
        return dcgm_page(a=0)

    assert usage_of(nodes_that_serve(page, 3 * NODES_AT_A_TIME))["notes"] == []
    assert len(readers) == NODES_AT_A_TIME


def test_exporters_that_hang_cost_no_more_than_the_time_limit():
    over = threading.Event()
    found = usage_of(nodes_that_serve(lambda: over.wait(60) and "", 40), seconds=0.05)
    over.set()
    assert (found["totals"]["used_mib"], causes(found)) == (None, {"late": True})
