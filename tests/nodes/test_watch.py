"""`aliquot nodes admit --watch` admits nodes as they come. The tests make its passes one by one."""

import threading
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families

from aliquot.cluster.node_admission import ADMITTER
from aliquot.cluster.node_closing import quarantine_node
from aliquot.deploy import lock
from aliquot.kube import kinds
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.nodes import metrics as metrics_module
from aliquot.nodes.metrics import AdmissionMetrics, serving
from aliquot.nodes.node_feed import NodeFeed
from aliquot.suite.outcomes import CapNotHolding, Untested
from tests.lab.driver import eventually
from tests.nodes.labs import KEY

ESCAPE = CapNotHolding("it got too much")


def passes_until(watch, holds):
    eventually(lambda: watch.make_pass() or (holds() and not watch.admitter.running))


def some_passes(*watches):
    for _ in range(8):
        for watch in watches:
            watch.make_pass()


def samples(metrics, name):
    families = text_string_to_metric_families(metrics.render().decode())
    return [
        each for family in families for each in family.samples if each.name == f"aliquot_admission_{name}"
    ]


def reasons(metrics):
    return {
        each.labels["node"]: each.labels["reason"]
        for each in samples(metrics, "closed_since_timestamp_seconds")
    }


def test_it_waits_for_the_stack_and_proves_a_node_again_when_its_taint_returns(scripted):
    scripted.install("gpu-1").set_ready("gpu-1", "fractiond", False)
    watch, metrics = scripted.watch()

    some_passes(watch)
    assert (scripted.ran, reasons(metrics)) == ([], {"gpu-1": "WaitingForStack"})

    scripted.set_ready("gpu-1", "fractiond", True)
    passes_until(watch, lambda: not scripted.closed)
    scripted.close("gpu-1")
    passes_until(watch, lambda: not scripted.closed)

    assert (scripted.tries, reasons(metrics)) == ({"gpu-1": 2}, {})
    assert {each.labels["reason"]: each.value for each in samples(metrics, "tries_total")}["Proved"] == 2


def test_a_failed_node_is_tried_again_after_its_pause_or_a_repair_and_its_alert_holds_meanwhile(scripted):
    watch, metrics = scripted.install("gpu-1").watch()
    during_retry = []
    scripted.acts["gpu-1"] = [ESCAPE, ESCAPE, lambda: during_retry.append(reasons(metrics))]

    passes_until(watch, lambda: scripted.ran)
    some_passes(watch)
    assert scripted.tries == {"gpu-1": 1}

    (closed,) = watch.admitter.closed.values()
    closed.next_try = 0
    passes_until(watch, lambda: len(scripted.ran) == 2)
    scripted.restart("gpu-1", "fractiond")
    passes_until(watch, lambda: not scripted.closed)

    assert during_retry == [{"gpu-1": "ProofFailed"}]


def test_it_never_opens_a_quarantined_node_but_a_single_run_beside_it_does(scripted):
    quarantine_node(scripted.install().cluster, "gpu-1", KEY, "before its start")
    watch, metrics = scripted.watch()
    some_passes(watch)
    quarantine_node(scripted.cluster, "gpu-2", KEY, "while it runs")
    some_passes(watch)

    assert (scripted.ran, reasons(metrics)) == ([], {"gpu-1": "Quarantined", "gpu-2": "Quarantined"})

    assert scripted.admit(nodes=("gpu-1",)) == {"gpu-1": "Proved"}
    some_passes(watch)
    assert reasons(metrics) == {"gpu-2": "Quarantined"}


def test_nodes_that_hang_at_every_retry_leave_room_for_a_new_one(scripted):
    may_end = threading.Event()
    for name in ("gpu-1", "gpu-2"):
        scripted.acts[name] = [Untested("no image"), lambda: may_end.wait(60)]
    watch, _ = scripted.install("gpu-1", "gpu-2").watch(parallel=2)
    eventually(lambda: watch.make_pass() or len(scripted.ran) == 3)
    some_passes(watch)

    scripted.close("gpu-3")
    eventually(lambda: watch.make_pass() or "gpu-3" not in scripted.closed, 30)

    may_end.set()
    passes_until(watch, lambda: not scripted.closed)


def test_a_second_watch_stands_by_and_takes_over(scripted):
    (first, _), (second, metrics) = scripted.install().watch(), scripted.watch()
    first.make_pass()
    scripted.close("gpu-1")

    some_passes(second)
    assert (scripted.ran, samples(metrics, "leader")[0].value) == ([], 0)

    first.close()
    passes_until(second, lambda: not scripted.closed)
    assert samples(metrics, "leader")[0].value == 1


def test_a_watch_that_has_lost_its_lease_stands_by(scripted, monkeypatch):
    monkeypatch.setattr(lock, "RENEWAL_SECONDS", 0)
    watch, metrics = scripted.install().watch()
    watch.make_pass()
    scripted.memory.edit(kinds.LEASE, ADMITTER, {"spec": {"holderIdentity": "elsewhere/1"}}, SYSTEM_NAMESPACE)
    scripted.close("gpu-1")

    some_passes(watch)

    assert (scripted.ran, samples(metrics, "leader")[0].value) == ([], 0)


def test_it_outlasts_refusals_and_its_metrics_show_them(scripted):
    watch, metrics = scripted.install("gpu-1").watch()
    scripted.memory.deny("list", "nodes")

    some_passes(watch)
    assert (samples(metrics, "last_pass_timestamp_seconds"), metrics.is_healthy) == ([], True)

    scripted.memory.api.denied[:] = [("list", "daemonsets.apps", "*")]
    some_passes(watch)
    assert reasons(metrics) == {"gpu-1": "Untested"}

    scripted.memory.api.denied.clear()
    passes_until(watch, lambda: not scripted.closed)
    assert samples(metrics, "last_pass_timestamp_seconds")


def test_the_feed_follows_changes_without_listing_again(memory):
    feed = NodeFeed(memory.cluster)
    feed.relist()
    memory.remove(kinds.NODE, "cpu-1")
    memory.edit(kinds.NODE, "gpu-1", {"spec": {"unschedulable": True}})
    memory.calls.clear()

    feed.follow(60, until=lambda node: node["spec"].get("unschedulable"))

    assert {name: node["spec"]["unschedulable"] for name, node in feed.nodes.items()} == {"gpu-1": True}
    assert [call.verb for call in memory.calls] == ["watch"]


def test_healthz_fails_once_the_loop_is_stuck(monkeypatch):
    with serving(AdmissionMetrics("lab"), "127.0.0.1:0") as port:
        for path in ("metrics", "healthz"):
            with urlopen(f"http://127.0.0.1:{port}/{path}") as answer:
                assert answer.status == 200
        monkeypatch.setattr(metrics_module, "STUCK_SECONDS", 0)

        with pytest.raises(HTTPError) as refusal:
            urlopen(f"http://127.0.0.1:{port}/healthz")

    with refusal.value:
        assert refusal.value.code == 503
