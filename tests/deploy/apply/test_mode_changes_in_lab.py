"""All twelve changes of mode. In the order of WALK, each one starts in the mode in which the last one ended."""

from itertools import pairwise, permutations

import pytest

from aliquot.kube import kinds
from aliquot.model.modes import Mode
from tests.deploy.support import running_site

PLAIN, HAMI, NV, OFF = Mode
WALK = [PLAIN, NV, HAMI, PLAIN, HAMI, NV, OFF, HAMI, OFF, PLAIN, OFF, NV, PLAIN]
ENFORCER_RELEASES = {HAMI: {"kai-resource-isolator"}, NV: {"gpu-fractioning"}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab")) as running:
        yield running


def start_in(site, mode):
    """Bring the lab to a mode, from whatever state it is in."""
    site.stop_tenants()
    site.declare(sharing_mode=mode.value)
    if site.has_work():
        site.deploy()


def test_the_walk_takes_every_change():
    assert sorted(pairwise(WALK)) == sorted(permutations(Mode, 2))


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), list(pairwise(WALK)))
@pytest.mark.lasts(30)
def test_a_change_ends_conformant(site, old, new):
    start_in(site, old)
    drivers, operators = (
        site.pod_uids("gpu-operator", "nvidia-driver"),
        site.pod_uids("kai-scheduler", "kai-operator"),
    )
    brings_crd = new is NV and not site.cluster.get(
        kinds.CRD, "gpufractioningconfigs.gpu-fractioning.kai.scheduler"
    )
    site.declare(sharing_mode=new.value)

    site.deploy()

    assert set(site.releases()) == {"gpu-operator", "kai-scheduler", *ENFORCER_RELEASES.get(new, ())}
    assert site.pod_uids("gpu-operator", "nvidia-driver") == drivers != set()
    assert (site.pod_uids("kai-scheduler", "kai-operator") != operators) is brings_crd
    assert not site.has_work()
    report = site.conform()
    assert (report["mode"], report["verdict"]) == (new, "conformant")


@pytest.mark.slow
def test_a_change_with_consent_deletes_no_fraction_pod(site):
    start_in(site, PLAIN)
    uid = site.start_tenant("trainer", fraction="0.5")
    site.declare(sharing_mode="HamiCore", allow={"mode_change": "HamiCore"})
    site.converge()
    assert (site.pod("trainer")["metadata"]["uid"], site.pod("trainer")["status"]["phase"]) == (
        uid,
        "Running",
    )
