"""audit.memory-use and audit.card-use, on plain data: what they catch, what they allow, and what they cannot read."""

import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from aliquot.cluster.memory_use import measurement, scraping
from aliquot.cluster.stack import InstalledStack
from aliquot.kube import ApiError, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import Component
from aliquot.suite.cluster.snapshot import ClusterSnapshot
from aliquot.suite.guarantees import GUARANTEES
from aliquot.suite.outcomes import CheckResult, conclude
from aliquot.suite.timeouts import Timeouts
from aliquot.util.trees import nest
from conformance.audit import test_memory_use as checks
from tests.naming import names
from tests.why.metered import HAMI, NV, dcgm_page, driver_page, exporter, fraction, in_mode, monitor_page
from tests.why.world import World, ago

NAMESPACES = {
    "gpu_operator": "gpu-operator",
    "gpu_fractioning": "gpu-fractioning",
    "hami_isolator": "kai-resource-isolator",
}
MONITORED = {"hami_isolator": {"monitor.enabled": True}}
NO_DCGM = {"gpu_operator": {"dcgmExporter.enabled": False}}


class Audited(World):
    """A World that the two checks can run on. Its clock moves only while they wait."""

    def __init__(self, mode):
        super().__init__()
        self.mode, self.clock, self.meanwhile = Mode(mode), 0, lambda: None
        in_mode(self, mode)

    def wait(self, seconds):
        self.clock += seconds
        self.meanwhile()

    def end(self, pod):
        self.remove(kinds.POD, pod)

    def audit(self, values=None, *, managed=True, after_snapshot=lambda: None, selected=lambda _: True):
        components = {
            name: Component(name, "v1", namespace, name, managed, nest((values or {}).get(name, {})))
            for name, namespace in NAMESPACES.items()
        }
        cluster = type("ClusterUnderTest", (), {})()
        vars(cluster).update(
            api=self,
            spec=SimpleNamespace(mode=self.mode, components=components),
            guarantees=GUARANTEES[self.mode],
            installed=InstalledStack(self),
            snapshot=ClusterSnapshot(self, [], selected),
            nodes={node["metadata"]["name"]: node for node in self.list(kinds.NODE)},
            is_selected=selected,
            options=SimpleNamespace(parallel=1),
            timeouts=Timeouts(),
        )
        assert cluster.snapshot.every_pod is not None
        after_snapshot()
        pods, cards = CheckResult(), CheckResult()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(measurement, "sleep", self.wait)
            conclude(pods, lambda: checks.test_no_fraction_is_over_its_limit(cluster, pods))
            conclude(cards, lambda: checks.test_no_card_is_over_its_bookings(cluster, cards))
        return SimpleNamespace(pods=pods, cards=cards, outcomes=(pods.outcome, cards.outcome))


@pytest.fixture
def nv():
    return Audited(NV)


@pytest.fixture
def hami():
    return Audited(HAMI)


def measured(w, card_mib, **mib_by_pod):
    exporter(w, "metricsd", driver_page(**mib_by_pod))
    exporter(w, "dcgm", dcgm_page(a=card_mib, b=0))


def test_a_cluster_without_fractions_passes_and_no_exporter_is_asked(nv):
    assert nv.audit().outcomes == ("passed", "passed")


def test_the_drivers_figure_names_a_tenant_whose_idle_neighbour_hides_it_on_the_card(nv):
    fraction(nv), fraction(nv, "idle")
    measured(nv, 26624, work=26624, idle=0)

    found = nv.audit()

    assert (found.outcomes, nv.clock) == (("failed", "passed"), 0)
    assert found.pods.evidence["uncapped_pods"] == ["team/work"]
    assert names(found.pods.message, "team/work", "gpu-1", "26,624 MiB", "20,480 MiB")


