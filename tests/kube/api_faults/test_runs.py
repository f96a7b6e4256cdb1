"""Whole runs of site.yml and the suite on a real API server, with many faults at once and a real restart."""

import math

import pytest

from tests.deploy.support import running_site
from tests.kube.api_faults import audit, faults, runs
from tests.kube.api_faults.faults import HELM, RELEASE_RECORD, Fault, at_final_record, status
from tests.kube.api_faults.proxy import proxy_for
from tests.suite.support import only

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Yield a lab that is not shared, since a restart of its API server disturbs its controllers for a while."""
    with running_site(tmp_path_factory.mktemp("lab")) as site:
        yield site


@pytest.fixture(scope="module")
def proxy(site):
    with proxy_for(site.lab, site.lab.directory) as proxy:
        yield proxy


@pytest.fixture(scope="module", autouse=True)
def install(site, proxy):
    """Install the stack through the faults, and return what the audit log has of that run."""
    site.declare(kubeconfig=str(proxy.kubeconfig))
    for_helm = (
        Fault(faults.throttle, faults.WRITE, HELM),
        Fault(status(503), r"^POST .*/gpu-operator/deployments", HELM),
        Fault(at_final_record(faults.drop_before), RELEASE_RECORD + "gpu-fractioning", HELM, times=math.inf),
        Fault(faults.drop_after, r"^POST .*/kai-scheduler/jobs", HELM),
        Fault(faults.after(proxy.renew_token), r"^POST .*/kai-scheduler/deployments", HELM),
    )
    offset = site.audit_offset
    with (
        proxy.restarting("GET .*/gpu-fractioning/daemonsets", 1) as restart,
        proxy.failing(restart, *for_helm, *runs.every_fault(proxy), page_size=8),
    ):
        site.converge()
    return audit.stored(site, offset), audit.pods_started(site, offset, "nvidia-driver-daemonset")


@pytest.mark.lasts(130)
def test_an_install_rides_out_every_transient_fault_and_a_restart(site, install):
    writes, driver_starts = install
    runs.assert_converged(site)
    assert set(runs.revisions(site).values()) == {1}
    assert (writes["create secrets sh.helm.release.v1.gpu-fractioning.v1"], driver_starts) == (1, 1)


def test_a_healthy_cluster_conforms_through_every_transient_fault_and_a_restart(site, proxy):
    streams = (
        Fault(faults.drop_after, r"^POST .*/aliquot-conformance/pods\?(?!.*dryRun)"),
        Fault(faults.drop_mid_body, faults.LOG_STREAM, times=2, every=2),
        Fault(faults.expire_watch, faults.WATCH),
        Fault(faults.drop_mid_body, faults.WATCH),
    )
    with (
        proxy.restarting(r"^PATCH .*/aliquot-conformance/pods/", 1, skip=3) as restart,
        proxy.failing(restart, *streams, *runs.every_fault(proxy), page_size=8),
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

        with proxy.failing(*runs.every_fault(proxy), page_size=8):
            second = runs.conform(site, proxy, *only("memory.past-share"))
    finally:
        site.lab.clear_faults()
    assert (second.status, second.report["verdict"]) == (1, "violated")
    assert runs.leftovers(site) == []
