"""Each fault on its own: through a driver restart and an upgrade of the enforcer, and through the suite."""

import itertools
import math
from contextlib import contextmanager

import pytest

from tests.deploy.support import running_site
from tests.kube.api_faults import audit, faults, runs
from tests.kube.api_faults.faults import HELM, Fault, status
from tests.kube.api_faults.proxy import proxy_for
from tests.suite.support import only

pytestmark = pytest.mark.soak

VERSIONS = itertools.cycle([("615.80.01", "v0.1.8"), ("615.71.09", "v0.1.9")])
BEFORE = {"429": faults.throttle, "dropped": faults.drop_before} | {
    str(code): status(code) for code in (500, 503)
}
AFTER = {"dropped-after": faults.drop_after, "mid-body": faults.drop_mid_body} | {
    f"{code}-after": status(code, stored=True) for code in (502, 504)
}
OTHERS = ("expired-watch", "expired-page", "delay", "expired-token", "restart")
LASTING = {"failing-plugin": "cannot log in to the API server", "server-gone": "cannot reach the API server"}
each_fault = pytest.mark.parametrize("name", [*BEFORE, *AFTER, *OTHERS, *LASTING])
CHECKS = only("stack.webhooks", "scheduling.halves-share", "memory.past-share")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab")) as site:
        site.converge()
        yield site


@pytest.fixture(scope="module")
def proxy(site):
    with proxy_for(site.lab, site.lab.directory) as proxy:
        yield proxy


@contextmanager
def injecting(proxy, name, key_request, *, with_helm=False):
    """Inject the named fault during a block. One that happens only once happens at the request `key_request`."""
    if name == "restart":
        with proxy.restarting(key_request, 15) as restart, proxy.failing(restart):
            yield
        return
    if effect := (BEFORE | AFTER).get(name):
        chosen = [Fault(effect, key_request), Fault(effect, faults.WRITE, times=math.inf, every=4)]
        chosen += [Fault(effect, "^GET (?!.*(watch|follow)=true)", times=math.inf, every=25)]
        chosen += [Fault(effect, faults.WRITE, HELM, times=2, every=9, skip=2)] * with_helm
    else:
        gone = Fault(faults.drop_before, agent="", times=0)
        chosen = {
            "expired-watch": [Fault(faults.expire_watch, faults.WATCH, "", times=9, every=2)],
            "expired-page": [Fault(faults.expire_page, faults.NEXT_PAGE, times=math.inf, every=9)],
            "delay": [Fault(faults.delay, agent="", times=math.inf)],
            "expired-token": [Fault(faults.after(proxy.renew_token), faults.WRITE, "", times=9, every=7)],
            "failing-plugin": [Fault(faults.after(proxy.break_plugin), key_request)],
            "server-gone": [gone, Fault(faults.after(lambda: setattr(gone, "times", math.inf)), key_request)],
        }[name]
    with proxy.failing(*chosen, page_size=8 if name == "expired-page" else 500):
        yield


@each_fault
def test_deployment(site, proxy, name):
    driver, enforcer = next(VERSIONS)
    site.stop_tenants()
    site.start_tenant("trainer", fraction="0.5")
    site.declare(
        kubeconfig=str(proxy.kubeconfig),
        driver_version=driver,
        gpu_fractioning_version=enforcer,
        allow={"driver_restart": driver, "enforcer_restart": enforcer},
        timeout=20 if name in LASTING else 120,
    )
    before, offset = runs.revisions(site), site.audit_offset
    with injecting(proxy, name, "trainer/eviction", with_helm=True):
        first = site.play()
    assert "Traceback" not in first.output
    was_cut_off = "may restart the enforcer's daemons once more" in first.text
    if name in LASTING:
        assert (first.code, LASTING[name] in first.text) == (2, True)
    else:
        assert first.code == 0 or was_cut_off, first.output[-3000:]
    if first.code:
        site.converge()
    runs.assert_converged(site)
    assert audit.stored(site, offset)["create pods/eviction trainer"] <= 1
    assert site.pod("trainer") is None
    assert audit.pods_started(site, offset, "nvidia-driver-daemonset") == 1
    assert runs.revisions(site)["gpu-fractioning"] == before["gpu-fractioning"] + 1 + was_cut_off


def verdict_under_fault(site, proxy, name):
    key_request = r"^POST .*/aliquot-conformance/pods\?(?!.*dryRun)"
    with injecting(proxy, name, key_request):
        result = runs.conform(site, proxy, *CHECKS, *["--wait=outage=3"] * (name in LASTING))
    assert "Traceback" not in result.output
    if name in LASTING:
        assert (result.status, LASTING[name] in " ".join(result.output.split())) == (10, True)
        result = runs.conform(site, proxy, *CHECKS)
    assert runs.leftovers(site) == []
    return result.report["verdict"]


@each_fault
def test_conformance_of_a_healthy_cluster(site, proxy, name):
    assert verdict_under_fault(site, proxy, name) == "conformant"


@pytest.fixture
def broken(site):
    site.lab.inject("memory-hook-skipped")
    yield site
    site.lab.clear_faults()


@each_fault
def test_conformance_of_a_broken_cluster(broken, proxy, name):
    assert verdict_under_fault(broken, proxy, name) == "violated"