@pytest.mark.parametrize(
    ("limit", "mib", "outcome"),
    [(None, 20480, "passed"), (None, 21100, "failed"), ("30Gi", 30720, "passed"), ("30Gi", 32000, "failed")],
)
def test_a_fraction_may_hold_its_limit_which_may_be_above_its_share(nv, limit, mib, outcome):
    fraction(nv, limit=limit)
    measured(nv, min(mib, 30720), work=mib)

    assert nv.audit().outcomes == (outcome, "passed")


def test_a_limit_is_for_each_card(nv):
    fraction(nv, "other", card="b")
    fraction(nv)["metadata"]["labels"]["runai-gpu-group/b"] = "b"
    exporter(nv, "metricsd", driver_page(work=20000) + driver_page("b", work=20000, other=0))
    exporter(nv, "dcgm", dcgm_page(a=20000, b=20000))

    assert nv.audit().outcomes == ("passed", "passed")


def test_hami_core_knows_no_burst_limit(hami):
    fraction(hami, limit="30Gi")
    exporter(hami, "dcgm", dcgm_page(a=26624))

    assert hami.audit().cards.outcome == "failed"


def test_a_fraction_on_an_init_container_that_runs_is_measured(nv):
    pod = fraction(nv)
    pod["spec"]["initContainers"], pod["spec"]["containers"] = pod["spec"]["containers"], [{"name": "later"}]
    pod["status"] = {"phase": "Pending", "initContainerStatuses": pod["status"]["containerStatuses"]}
    measured(nv, 26624, work=26624)

    assert nv.audit().outcomes == ("failed", "failed")


def test_a_deleted_pod_with_a_long_grace_period_is_still_judged(nv):
    fraction(nv)["metadata"] |= {"deletionTimestamp": ago(-600), "deletionGracePeriodSeconds": 36000}
    measured(nv, 26624, work=26624)

    assert nv.audit().pods.evidence["uncapped_pods"] == ["team/work"]


def test_a_tenant_that_frees_its_memory_during_the_wait_still_has_no_cap(nv):
    fraction(nv)
    measured(nv, 26624, work=26624)
    nv.meanwhile = lambda: measured(nv, 416, work=416)

    assert nv.audit().outcomes == ("failed", "passed")


def test_the_figure_of_an_earlier_pod_of_the_same_name_is_not_the_new_pods(nv):
    fraction(nv, share="0.1")
    old = driver_page(work=26624).replace("uid-work", "uid-earlier")
    exporter(nv, "metricsd", lambda: old if nv.clock < 10 else driver_page(work=4000))
    exporter(nv, "dcgm", dcgm_page(a=4000))

    assert nv.audit().outcomes == ("passed", "passed")


def test_a_pod_that_is_replaced_by_a_larger_one_is_not_judged_by_that_ones_figure(hami):
    fraction(hami, share="0.1")
    exporter(hami, "monitor", monitor_page(20900, work=20000))

    def replace():
        hami.end("work")
        fraction(hami)["metadata"]["uid"] = "uid-later"

    assert hami.audit(MONITORED, after_snapshot=replace).outcomes == ("passed", "passed")


def test_an_uncapped_pod_has_no_account_and_is_found_by_its_card(hami):
    fraction(hami)
    exporter(hami, "dcgm", dcgm_page(a=26624, b=0))

    found = hami.audit()

    assert found.outcomes == ("not_applicable", "failed")
    assert found.cards.evidence["uncapped_pods"] == ["team/work"]
    assert names(found.cards.message, "gpu-1", "GPU-a", "26,624 MiB", "20,480 MiB", "team/work")
    assert names(found.pods.evidence["unmeasured"]["team/work"], "monitor.enabled")
    assert 30 < hami.clock < 40


def test_a_card_with_two_unmeasured_fractions_blames_neither(hami):
    fraction(hami, share="0.25"), fraction(hami, "other", "0.25")
    exporter(hami, "dcgm", dcgm_page(a=30000))

    evidence = hami.audit().cards.evidence

    assert (evidence["uncapped_pods"], evidence["suspects"]) == ([], ["team/other", "team/work"])


