"""The client, the lock and the suite's waits in this process, against each fault on its own."""

import math
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from aliquot.cluster.admission import try_half_gpu_pod
from aliquot.deploy.lock import Lock
from aliquot.errors import RefusedError
from aliquot.kube import ApiError, Cluster, RetryPolicy, UnreachableError, connection, kinds, retry, transport
from aliquot.suite.waiting import TimedOut, wait_for
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.kube.api_faults import faults
from tests.kube.api_faults.faults import Fault, status
from tests.lab.driver import eventually
from tests.shared_labs import EMPTY

BEFORE = {"429": faults.throttle, "dropped": faults.drop_before} | {
    str(code): status(code) for code in (500, 502, 503, 504)
}
AFTER = {"dropped-after": faults.drop_after, "mid-body": faults.drop_mid_body, "short": faults.shorten} | {
    f"{code}-after": status(code, stored=True) for code in (500, 502, 503, 504)
}
each_fault = pytest.mark.parametrize("effect", (BEFORE | AFTER).values(), ids=list(BEFORE | AFTER))
PAGES = [f"page-{number}" for number in range(5)]


@pytest.fixture
def pages(memory):
    memory.add(*(config_map(name, paged="yes") for name in PAGES))


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Return the client's pauses, which here move its clock and take no time."""
    taken = []
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(taken), sleep=taken.append)
    monkeypatch.setattr(transport, "time", clock)
    monkeypatch.setattr(retry, "time", clock)
    return taken


@pytest.fixture
def client(proxy):
    with proxy.client() as client:
        client.read("/version")
        yield client


def config_map(name, **labels):
    metadata = {"name": name, "namespace": "default", "labels": labels}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


def pod(name, **spec):
    metadata = {"name": name, "namespace": "default", "labels": {"name": name}}
    spec |= {"containers": [{"name": "main", "image": "example.com/app:1"}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def paged(client, **options):
    return [objects.name(each) for each in client.list(kinds.CONFIG_MAP, labels="paged", **options)]


@each_fault
@pytest.mark.usefixtures("pages")
def test_a_list_is_whole_whichever_page_fails(proxy, client, effect):
    with proxy.failing(Fault(effect, "configmaps", times=3, every=2), page_size=2):
        assert paged(client) == PAGES


@each_fault
def test_a_create_a_delete_and_an_eviction_are_each_carried_out_once(memory, proxy, client, effect):
    name = "once"
    each_write = [Fault(effect, pattern) for pattern in (r"^POST .*/pods\?", "/eviction", "^DELETE")]
    with proxy.failing(*each_write):
        created = client.create(pod(name, schedulerName="none"))
        assert created["metadata"]["uid"] == memory.cluster.get(kinds.POD, name, "default")["metadata"]["uid"]
        client.evict(created)
        client.create(config_map(name))
        assert client.delete(kinds.CONFIG_MAP, name, "default")
    writes = [f"{call.verb} {call.resource}" for call in memory.writes]
    assert writes == ["create pods", "create pods/eviction", "create configmaps", "delete configmaps"]


def test_a_lost_eviction_spares_the_pod_that_has_taken_the_name(memory, proxy, client):
    def replaced_meanwhile(exchange):
        faults.drop_after(exchange)
        memory.cluster.create(pod("member-0", schedulerName="none"))

    first = memory.cluster.create(pod("member-0", schedulerName="none"))
    with proxy.failing(Fault(replaced_meanwhile, "/eviction")):
        client.evict(first)
    assert memory.cluster.get(kinds.POD, "member-0", "default")["metadata"]["uid"] != first["metadata"]["uid"]
    assert sum("/eviction" in line for line in proxy.requests) == 1


def test_a_create_that_lands_late_is_not_a_conflict(memory, proxy, client):
    lands = faults.after(lambda: memory.cluster.create(config_map("late")))
    with proxy.failing(Fault(status(504), "^POST"), Fault(lands, "^POST")):
        assert objects.name(client.create(config_map("late"))) == "late"
    with proxy.failing(Fault(faults.throttle, "^POST")), pytest.raises(ApiError) as conflict:
        client.create(config_map("late"))
    assert conflict.value.status == 409


@each_fault
def test_the_lock_is_taken_noted_in_and_given_back(memory, proxy, client, effect):
    name = "lock"
    ours, rival = Lock(client, "here/1", "default", name), Lock(memory.cluster, "there/1", "default", name)
    with proxy.failing(*(Fault(effect, f"^{verb}", times=9, every=2) for verb in ("POST", "PUT", "PATCH"))):
        for revision in (1, 2):
            ours.acquire()
            ours.note("tenancy", revision)
            assert rival.rival()
            ours.release()
    assert (rival.rival(), rival.noted_revision("tenancy")) == (None, 2)


def test_a_rivals_lease_is_not_taken_for_our_lost_one(memory, proxy, client):
    def rival_wins(exchange):
        Lock(memory.cluster, "there/1", "default", "contested").acquire()
        exchange.hang_up()

    with (
        proxy.failing(Fault(rival_wins, "^POST")),
        pytest.raises(RefusedError, match="there"),
    ):
        Lock(client, "here/1", "default", "contested").acquire()


def test_retry_after_is_obeyed(proxy, client, pauses):
    with proxy.failing(Fault(status(429, retry_after="7"), times=2)):
        assert client.get(kinds.NODE, "cpu-1")
    assert pauses == [7, 7]


@pytest.mark.lab(EMPTY)
def test_a_real_servers_final_answers_are_not_retried(lab, pauses):
    """These look like transient failures but for their wording, so the in-memory cluster cannot show it."""
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"name": "guarded"}}}
    with Cluster("lab", lab.kubeconfig) as client:
        guarded = client.create(pod("guarded", terminationGracePeriodSeconds=0))
        eventually(lambda: objects.holds(client.get(kinds.POD, "guarded", "default"), "Ready"))
        client.create(budget | {"metadata": {"name": "stay", "namespace": "default"}, "spec": spec})
        with pytest.raises(ApiError) as refusal:
            client.evict(guarded)
        assert client.list(kinds.QUEUE) == []
    assert (refusal.value.status, pauses) == (429, [])


