"""The client, the lock and the suite's waits in this process, against each fault on its own."""

import itertools
import math
import time
from types import SimpleNamespace

import pytest

from aliquot.cluster.admission import try_half_gpu_pod
from aliquot.deploy.lock import Lock
from aliquot.errors import RefusedError
from aliquot.kube import ApiError, RetryPolicy, UnreachableError, kinds, retry, transport
from aliquot.suite.waiting import TimedOut, wait_for
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab.shapes import NodeShape
from tests.deploy.support import running_site
from tests.kube.api_faults import audit, faults
from tests.kube.api_faults.faults import Fault, status
from tests.lab.driver import eventually

BEFORE = {"429": faults.throttle, "dropped": faults.drop_before} | {
    str(code): status(code) for code in (500, 502, 503, 504)
}
AFTER = {"dropped-after": faults.drop_after, "mid-body": faults.drop_mid_body, "short": faults.shorten} | {
    f"{code}-after": status(code, stored=True) for code in (500, 502, 503, 504)
}
each_fault = pytest.mark.parametrize("effect", (BEFORE | AFTER).values(), ids=list(BEFORE | AFTER))
NUMBERS = itertools.count()
PAGES = [f"page-{number}" for number in range(5)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab"), nodes=[NodeShape("cpu-1")]) as site:
        for name in PAGES:
            site.cluster.create(config_map(name, paged="yes"))
        yield site


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The client's pauses, which here move its clock and take no time."""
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
def test_a_list_is_whole_whichever_page_fails(proxy, client, effect):
    with proxy.failing(Fault(effect, "configmaps", times=3, every=2), page_size=2):
        assert paged(client) == PAGES


@each_fault
def test_a_create_a_delete_and_an_eviction_are_each_carried_out_once(site, proxy, client, effect):
    name, offset = f"once-{next(NUMBERS)}", site.audit_offset
    each_write = [Fault(effect, pattern) for pattern in (r"^POST .*/pods\?", "/eviction", "^DELETE")]
    with proxy.failing(*each_write):
        created = client.create(pod(name, schedulerName="none"))
        assert created["metadata"]["uid"] == site.pod(name)["metadata"]["uid"]
        client.evict(created)
        client.create(config_map(name))
        assert client.delete(kinds.CONFIG_MAP, name, "default")
    writes = ("create pods", "create pods/eviction", "create configmaps", "delete configmaps")
    expected = {f"{write} {name}": 1 for write in writes}
    eventually(lambda: audit.stored(site, offset) == expected, 10)


def test_a_lost_eviction_spares_the_pod_that_has_taken_the_name(site, proxy, client):
    def replaced_meanwhile(exchange):
        faults.drop_after(exchange)
        site.cluster.create(pod("member-0", schedulerName="none"))

    first = site.cluster.create(pod("member-0", schedulerName="none"))
    with proxy.failing(Fault(replaced_meanwhile, "/eviction")):
        client.evict(first)
    assert site.pod("member-0")["metadata"]["uid"] != first["metadata"]["uid"]
    assert sum("/eviction" in line for line in proxy.requests) == 1


def test_a_create_that_lands_late_is_not_a_conflict(site, proxy, client):
    lands = faults.after(lambda: site.cluster.create(config_map("late")))
    with proxy.failing(Fault(status(504), "^POST"), Fault(lands, "^POST")):
        assert objects.name(client.create(config_map("late"))) == "late"
    with proxy.failing(Fault(faults.throttle, "^POST")), pytest.raises(ApiError, match="409"):
        client.create(config_map("late"))


@each_fault
def test_the_lock_is_taken_noted_in_and_given_back(site, proxy, client, effect):
    name = f"lock-{next(NUMBERS)}"
    ours, rival = Lock(client, "here/1", "default", name), Lock(site.cluster, "there/1", "default", name)
    with proxy.failing(*(Fault(effect, f"^{verb}", times=9, every=2) for verb in ("POST", "PUT", "PATCH"))):
        for revision in (1, 2):
            ours.acquire()
            ours.note("tenancy", revision)
            assert rival.rival()
            ours.release()
    assert (rival.rival(), rival.noted_revision("tenancy")) == (None, 2)


def test_a_rivals_lease_is_not_taken_for_our_lost_one(site, proxy, client):
    def rival_wins(exchange):
        Lock(site.cluster, "there/1", "default", "contested").acquire()
        exchange.hang_up()

    with (
        proxy.failing(Fault(rival_wins, "^POST")),
        pytest.raises(RefusedError, match="another run, on there"),
    ):
        Lock(client, "here/1", "default", "contested").acquire()


def test_retry_after_is_obeyed(proxy, client, pauses):
    with proxy.failing(Fault(status(429, retry_after="7"), times=2)):
        assert client.get(kinds.NODE, "cpu-1")
    assert pauses == [7, 7]


def test_a_budgets_refusal_is_not_taken_for_overload(site, proxy, client, pauses):
    site.cluster.create(pod("guarded"))
    eventually(lambda: objects.holds(site.pod("guarded"), "Ready"))
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"name": "guarded"}}}
    with (
        site.having(budget | {"metadata": {"name": "stay", "namespace": "default"}, "spec": spec}),
        pytest.raises(ApiError, match="429"),
    ):
        client.evict(site.pod("guarded"))
    assert pauses == []