@pytest.mark.parametrize(("card_mib", "blamed"), [(27500, ["team/work"]), (22000, [])])
def test_the_monitors_accounts_uncover_a_pod_beside_an_idle_neighbour(hami, card_mib, blamed):
    fraction(hami), fraction(hami, "idle")
    exporter(hami, "monitor", monitor_page(card_mib, idle=416))

    found = hami.audit(MONITORED)

    assert found.outcomes == ("known_limit", "failed" if blamed else "passed")
    assert found.cards.evidence["uncapped_pods"] == blamed
    assert list(found.pods.evidence["unmeasured"]) == ["team/work"]


def test_accounts_are_not_subtracted_from_a_figure_of_another_moment(hami):
    fraction(hami), fraction(hami, "busy")
    exporter(hami, "monitor", monitor_page(busy=416))
    exporter(hami, "dcgm", dcgm_page(a=40000))

    assert hami.audit(MONITORED).cards.outcome == "passed"


def test_a_page_that_a_tenant_tore_by_allocating_is_read_again(hami):
    fraction(hami), fraction(hami, "busy")
    pages = iter([monitor_page(40000, busy=416)] * 5 + [monitor_page(40000, busy=20000)])
    exporter(hami, "monitor", lambda: next(pages))

    assert hami.audit(MONITORED).cards.outcome == "passed"


@pytest.mark.parametrize("sharers", [1, 2, 8])
def test_full_fractions_with_uncounted_contexts_and_rounded_limits_pass(hami, sharers):
    for index in range(sharers):
        fraction(hami, f"p{index}", "0.09")
    exporter(
        hami,
        "monitor",
        monitor_page(640 + sharers * (4096 + 1000), **{f"p{n}": 4096 for n in range(sharers)}),
    )

    assert hami.audit(MONITORED).outcomes == ("passed", "passed")


def test_managed_memory_shows_on_the_card_alone(nv):
    fraction(nv)
    measured(nv, 36000, work=415)

    found = nv.audit()

    assert (found.outcomes, found.cards.evidence["uncapped_pods"]) == (("passed", "failed"), [])


def test_the_memory_of_a_pod_that_has_just_ended_is_no_excess(hami):
    fraction(hami, share="0.25")
    exporter(hami, "dcgm", lambda: dcgm_page(a=38000 if hami.clock <= 30 else 10000))

    assert hami.audit().cards.outcome == "passed"


def test_a_pod_that_comes_and_goes_during_the_wait_counts_as_booked(hami):
    fraction(hami, share="0.25")
    exporter(hami, "dcgm", dcgm_page(a=38000))
    hami.meanwhile = lambda: fraction(hami, "brief", "0.75") if hami.clock < 5 else hami.end("brief")

    assert hami.audit().cards.outcome == "passed"


@pytest.mark.parametrize("when", ["is_terminating", "came_after_the_snapshot"])
def test_any_fraction_on_the_card_counts_as_booked(hami, when):
    fraction(hami, share="0.25")
    exporter(hami, "dcgm", dcgm_page(a=38000))
    if when == "is_terminating":
        fraction(hami, "other", "0.75")["metadata"]["deletionTimestamp"] = ago(0)

    found = hami.audit(after_snapshot=lambda: fraction(hami, "other", "0.75"))

    assert (found.cards.outcome, hami.clock) == ("passed", 0)


@pytest.mark.parametrize(
    ("milliseconds", "outcome", "waited"), [("1000", "failed", 4), ("300000", "untested", 0)]
)
def test_the_wait_follows_the_exporters_own_interval(hami, milliseconds, outcome, waited):
    fraction(hami)
    exporter(
        hami, "dcgm", dcgm_page(a=26624), env=[{"name": "DCGM_EXPORTER_INTERVAL", "value": milliseconds}]
    )

    assert (hami.audit().cards.outcome, round(hami.clock)) == (outcome, waited)