def plain(code, text):
    return lambda exchange: exchange.answer(code, text, {"Content-Type": "text/plain"})


@pytest.mark.parametrize(
    "effect",
    [*BEFORE.values(), status(404, message="<html>No such site</html>"), plain(404, b"404 page not found")],
    ids=[*BEFORE, "gateway-404", "gateway-404-as-text"],
)
def test_a_lasting_failure_is_never_an_answer(proxy, client, pauses, effect):
    reads = (
        lambda: client.get(kinds.NODE, "cpu-1"),
        lambda: client.list(kinds.NODE),
        lambda: client.list(kinds.QUEUE),
        lambda: client.may("get", "", "nodes"),
        lambda: try_half_gpu_pod(client, "default", "python"),
    )
    with proxy.failing(Fault(effect, times=math.inf)):
        for read in reads:
            with pytest.raises(UnreachableError):
                read()
    assert retry.BRIEF_SECONDS < sum(pauses) <= retry.OUTAGE_SECONDS, "one budget for all of them"
    assert client.get(kinds.NODE, "cpu-1")


def test_a_kind_that_is_not_served_and_a_pods_own_failure_are_answers(proxy, client, pauses):
    assert client.list(kinds.QUEUE) == []
    with proxy.failing(Fault(plain(503, b"no GPU"), "/proxy/")), pytest.raises(ApiError) as failure:
        client.through_proxy("exporter", "default", 2112, "/metrics")
    assert (failure.value.status, failure.value.message, pauses) == (503, "no GPU", [])


def test_logging_in_again_follows_no_kubeconfig_to_another_server(memory, proxy, client):
    proxy.renew_token()
    proxy.kubeconfig.write_text(memory.kubeconfig.read_text())
    with pytest.raises(UnreachableError, match="the kubeconfig has changed"):
        client.create(config_map("astray"))
    assert memory.calls == []


def test_a_server_that_is_down_from_the_start_is_retried_only_briefly(proxy, pauses):
    with proxy.failing(Fault(faults.drop_before, times=math.inf)), proxy.client() as client:
        with pytest.raises(UnreachableError):
            client.read("/version")
        assert sum(pauses) <= retry.BRIEF_SECONDS
    with (
        proxy.failing(Fault(faults.drop_before, times=15)),
        proxy.client(RetryPolicy(is_known_up=True)) as client,
    ):
        assert client.read("/version")


