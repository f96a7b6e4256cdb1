"""Driver upgrades with admission on, with the lab's upgrade controller and real proofs."""

import signal
import subprocess
import sys
from contextlib import contextmanager, nullcontext

import pytest

from aliquot.cluster.node_admission import AdmissionReason, admission_of, has_taint
from aliquot.cluster.proofs.store import read_proofs
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan import driver_holds
from aliquot.errors import ClusterError
from aliquot.kube import kinds
from aliquot.model.spec import ADMISSION_TAINT as KEY
from aliquot.upstream.node_labels import DRIVER_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab.shapes import NodeShape
from tests.deploy.support import running_site
from tests.lab.driver import eventually
from tests.naming import names

GPU_NODES = ("gpu-1", "gpu-2")
NODES = [NodeShape("cpu-1"), *(NodeShape(name, gpus=1) for name in GPU_NODES)]
OLD, NEW = "615.71.09", "615.80.01"
ON = {"node_admission": True}
QUIET = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@pytest.fixture
def site(tmp_path):
    with running_site(tmp_path / "lab", nodes=NODES) as site:
        yield site


def nodes(site):
    return [site.cluster.get(kinds.NODE, name) for name in GPU_NODES]


def drivers(site):
    return [objects.labels(node).get(DRIVER_LABEL) for node in nodes(site)]


def closed(site):
    return [objects.name(node) for node in nodes(site) if has_taint(node, KEY)]


def go_to(site, driver):
    site.declare(**ON, driver_version=driver)
    site.declare(**ON, driver_version=driver, allow=site.consent_needed())


def opened_unproved(site, since):
    """Return the nodes that, at some moment, took tenants on the new driver with no proof."""
    return {
        objects.name(node)
        for _, node in site.cluster.watch(kinds.NODE, since=since, seconds=1)
        if objects.labels(node).get(DRIVER_LABEL) == NEW
        and not (dig(node, "spec.unschedulable") or has_taint(node, KEY))
        and admission_of(node, KEY).reason is not AdmissionReason.PROVED
    }


@contextmanager
def admitter(site):
    where = ["-i", str(site.inventory), "--cluster", site.host]
    with subprocess.Popen(
        [sys.executable, "-m", "aliquot", "nodes", "admit", "--watch", *where], **QUIET
    ) as watch:
        try:
            yield
            assert watch.poll() is None
        finally:
            watch.terminate()


@pytest.mark.slow
@pytest.mark.lasts(45)
def test_a_node_that_breaks_in_the_upgrade_stays_closed_and_stops_it_until_it_is_mended(site):
    site.declare(**ON)
    site.deploy()
    go_to(site, NEW)
    site.lab.inject("memory-accounting-off", "gpu-1")
    _, since = site.cluster.snapshot(kinds.NODE)

    with pytest.raises(ClusterError) as stop:
        site.deploy()

    assert names(str(stop.value), "gpu-1")
    assert (drivers(site), closed(site)) == ([NEW, OLD], ["gpu-1"])
    assert admission_of(nodes(site)[0], KEY).reason is AdmissionReason.PROOF_FAILED

    site.lab.clear_faults()
    assert names(site.deploy().plan, "unproved", "gpu-1")
    assert (drivers(site), closed(site), opened_unproved(site, since)) == ([NEW, NEW], [], set())
    entries = read_proofs(site.cluster).entries.values()
    assert [(NEW in each.proof.fingerprint["driver"], each.failures) for each in entries] == [(True, {})] * 2
    assert not site.has_work()


@pytest.mark.soak
@pytest.mark.parametrize("has_admitter", [False, True])
def test_a_killed_run_leaves_no_restarted_node_open_unproved(site, has_admitter):
    site.deploy()
    site.deploy_with_consent(**ON)
    assert closed(site) == []
    go_to(site, NEW)
    _, since = site.cluster.snapshot(kinds.NODE)

    with admitter(site) if has_admitter else nullcontext():
        with subprocess.Popen(site.command("site"), env=site.environment, **QUIET) as run:
            try:
                eventually(
                    lambda: closed(site) and driver_holds.SKIP_LABEL not in objects.labels(nodes(site)[0])
                )
            finally:
                run.send_signal(signal.SIGKILL)
        eventually(lambda: drivers(site)[0] == NEW and not dig(nodes(site)[0], "spec.unschedulable"))
        eventually(lambda: closed(site) == ([] if has_admitter else ["gpu-1"]))
        eventually(lambda: not Lock(site.cluster, "test").rival())
        site.converge()

    assert (drivers(site), closed(site), opened_unproved(site, since)) == ([NEW, NEW], [], set())
    assert not site.has_work()


@pytest.mark.soak
def test_going_back_to_the_old_driver_opens_the_node_that_failed_and_spares_the_other(site):
    site.declare(**ON, sharing_mode="HamiCore")
    site.deploy()
    site.declare(**ON, sharing_mode="HamiCore", driver_version=NEW, allow={"driver_restart": NEW})
    site.lab.inject("cap-doubled", "gpu-1")
    with admitter(site):
        assert "gpu-1" in site.play().text.partition("FAILED!")[2]
        assert (drivers(site), closed(site)) == ([NEW, OLD], ["gpu-1"])
        tenant = site.start_tenant("trainer", fraction="0.5")
        assert dig(site.pod("trainer"), "spec.nodeName") == "gpu-2"

        site.lab.clear_faults()
        site.declare(**ON, sharing_mode="HamiCore", allow={"driver_restart": OLD})
        site.converge()

    assert (drivers(site), closed(site)) == ([OLD, OLD], [])
    assert site.pod("trainer")["metadata"]["uid"] == tenant