@pytest.mark.parametrize(
    ("neighbour", "outcome"),
    [(None, "failed"), ({"gpus": 1}, "passed"), ({"resourceClaims": [{"name": "gpu"}]}, "passed")],
    ids=["none", "whole-gpu", "claim"],
)
def test_a_card_without_fractions_may_be_in_use_only_if_a_pod_asked_for_one(hami, neighbour, outcome):
    fraction(hami)
    if neighbour:
        hami.running({}, name="whole", **neighbour)
    exporter(hami, "dcgm", dcgm_page(a=100, b=39000))

    assert hami.audit().cards.outcome == outcome


def test_a_time_sliced_card_is_not_blamed_on_its_fraction(hami):
    hami.node("gpu-1", slices=4)
    fraction(hami), hami.running({}, name="slice", gpus=1)
    exporter(hami, "dcgm", dcgm_page(a=39000))

    cards = hami.audit().cards

    assert (cards.outcome, cards.evidence["uncapped_pods"]) == ("untested", [])


@pytest.mark.parametrize(
    "page",
    [
        "",
        "<html>sign in</html>",
        driver_page(work=0).replace("GPU-a", ""),
        "gpu_fractioning_gpu_memory_used_bytes{gpu_uuid= 12\n",
        *(
            driver_page(work=0).rpartition(" ")[0] + f" {value}\n"
            for value in ("NaN", "+Inf", "-1", "1.8e19")
        ),
        ApiError("GET", 403, "forbidden"),
        ApiError("GET", 503, "error trying to reach service"),
    ],
    ids=["empty", "html", "no-driver", "malformed", "nan", "infinite", "negative", "blank", "403", "503"],
)
def test_a_figure_that_should_be_there_and_is_not_is_untested_and_never_0(nv, page):
    fraction(nv)
    exporter(nv, "metricsd", page)
    exporter(nv, "dcgm", page)

    found = nv.audit()

    assert found.outcomes == ("untested", "untested")
    for result, check_id in ((found.pods, "audit.memory-use"), (found.cards, "audit.card-use")):
        assert (result.evidence["measured"], list(result.evidence["unmeasured"])) == (0, ["team/work"])
        assert names(result.message, "team/work", "aliquot_skip_checks", check_id)


def test_an_excess_on_one_node_outweighs_silence_on_another(nv):
    nv.node("gpu-2")
    fraction(nv), fraction(nv, "silent", card="c", node="gpu-2")
    measured(nv, 26624, work=26624)

    pods = nv.audit().pods

    assert (pods.outcome, list(pods.evidence["unmeasured"])) == ("failed", ["team/silent"])
    assert nv.audit(selected="gpu-2".__eq__).pods.outcome == "untested"


@pytest.mark.parametrize("state", ["not_ready", "starting", "crashed", "gone"])
def test_what_comes_and_goes_is_reported_and_does_not_make_the_run_incomplete(nv, state):
    nv.node("gpu-2", ready=state != "not_ready")
    fraction(nv), measured(nv, 100, work=100)
    pod = fraction(nv, "other", card="c", node="gpu-2")
    refused = ApiError("GET", 503, "connection refused")
    if state == "starting":
        exporter(nv, "metricsd", refused, "gpu-2", minutes=1, ready=False)
    if state == "crashed":
        pod["status"]["containerStatuses"][0]["state"] = {"waiting": {}}

    pods = nv.audit(after_snapshot=lambda: state == "gone" and nv.end("other")).pods

    assert pods.outcome == "passed"
    assert list(pods.evidence["unmeasured"]) == ([] if state == "gone" else ["team/other"])
    assert state == "gone" or (
        names([pods.message], "team/other") and names(pods.evidence["warnings"], "team/other")
    )


