"""All twelve changes of mode, as one walk that takes each of them once."""

from itertools import pairwise, permutations

import pytest

from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.util import objects
from tests.deploy.support import running_site

PLAIN, HAMI, NV, OFF = Mode
WALK = [PLAIN, NV, HAMI, PLAIN, HAMI, NV, OFF, HAMI, OFF, PLAIN, OFF, NV, PLAIN]
ENFORCER_RELEASES = {HAMI: {"kai-resource-isolator"}, NV: {"gpu-fractioning"}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab"), mode=WALK[0].value) as running:
        running.converge()
        yield running


def pod_uids(site, namespace, prefix):
    return {
        pod["metadata"]["uid"]
        for pod in site.cluster.list(kinds.POD, namespace)
        if objects.name(pod).startswith(prefix)
    }


def test_the_walk_takes_every_change():
    assert sorted(pairwise(WALK)) == sorted(permutations(Mode, 2))


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), list(pairwise(WALK)))
def test_a_change_ends_conformant(site, old, new):
    drivers, operators = (
        pod_uids(site, "gpu-operator", "nvidia-driver"),
        pod_uids(site, "kai-scheduler", "kai-operator"),
    )
    brings_crd = new is NV and not site.cluster.get(
        kinds.CRD, "gpufractioningconfigs.gpu-fractioning.kai.scheduler"
    )
    site.declare(sharing_mode=new.value)

    site.converge()

    assert set(site.releases()) == {"gpu-operator", "kai-scheduler", *ENFORCER_RELEASES.get(new, ())}
    assert drivers
    assert pod_uids(site, "gpu-operator", "nvidia-driver") == drivers
    assert (pod_uids(site, "kai-scheduler", "kai-operator") != operators) is brings_crd
    assert not site.preflight()[0].has_work
    report = site.conform()
    assert (report["mode"], report["verdict"]) == (new, "conformant")


@pytest.mark.slow
def test_a_change_under_fraction_pods_needs_consent_and_deletes_none(site):
    uid = site.start_tenant("trainer", fraction="0.5")
    site.declare(sharing_mode="HamiCore")
    text = site.refused()
    assert "fraction pods: default/trainer" in text
    assert 'aliquot_allow: {mode_change: "HamiCore"}' in text

    site.declare(sharing_mode="HamiCore", allow={"mode_change": "NvFractions"})
    site.refused()

    site.declare(sharing_mode="HamiCore", allow={"mode_change": "HamiCore"})
    site.converge()
    assert site.pod("trainer")["metadata"]["uid"] == uid
    assert site.pod("trainer")["status"]["phase"] == "Running"
