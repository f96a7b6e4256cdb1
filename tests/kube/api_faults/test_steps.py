"""Preflight, `aliquot why` and the real Helm, through the proxy to an in-memory cluster with the stack installed."""

import json
import math
from dataclasses import replace

import pytest

from aliquot.deploy.apply.run import DeployRun
from aliquot.deploy.apply.uninstall import Uninstall
from aliquot.deploy.lock import Lock
from aliquot.errors import ClusterError
from aliquot.helm.releases import read_release
from aliquot.kube import RetryPolicy, UnreachableError, kinds
from aliquot.model.spec import GPU_FRACTIONING, KAI_SCHEDULER
from tests.kube.api_faults import faults
from tests.kube.api_faults.faults import HELM, RELEASE_RECORD, Fault, at_final_record, status
from tests.lab.driver import kai_pod

NEW_DRIVER = {"driver_version": "615.80.01", "allow": {"driver_restart": "615.80.01"}}


@pytest.fixture
def run_of(memory, proxy, tmp_path, monkeypatch):
    """Yield a function that declares variables and returns a run that reaches the cluster through the proxy."""
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "discovery"))
    monkeypatch.setenv("HELM_QPS", "1000")
    memory.install().add_tenant("trainer", fraction="0.5")
    with proxy.client(RetryPolicy(0.3)) as client:
        lock = Lock(client, "test")

        def run_of(**variables):
            memory.declare(kubeconfig=str(proxy.kubeconfig), **variables)
            return DeployRun(memory.spec(), client, lock, False, print)

        yield run_of


def reads_failing():
    transient = (faults.drop_mid_body, faults.shorten, status(500), status(502))
    return [
        Fault(faults.expire_page, faults.NEXT_PAGE),
        *(Fault(each, times=2, every=4, skip=n) for n, each in enumerate(transient)),
    ]


def test_preflight_plans_the_same_or_nothing(memory, proxy, run_of):
    run = run_of(**NEW_DRIVER)
    with proxy.client() as client, memory.writing_nothing():
        retrying = replace(run, cluster=client)
        undisturbed = retrying.preflight(with_charts=False)[1].plan
        assert "default/trainer" in undisturbed
        with proxy.failing(*reads_failing(), page_size=8):
            assert retrying.preflight(with_charts=False)[1].plan == undisturbed
        with (
            proxy.failing(Fault(status(503), r"^GET /api/v1/pods\?", times=math.inf)),
            pytest.raises(UnreachableError),
        ):
            run.preflight(with_charts=False)


def test_why_gives_the_same_cause_or_none(memory, proxy, user, monkeypatch):
    def why():
        user.capture.readouterr()
        source = ("--context=lab", f"--kubeconfig={proxy.kubeconfig}")
        code, out, _ = user.run("why", "default/stray", *source, "--json")
        return code, out and [each["id"] for each in json.loads(out)["causes"]]

    stray = kai_pod("stray", {"gpu-fraction": "0.5"})
    stray["metadata"] |= {"namespace": "default", "labels": {"kai.scheduler/queue": "absent"}}
    memory.install().add(stray | {"status": {"phase": "Pending"}})

    assert why() == (1, ["queue-missing"])
    with proxy.failing(*reads_failing(), page_size=4):
        assert why() == (1, ["queue-missing"])
    monkeypatch.setattr("aliquot.kube.retry.OUTAGE_SECONDS", 0.3)
    with proxy.failing(Fault(status(503), "/queues", times=math.inf)):
        assert why() == (10, "")


def upgrade_enforcer(memory, run_of):
    run = run_of(gpu_fractioning_version="v0.1.8", allow={"enforcer_restart": "v0.1.8"})
    with memory.reconciling():
        run.release(run.claim().outline, GPU_FRACTIONING)


def enforcer_release(memory):
    component = memory.spec().components[GPU_FRACTIONING]
    release = read_release(memory.cluster, component.release, component.namespace)
    return release.revision, release.status


@pytest.mark.slow
@pytest.mark.parametrize(
    ("effect", "pattern", "times"),
    [(at_final_record(faults.drop_after), RELEASE_RECORD, math.inf), (status(503), "^POST .*/secrets", 1)],
    ids=["a lost last answer", "a refused first write"],
)
def test_the_enforcer_is_upgraded_once(memory, proxy, run_of, effect, pattern, times):
    with proxy.failing(Fault(effect, pattern, HELM, times)):
        upgrade_enforcer(memory, run_of)
    assert enforcer_release(memory) == (2, "deployed")


@pytest.mark.slow
def test_an_upgrade_of_the_enforcer_that_was_cut_off_is_left_to_the_next_run(memory, proxy, run_of):
    with (
        proxy.failing(Fault(status(504, stored=True), "^PATCH .*/deployments", HELM)),
        pytest.raises(ClusterError, match="may restart the enforcer's daemons once more"),
    ):
        upgrade_enforcer(memory, run_of)
    assert enforcer_release(memory) == (2, "failed")
    upgrade_enforcer(memory, run_of)
    assert enforcer_release(memory) == (3, "deployed")
    assert [call for call in memory.writes if call.name == "trainer"] == []


@pytest.mark.slow
def test_an_uninstall_whose_last_hook_could_not_start_is_finished(memory, proxy, run_of):
    run = run_of()
    run.take_lock()
    for_helm = Fault(status(503), "^GET .*/secrets", HELM), Fault(status(503), "^(POST|PATCH) .*/jobs", HELM)
    with memory.reconciling(), proxy.failing(*for_helm):
        Uninstall(run).remove(KAI_SCHEDULER)
    assert memory.cluster.list(kinds.SECRET, "kai-scheduler", labels="owner=helm") == []
    assert memory.cluster.list(kinds.DEPLOYMENT, "kai-scheduler") == []