@pytest.mark.parametrize(("is_drained", "outcome"), [(False, "untested"), (True, "passed")])
def test_a_drained_fraction_that_outlives_its_reservation_pod_is_only_reported(nv, is_drained, outcome):
    fraction(nv), measured(nv, 100, work=100, other=100)
    pod = fraction(nv, "other", card="b")
    del nv.items[kinds.POD, "kai-resource-reservation", "gpu-reservation-b"]
    if is_drained:
        pod["metadata"] |= {"deletionTimestamp": ago(-500), "deletionGracePeriodSeconds": 600}

    cards = nv.audit().cards

    assert (cards.outcome, list(cards.evidence["unmeasured"])) == (outcome, ["team/other"])


def test_an_exporter_that_has_long_been_unready_is_not_starting(nv):
    fraction(nv)
    exporter(nv, "metricsd", ApiError("GET", 503, "connection refused"), minutes=6, ready=False)

    assert nv.audit().pods.outcome == "untested"


@pytest.mark.parametrize(
    ("values", "managed", "outcome"),
    [(NO_DCGM, True, "not_applicable"), ({}, False, "not_applicable"), ({}, True, "untested")],
    ids=["inventory", "someone-elses-operator", "drift"],
)
def test_an_exporter_that_is_meant_to_be_off_does_not_make_the_run_incomplete(hami, values, managed, outcome):
    fraction(hami)
    hami.policy(dcgmExporter={"enabled": False})

    cards = hami.audit(values, managed=managed).cards

    assert cards.outcome == outcome
    assert names(cards.evidence["warnings"], "team/work")


def test_metricsd_is_read_as_its_live_config_says(nv):
    agent = {"address": "0.0.0.0:3000", "path": "gpu", "metricNames": {"gpuMemoryUsedBytes": "ours:used"}}
    nv.add(kinds.FRACTIONING_CONFIG, "default", spec={"metricsAgent": agent})
    fraction(nv)
    exporter(nv, "metricsd", driver_page(metric="ours:used", work=26624), port=3000, path="/gpu")

    assert nv.audit().pods.outcome == "failed"


def test_the_monitor_is_read_on_the_port_of_its_command_line(hami):
    fraction(hami)
    exporter(
        hami,
        "monitor",
        monitor_page(work=26624),
        port=9000,
        command=["/monitor", "--metrics-bind-address=:9000"],
    )

    assert hami.audit(MONITORED).pods.outcome == "failed"


@pytest.mark.parametrize(
    ("page", "outcome"),
    [
        (f'DCGM_FI_DEV_FB_USED_BYTES{{UUID="GPU-a"}} {26624 * 2**20}\n', "failed"),
        (f'DCGM_FI_DEV_FB_USED_BYTES{{UUID="GPU-a"}} {20000 * 2**20}\n', "passed"),
        (
            'DCGM_FI_DEV_FB_USED{UUID="GPU-a",pod="x"} 20000\nDCGM_FI_DEV_FB_USED{UUID="GPU-a",pod="y"} 20000\n',
            "passed",
        ),
        (
            'DCGM_FI_DEV_FB_USED{UUID="GPU-a",GPU_I_ID="3"} 100\nDCGM_FI_DEV_FB_USED_PERCENT{UUID="GPU-a"} 1\n',
            "untested",
        ),
    ],
    ids=["bytes-over", "bytes-within", "repeated", "other-things"],
)
def test_the_dcgm_exporters_forms(hami, page, outcome):
    fraction(hami)
    exporter(hami, "dcgm", page)

    assert hami.audit().cards.outcome == outcome


def test_a_pod_that_only_has_an_exporters_label_is_not_believed(hami):
    fraction(hami)
    exporter(hami, "dcgm", dcgm_page(a=0))["metadata"]["ownerReferences"] = []

    assert hami.audit().cards.outcome == "untested"


def fleet(size, card_mib, page=None):
    w = Audited(NV)
    for index in range(size):
        w.node(node := f"n{index}")
        fraction(w, f"p{index}", card=node, node=node)
        exporter(w, "metricsd", page or driver_page(node, **{f"p{index}": 100}), node)
        exporter(w, "dcgm", dcgm_page(**{node: card_mib}), node)
    return w


