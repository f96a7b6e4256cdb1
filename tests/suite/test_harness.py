"""The parts of the suite that need no cluster."""

import pytest

from aliquot.errors import InputError
from aliquot.model.modes import Mode
from aliquot.suite.cluster import occupancy
from aliquot.suite.declaration import AREAS, CheckScope, Profile
from aliquot.suite.guarantees import GUARANTEES
from aliquot.suite.pods.manifests import RUN_LABEL
from aliquot.suite.runner import catalogue
from aliquot.suite.timeouts import Timeouts

NODE = {"metadata": {"name": "gpu-1"}, "status": {"allocatable": {"nvidia.com/gpu": "4"}}}


def pod(name, labels=None, gpus=0, node="gpu-1", **status):
    return {
        "metadata": {"name": name, "namespace": "ml", "labels": labels},
        "spec": {"nodeName": node, "containers": [{"resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}]},
        "status": {"phase": "Running", **status},
    }


def test_every_mode_has_a_promise():
    assert set(GUARANTEES) == set(Mode)


def test_occupancy_counts_each_shared_gpu_once_and_what_is_still_being_bound():
    pods = [
        pod("gpu-reservation-1", {"runai-gpu-group": "g1"}, gpus=1),
        pod("mine", {"runai-gpu-group": "g1", RUN_LABEL: "run"}),
        pod("another-run", {"runai-gpu-group/g1": "g1", RUN_LABEL: "other"}),
        pod("whole", gpus=1),
        pod("done", gpus=1, phase="Succeeded"),
        pod("elsewhere", gpus=1, node="gpu-2"),
        pod("no-gpu"),
    ]
    requests = [
        {"metadata": {"name": name, "namespace": "ml"}, "spec": {"selectedNode": "gpu-1", **spec}}
        for name, spec in (("soon", {"selectedGPUGroups": ["g2"]}), ("whole", {"receivedGPU": {"count": 1}}))
    ]
    seen = occupancy.survey(NODE, pods, requests, "run")
    assert (seen.free_gpus, seen.tenants) == (1, ["ml/another-run", "ml/whole", "ml/soon"])
    assert seen.groups == {
        "g1": occupancy.SharedGpu(["ml/mine"], ["ml/another-run"]),
        "g2": occupancy.SharedGpu([], ["ml/soon"]),
    }


def test_every_check_has_its_own_id_in_a_known_area_and_only_what_reads_is_read_only():
    checks = catalogue.checks()
    assert len({check.id for check in checks}) == len(checks)
    assert {check.area for check in checks} == set(AREAS)
    assert {check.scope for check in checks if check.profile is Profile.READ_ONLY} == {CheckScope.CLUSTER}


@pytest.mark.parametrize("setting", ["step", "step=0", "step=nan", "step=soon", "stp=5"])
def test_a_bad_deadline_is_refused(setting):
    with pytest.raises(InputError, match="NAME=SECONDS"):
        Timeouts.overridden([setting])
