"""One lab, taken through its life with many faults at once. The tests build on each other."""

import json
import math

import pytest

from aliquot import cli
from aliquot.deploy.apply.run import DeployRun
from aliquot.deploy.apply.uninstall import Uninstall
from aliquot.deploy.lock import Lock
from aliquot.errors import ClusterError, RefusedError
from aliquot.inventory.loader import load_spec
from aliquot.kube import RetryPolicy, UnreachableError, kinds
from aliquot.model.spec import GPU_FRACTIONING, KAI_SCHEDULER
from aliquot.util.trees import dig
from tests.deploy.support import running_site, workload
from tests.kube.api_faults import audit, faults, runs
from tests.kube.api_faults.faults import HELM, Fault, status
from tests.lab.driver import eventually, kai_pod
from tests.suite.support import only

pytestmark = pytest.mark.slow

RECORD = r"^PUT .*/secrets/sh\.helm\.release\.v1\."
NEW_DRIVER = {"driver_version": "615.80.01", "allow": {"driver_restart": "615.80.01"}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab")) as site:
        yield site


@pytest.fixture
def run_of(site, proxy):
    """Declares the cluster as it is reached through the proxy, and gives a run in this process."""
    with proxy.client(RetryPolicy(3)) as client:
        lock = Lock(client, "test")

        def run_of(**variables):
            site.declare(kubeconfig=str(proxy.kubeconfig), **variables)
            return DeployRun(load_spec(site.inventory, "lab"), client, lock, False, print)

        yield run_of
        lock.release()


def at_final_record(effect):
    """Helm writes a revision's record at each hook. Only the last write says `deployed`."""

    def at_the_last(exchange):
        (effect if b"deployed" in exchange.body else type(exchange).relay)(exchange)

    return at_the_last


def test_an_install_rides_out_every_passing_fault_and_a_restart(site, proxy):
    site.declare(kubeconfig=str(proxy.kubeconfig))
    for_helm = (
        Fault(faults.throttle, faults.WRITE, HELM),
        Fault(status(503), r"^POST .*/gpu-operator/deployments", HELM),
        Fault(at_final_record(faults.drop_before), RECORD + "gpu-fractioning", HELM, times=math.inf),
        Fault(faults.drop_after, r"^POST .*/kai-scheduler/jobs", HELM),
        Fault(faults.after(proxy.renew_token), r"^POST .*/kai-scheduler/deployments", HELM),
    )
    offset = site.audit_offset
    with (
        proxy.restarting("GET .*/gpu-fractioning/daemonsets", 1) as restart,
        proxy.failing(restart, *for_helm, *runs.storm(proxy), page_size=8),
    ):
        site.converge()
    runs.assert_converged(site)
    assert set(runs.revisions(site).values()) == {1}
    assert audit.stored(site, offset)["create secrets sh.helm.release.v1.gpu-fractioning.v1"] == 1
    assert audit.pods_started(site, offset, "nvidia-driver-daemonset") == 1


def test_a_healthy_cluster_conforms_through_every_passing_fault_and_a_restart(site, proxy):
    streams = (
        Fault(faults.drop_after, r"^POST .*/aliquot-conformance/pods\?(?!.*dryRun)"),
        Fault(faults.drop_mid_body, faults.LOG_STREAM, times=2, every=2),
        Fault(faults.expire_watch, faults.WATCH),
        Fault(faults.drop_mid_body, faults.WATCH),
    )
    with (
        proxy.restarting(r"^PATCH .*/aliquot-conformance/pods/", 1, skip=3) as restart,
        proxy.failing(restart, *streams, *runs.storm(proxy), page_size=8),
    ):
        result = runs.conform(site, proxy, "--profile=smoke")
    assert (result.status, result.report["verdict"]) == (0, "conformant")
    assert result.report["scope"]["enforcement_proved"]
    assert runs.leftovers(site) == []


def test_a_run_that_loses_its_login_is_incomplete_and_the_next_still_finds_a_violation(site, proxy):
    site.lab.inject("memory-hook-skipped")
    try:
        with proxy.failing(Fault(faults.after(proxy.break_plugin), faults.LOG_STREAM)):
            cut_off = runs.conform(site, proxy, "--wait=outage=1", *only("memory.past-share"))
        assert (cut_off.status, cut_off.report["verdict"]) == (10, "incomplete")
        assert "cannot log in to the API server" in cut_off["memory.past-share"]["message"]
        assert "could not clean up" in cut_off.output
        assert "Traceback" not in cut_off.output
        assert runs.leftovers(site)

        with proxy.failing(*runs.storm(proxy), page_size=8):
            second = runs.conform(site, proxy, *only("memory.past-share"))
    finally:
        site.lab.clear_faults()
    assert (second.status, second.report["verdict"]) == (1, "violated")
    assert runs.leftovers(site) == []


def reads_failing():
    passing = (faults.drop_mid_body, faults.shorten, status(500), status(502))
    return [
        Fault(faults.expire_page, faults.NEXT_PAGE),
        *(Fault(each, times=2, every=4, skip=n) for n, each in enumerate(passing)),
    ]


def test_preflight_plans_the_same_or_nothing(site, proxy, run_of):
    site.start_tenant("trainer", fraction="0.5")
    run = run_of(**NEW_DRIVER)
    undisturbed = run.preflight(with_charts=False)[1].plan
    assert "default/trainer" in undisturbed
    with site.writing_nothing():
        with proxy.failing(*reads_failing(), page_size=8):
            assert run.preflight(with_charts=False)[1].plan == undisturbed
        with (
            proxy.failing(Fault(status(503), r"^GET /api/v1/pods\?", times=math.inf)),
            pytest.raises(UnreachableError, match="GET /api/v1/pods: 503"),
        ):
            run.preflight(with_charts=False)


def test_why_gives_the_same_cause_or_none(site, proxy, capsys, monkeypatch):
    def why():
        capsys.readouterr()
        code = cli.main(
            ["why", "default/stray", "--context=lab", f"--kubeconfig={proxy.kubeconfig}", "--json"]
        )
        said = capsys.readouterr()
        return code, said.out, said.err

    def causes(said):
        return [each["id"] for each in json.loads(said)["causes"]]

    stray = kai_pod("stray", {"gpu-fraction": "0.5"})
    stray["metadata"] |= {"namespace": "default", "labels": {"kai.scheduler/queue": "absent"}}
    with site.having(stray):
        eventually(lambda: "pod-group-name" in site.pod("stray")["metadata"]["annotations"])
        code, undisturbed, _ = why()
        assert (code, "absent" in undisturbed) == (1, True)
        with proxy.failing(*reads_failing(), page_size=4):
            code, disturbed, _ = why()
        assert (code, causes(disturbed)) == (1, causes(undisturbed))
        monkeypatch.setattr("aliquot.kube.retry.OUTAGE_SECONDS", 0.5)
        with proxy.failing(Fault(status(503), "/queues", times=math.inf)):
            code, said, error = why()
        assert (code, said, "cannot reach the API server" in error) == (10, "", True)


def test_a_driver_restart_is_refused_for_pods_that_it_must_not_or_cannot_evict(site, run_of):
    pinned = workload("DaemonSet", "default", "burn-in")
    pinned["spec"]["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "gpu-1"}
    pinned["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    awaited = {"driver": {"upgradePolicy": {"waitForCompletion": {"podSelector": "kai.scheduler/queue"}}}}
    with site.having(pinned), site.writing_nothing():
        eventually(lambda: site.cluster.list(kinds.POD, labels="test=burn-in", fields="spec.nodeName=gpu-1"))
        with pytest.raises(RefusedError) as refusal:
            run_of(**NEW_DRIVER, gpu_operator_values=awaited).preflight(with_charts=False)
    assert refusal.match(r"default/burn-in-\w+ cannot be evicted from a GPU")
    assert refusal.match("podSelector asks to let default/trainer finish")


def upgrade_enforcer(run_of, version):
    run = run_of(gpu_fractioning_version=version, allow={"enforcer_restart": version})
    outline = run.claim().outline
    return run.release(outline, GPU_FRACTIONING)


@pytest.mark.parametrize(
    ("version", "fault"),
    [
        ("v0.1.8", Fault(at_final_record(faults.drop_after), RECORD, HELM, times=math.inf)),
        ("v0.1.9", Fault(status(503), "^POST .*/secrets", HELM)),
    ],
    ids=["a lost last answer", "a refused first write"],
)
def test_the_enforcer_is_upgraded_once(site, proxy, run_of, version, fault):
    before = runs.revisions(site)["gpu-fractioning"]
    with proxy.failing(fault):
        upgrade_enforcer(run_of, version)
    release = site.releases()["gpu-fractioning"]
    assert (int(release["revision"]), release["status"]) == (before + 1, "deployed")


def test_an_upgrade_of_the_enforcer_that_was_cut_off_is_left_to_the_next_run(site, proxy, run_of):
    before = runs.revisions(site)["gpu-fractioning"]
    with (
        proxy.failing(Fault(status(504, stored=True), "^PATCH .*/deployments", HELM)),
        pytest.raises(ClusterError, match="may restart the enforcer's daemons once more"),
    ):
        upgrade_enforcer(run_of, "v0.1.8")
    assert runs.revisions(site)["gpu-fractioning"] == before + 1
    upgrade_enforcer(run_of, "v0.1.8")
    assert site.releases()["gpu-fractioning"]["status"] == "deployed"
    assert dig(site.pod("trainer"), "status.phase") == "Running"


def test_an_uninstall_whose_last_hook_could_not_start_is_finished(site, proxy, run_of):
    run = run_of()
    run.take_lock()
    with proxy.failing(
        Fault(status(503), "^GET .*/secrets", HELM), Fault(status(503), "^(POST|PATCH) .*/jobs", HELM)
    ):
        Uninstall(run).remove(KAI_SCHEDULER)
    assert site.cluster.list(kinds.SECRET, "kai-scheduler", labels="owner=helm") == []
    assert site.cluster.list(kinds.DEPLOYMENT, "kai-scheduler") == []
