"""site.yml, killed at seeded points, converges when it is run again.

A point is a number of writes in the audit log, so it falls inside Helm's work as often as between tasks.
"""

import random
import subprocess
import time

import pytest

from aliquot.kube import kinds
from aliquot.util import objects
from tests.deploy.support import QUEUES, running_site

pytestmark = pytest.mark.soak

SEED = 20261225
WRITES_OF_AN_INSTALL = 87
WRITES_OF_A_MODE_CHANGE = 45
INSTALL_POINTS = sorted(random.Random(SEED).sample(range(1, WRITES_OF_AN_INSTALL), 8))
CHANGE_POINTS = random.Random(SEED).sample(range(1, WRITES_OF_A_MODE_CHANGE), 12)
MODES = ("HamiCore", "NvFractions", "NonMemoryEnforced")


def kill_after(site, writes):
    offset = site.audit_offset
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(site.command("site"), env=site.environment, **streams) as run:
        while (seen := len(site.writes_since(offset))) < writes:
            assert run.poll() is None, f"the run ended after {seen} writes, before its point"
            time.sleep(0.02)
        run.kill()


def assert_converges(site):
    site.converge()
    assert {release["status"] for release in site.releases().values()} == {"deployed"}
    assert not site.preflight()[0].has_work


def queue_uids(site):
    return {objects.name(queue): queue["metadata"]["uid"] for queue in site.cluster.list(kinds.QUEUE)}


@pytest.mark.parametrize("writes", INSTALL_POINTS)
def test_a_killed_install(writes, tmp_path):
    with running_site(tmp_path / "lab") as site:
        site.declare(queues=QUEUES)
        kill_after(site, writes)
        assert_converges(site)
        assert set(queue_uids(site)) == {"science", "vision", "default-queue", "default-parent-queue"}


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab"), mode=MODES[-1]) as site:
        site.declare(queues=QUEUES)
        site.converge()
        tenants = {
            "whole": site.start_tenant("whole", queue="vision"),
            "half": site.start_tenant("half", fraction="0.5"),
        }
        yield site, tenants, queue_uids(site)


@pytest.mark.parametrize(("turn", "writes"), list(enumerate(CHANGE_POINTS)))
def test_a_killed_mode_change_under_tenants(busy, turn, writes):
    site, tenants, queues = busy
    mode = MODES[turn % len(MODES)]
    allow = {"mode_change": mode, "enforcer_restart": "v0.1.9", "privileged_namespaces": ["vision"]}
    site.declare(queues=[*QUEUES[:1], QUEUES[1] | {"priority": 100 + turn}], sharing_mode=mode, allow=allow)
    kill_after(site, writes)
    assert_converges(site)
    assert queue_uids(site) == queues
    assert {name: site.pod(name)["metadata"]["uid"] for name in tenants} == tenants
    assert site.pod("whole")["status"]["phase"] == "Running"
