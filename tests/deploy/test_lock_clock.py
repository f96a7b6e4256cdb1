"""Every Lease is judged by the API server's clock, whatever the clocks of its holder and of its reader say."""

from datetime import UTC, datetime, timedelta

import pytest

from aliquot.deploy.lock import NAME, Lock
from aliquot.errors import RefusedError
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import SYSTEM_NAMESPACE

HOUR = timedelta(hours=1)


@pytest.fixture(params=[-HOUR, HOUR], ids=["our-clock-ahead", "our-clock-behind"])
def server_time(request, memory, monkeypatch):
    """Return the time on an API server whose clock is an hour from this machine's."""
    now = datetime.now(UTC) + request.param
    date = now.strftime("%a, %d %b %Y %H:%M:%S GMT")
    monkeypatch.setattr("tests.memory_cluster.server._Handler.date_time_string", lambda _: date)
    memory.add_namespace(SYSTEM_NAMESPACE)
    return now


@pytest.mark.parametrize("holders_skew", [-2 * HOUR, timedelta(), 2 * HOUR])
@pytest.mark.parametrize(("age", "is_held"), [(5, True), (65, False)])
def test_a_lease_lapses_a_minute_after_the_server_stored_its_renewal(
    memory, server_time, holders_skew, age, is_held
):
    stored = server_time - timedelta(seconds=age)
    metadata = {"name": NAME, "namespace": SYSTEM_NAMESPACE, "managedFields": [{"time": stored.isoformat()}]}
    terms = {"holderIdentity": "elsewhere/1", "leaseDurationSeconds": 60}
    terms["renewTime"] = (stored + holders_skew).isoformat()
    memory.add({"apiVersion": kinds.LEASE.api_version, "kind": "Lease", "metadata": metadata, "spec": terms})
    lock = Lock(memory.cluster, "here/1")

    (listed,) = memory.cluster.list(
        kinds.LEASE, SYSTEM_NAMESPACE
    )  # as the admitter and the suite's cleanup do

    assert (bool(lock.rival()), bool(lock.rival_in(listed))) == (is_held, is_held)


def test_a_holder_writes_the_servers_time_and_keeps_others_out(memory, server_time):
    Lock(memory.cluster, "elsewhere/1").acquire()

    renewed = memory.cluster.get(kinds.LEASE, NAME, SYSTEM_NAMESPACE)["spec"]["renewTime"]

    assert abs(datetime.fromisoformat(renewed) - server_time) < timedelta(seconds=30)
    with Cluster("lab", memory.kubeconfig) as second, pytest.raises(RefusedError):
        Lock(second, "here/1").acquire()