@pytest.mark.usefixtures("pages")
def test_an_expired_list_starts_over_page_by_page(proxy, client):
    with proxy.failing(Fault(faults.expire_page, faults.NEXT_PAGE, times=2, every=2), page_size=2):
        assert paged(client, keep=lambda each: each if objects.name(each) != PAGES[0] else None) == PAGES[1:]
    assert all("limit=" in line for line in proxy.requests)


@pytest.mark.parametrize("effect", [faults.expire_page, status(404, message="not found")], ids=["410", "404"])
@pytest.mark.usefixtures("pages")
def test_a_list_that_never_gets_to_its_end_is_an_error(proxy, client, effect):
    with (
        proxy.failing(Fault(effect, faults.NEXT_PAGE, times=math.inf), page_size=2),
        pytest.raises(UnreachableError),
    ):
        paged(client)


@pytest.mark.parametrize("effect", [faults.expire_watch, faults.expire_page, faults.drop_mid_body])
def test_a_wait_sees_what_happened_while_its_watch_failed(memory, proxy, client, effect):
    name = "awaited"

    def missed(exchange):
        memory.cluster.create(config_map(name))
        effect(exchange)

    def absent(found):
        return None if name in map(objects.name, found) else "nothing"

    with proxy.failing(Fault(missed, faults.WATCH)):
        wait_for(client, name, absent, kinds.CONFIG_MAP, "default", seconds=60)


def test_a_wait_gets_its_time_again_after_an_outage(proxy, client):
    polls = []

    def never(_):
        polls.append(len(polls))
        return "nothing"

    with proxy.failing(Fault(status(503), faults.WATCH, times=10)), pytest.raises(TimedOut):
        wait_for(client, "nothing", never, kinds.CONFIG_MAP, "default", seconds=0.5)
    assert len(polls) >= 3


def test_an_expired_token_is_renewed_and_a_failing_plugin_is_named(proxy, client):
    with proxy.failing():
        proxy.renew_token()
        assert client.create(config_map("renewed"))
        assert proxy.logins_refused == 1
        token = proxy.token
        proxy.break_plugin()
        with pytest.raises(UnreachableError, match=r"exec plugin|logging in again failed") as failure:
            client.get(kinds.NODE, "cpu-1")
    assert token not in str(failure.value)
    assert client.get(kinds.NODE, "cpu-1")


@pytest.mark.parametrize("code", [403, 404])
def test_a_server_that_is_not_ready_again_is_not_believed(proxy, client, code):
    starting = Fault(status(code, message="not yet"), "nodes", times=2), Fault(status(500), "readyz", times=2)
    with proxy.failing(Fault(faults.drop_before, "nodes"), *starting):
        assert client.get(kinds.NODE, "cpu-1")
        assert client.get(kinds.NODE, "absent") is None


def test_a_dead_webhook_is_an_answer_except_just_after_an_outage(proxy, client):
    dead = status(500, message='Internal error occurred: failed calling webhook "admission.run.ai": EOF')
    with proxy.failing(Fault(dead, "^POST")):
        assert "failed calling webhook" in try_half_gpu_pod(client, "default", "python").refusal
    with proxy.failing(Fault(faults.drop_before, times=8), Fault(dead, "^POST", times=3)):
        assert dig(try_half_gpu_pod(client, "default", "python").pod, "metadata.name")


def kubelet_answering_after(seconds):
    """Return an effect that stands for a kubelet, which sends one line of a log and keeps the stream open."""

    def effect(exchange):
        time.sleep(seconds)
        with suppress(OSError):
            stream_one_line(exchange)

    return effect


def stream_one_line(exchange):
    exchange.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
    exchange.wfile.flush()
    exchange.rfile.read(1)  # until the client hangs up


def test_a_log_may_take_longer_to_begin_than_it_may_be_silent(proxy, client, pauses):
    with proxy.failing(Fault(kubelet_answering_after(0.3), faults.LOG_STREAM)):
        assert list(client.follow_logs("probe", "default", seconds=0.05)) == ["first"]
    assert (pauses, client.retry_policy.was_just_down) == ([], False)


def test_a_log_that_never_begins_is_blamed_on_the_kubelet(proxy, client, monkeypatch):
    monkeypatch.setattr(connection, "READ_SECONDS", 1)
    with proxy.failing(Fault(kubelet_answering_after(1.5), "/log")), pytest.raises(ApiError, match="kubelet"):
        client.logs("probe", "default")
    assert not client.retry_policy.was_just_down