def test_a_healthy_node_costs_two_requests_and_doubtful_nodes_share_one_wait():
    few, many, doubtful = fleet(2, 100), fleet(12, 100), fleet(12, 30000)

    assert few.audit().outcomes == many.audit().outcomes == ("passed", "passed")
    assert len(doubtful.audit().cards.evidence["faults"]) == 12
    assert (many.requests - few.requests, many.clock, round(doubtful.clock)) == (2 * 10, 0, 33)


def test_an_exporter_behind_a_firewall_is_not_tried_on_every_node():
    tries = []

    def time_out():
        tries.append(None)
        raise ApiError("GET", 503, "i/o timeout")

    pods = (w := fleet(40, 100, time_out)).audit().pods

    assert (pods.outcome, len(pods.evidence["unmeasured"])) == ("untested", 40)
    assert len(tries) < scraping.MOST_FAILURES + 8
    assert w.requests < 2 * 40


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("held_mib", "churns_until", "outcome"),
    [(10240, 60, "passed"), (16000, 0, "failed")],
    ids=["capped", "over"],
)
def test_neighbours_that_come_and_go_between_samples_are_not_laid_on_a_tenant(
    hami, seed, held_mib, churns_until, outcome
):
    """The run begins at second 0, and a sample is taken every 30 s. A neighbour holds 24,000 MiB while it lives."""
    chance, lives, start = random.Random(seed), [], -60.0
    while start < churns_until:
        lives.append((start, end := min(start + chance.uniform(4, 25), churns_until)))
        start = end + chance.uniform(0, 25)
    phase = chance.uniform(0, 30)

    def place():
        for index, (start, end) in enumerate(lives):
            fraction(hami, f"n{index}", "0.75") if start <= hami.clock < end else hami.end(f"n{index}")

    def page():
        sampled = hami.clock - (hami.clock + phase) % 30
        return dcgm_page(a=held_mib + 24000 * any(start <= sampled < end for start, end in lives))

    fraction(hami, share="0.25"), exporter(hami, "dcgm", page), place()
    hami.meanwhile = place

    assert hami.audit().cards.outcome == outcome


def start(pod, minutes_ago, restarts=0):
    started = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    pod["status"]["containerStatuses"][0] |= {
        "restartCount": restarts,
        "state": {"running": {"startedAt": started.isoformat()}},
    }


@pytest.mark.parametrize(("minutes", "restarts", "is_sure"), [(0, 0, True), (0, 1, False), (10, 1, True)])
def test_an_excess_is_to_be_remembered_unless_it_may_be_of_the_containers_last_run(
    nv, minutes, restarts, is_sure
):
    start(fraction(nv), minutes, restarts)
    start(fraction(nv, "idle"), 60)
    measured(nv, 26624, work=26624, idle=20480)

    found = nv.audit().pods

    assert (found.outcome, found.evidence["seen_uncapped"]) == (
        "failed",
        {"team/work": 26624} if is_sure else {},
    )


@pytest.mark.parametrize(("mib", "is_sure"), [(23000, False), (27000, True)])
def test_an_excess_that_late_contexts_explain_under_hami_core_is_not_to_be_remembered(hami, mib, is_sure):
    start(fraction(hami), 60)
    exporter(hami, "monitor", monitor_page(mib, work=mib))

    found = hami.audit(MONITORED).pods

    assert (found.outcome, bool(found.evidence["seen_uncapped"])) == ("failed", is_sure)


def test_a_cards_excess_is_not_to_be_remembered_of_its_only_fraction(nv):
    start(fraction(nv), 60)
    measured(nv, 36000, work=415)  # as with managed memory

    found = nv.audit()

    assert found.outcomes == ("passed", "failed")
    assert not any(each.evidence.get("seen_uncapped") for each in (found.pods, found.cards))