def plain(code, text):
    return lambda exchange: exchange.answer(code, text, {"Content-Type": "text/plain"})


@pytest.mark.parametrize(
    "effect",
    [*BEFORE.values(), status(404, message="<html>No such site</html>"), plain(404, b"404 page not found")],
    ids=[*BEFORE, "gateway-404", "gateway-404-as-text"],
)
def test_a_lasting_failure_is_never_an_answer(proxy, client, pauses, effect):
    questions = (
        lambda: client.get(kinds.NODE, "cpu-1"),
        lambda: client.list(kinds.NODE),
        lambda: client.list(kinds.QUEUE),
        lambda: client.may("get", "", "nodes"),
        lambda: try_half_gpu_pod(client, "default", "python"),
    )
    with proxy.failing(Fault(effect, times=math.inf)):
        for ask in questions:
            with pytest.raises(UnreachableError, match="cannot reach the API server"):
                ask()
    assert retry.BRIEF_SECONDS < sum(pauses) <= retry.OUTAGE_SECONDS, "one budget for all of them"
    assert client.get(kinds.NODE, "cpu-1")


def test_a_kind_that_is_not_served_and_a_pods_own_failure_are_answers(proxy, client, pauses):
    assert client.list(kinds.QUEUE) == []
    with proxy.failing(Fault(plain(503, b"no GPU"), "/proxy/")), pytest.raises(ApiError, match="no GPU"):
        client.through_proxy("exporter", "default", 2112, "/metrics")
    assert pauses == []


def test_logging_in_again_follows_no_kubeconfig_to_another_server(site, proxy, client):
    before = proxy.kubeconfig.read_text()
    proxy.renew_token()
    proxy.kubeconfig.write_text(site.lab.kubeconfig.read_text())
    try:
        with pytest.raises(UnreachableError, match="the kubeconfig has changed"):
            client.create(config_map("astray"))
    finally:
        proxy.kubeconfig.write_text(before)
    assert site.cluster.get(kinds.CONFIG_MAP, "astray", "default") is None


def test_a_server_that_is_down_from_the_start_gets_little_patience(proxy, pauses):
    with proxy.failing(Fault(faults.drop_before, times=math.inf)), proxy.client() as client:
        with pytest.raises(UnreachableError):
            client.read("/version")
        assert sum(pauses) <= retry.BRIEF_SECONDS
    with (
        proxy.failing(Fault(faults.drop_before, times=15)),
        proxy.client(RetryPolicy(is_known_up=True)) as client,
    ):
        assert client.read("/version")


def test_an_expired_list_starts_over_page_by_page(proxy, client):
    with proxy.failing(Fault(faults.expire_page, faults.NEXT_PAGE, times=2, every=2), page_size=2):
        assert paged(client, keep=lambda each: each if objects.name(each) != PAGES[0] else None) == PAGES[1:]
    assert all("limit=" in line for line in proxy.requests)


@pytest.mark.parametrize("effect", [faults.expire_page, status(404, message="not found")], ids=["410", "404"])
def test_a_list_that_never_gets_to_its_end_is_an_error(proxy, client, effect):
    with (
        proxy.failing(Fault(effect, faults.NEXT_PAGE, times=math.inf), page_size=2),
        pytest.raises(UnreachableError, match="before its last page"),
    ):
        paged(client)


@pytest.mark.parametrize("effect", [faults.expire_watch, faults.expire_page, faults.drop_mid_body])
def test_a_wait_sees_what_happened_while_its_watch_failed(site, proxy, client, effect):
    name = f"awaited-{next(NUMBERS)}"

    def missed(exchange):
        site.cluster.create(config_map(name))
        effect(exchange)

    def absent(found):
        return None if name in map(objects.name, found) else "nothing"

    with proxy.failing(Fault(missed, faults.WATCH)):
        wait_for(client, name, absent, kinds.CONFIG_MAP, "default", seconds=60)


def test_a_wait_gets_its_time_again_after_an_outage(proxy, client):
    looks = []

    def never(_):
        looks.append(len(looks))
        return "nothing"

    with proxy.failing(Fault(status(503), faults.WATCH, times=10)), pytest.raises(TimedOut):
        wait_for(client, "nothing", never, kinds.CONFIG_MAP, "default", seconds=0.5)
    assert len(looks) >= 3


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
