"""The shipped upgrades, there and back in the lab."""

from pathlib import Path

import pytest
import yaml

from aliquot.inventory.loader import load_spec
from aliquot.kube import kinds
from aliquot.model.rehearsal_record import fingerprint, read_record
from aliquot.util.trees import dig
from aliquot_lab.shapes import NodeShape
from tests.deploy.support import QUEUES, running_site
from tests.lab.driver import eventually
from tests.rehearsal.support import command, written

pytestmark = pytest.mark.soak

HALF_GPU_TENANT = Path(__file__).parents[2] / "examples/first-hour/greedy.yaml"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab"), pins="2026-08", mode="HamiCore") as running:
        yield running


def effects(leg):
    return {(each["effect"], each["announced_by"]) for each in leg["disruptions"]}


def test_from_hami_core_to_nv_fractions_and_back(site, tmp_path):
    site.declare(queues=QUEUES, allow={"privileged_namespaces": ["vision"]})

    result = site.run(command(site, tmp_path, "--to=2026-10", "--mode=NvFractions"))

    record = written(tmp_path)
    assert (result.code, record["verdict"]) == (0, "passed_with_disruption"), result.output
    assert "PASSED WITH DISRUPTION on SIMULATED GPUs" in result.output
    there, back = record["legs"]
    assert {"driver_restart", "mode_change"} <= there["announced"].keys()
    assert "kai_downgrade" in back["announced"]
    for leg in (there, back):
        assert ("evicted", "driver_restart") in effects(leg)
        assert leg["seconds_without"]["scheduling"] > 0
    assert [entry["verdict"] for entry in record["conformance"].values()] == ["conformant"] * 3
    assert "CRD gpufractioningconfigs.gpu-fractioning.kai.scheduler is left behind" in record["not_undone"]
    assert record["restored"]
    assert not site.preflight()[0].has_work


def test_in_a_lab_like_a_production_cluster_the_enforcers_restart_shows_as_a_gap(site, tmp_path):
    production = {"rehearsal": False, "queues": QUEUES, "sharing_mode": "NvFractions"}
    production["kai_scheduler_values"] = {"global": {"jsonLog": True}}
    site.declare(pins="2026-10", **production)
    if not site.releases():  # the test above has not run, so the nodes have no GPU labels yet
        site.converge()

    with site.writing_nothing():
        result = site.run(command(site, tmp_path, "--to=2026-11", "--lab"))

    record = written(tmp_path)
    assert (result.code, record["verdict"]) == (0, "passed_with_disruption"), result.output
    assert (record["in_lab"], record["hardware"], record["restored"]) == (True, "simulated", True)
    for leg in record["legs"]:
        assert ("no_enforcer", "enforcer_restart") in effects(leg)
        assert leg["seconds_without"]["enforcement"] > 0
        assert leg["holder_counts"]["data_intact"] > 0
    assert any(("uncapped", "enforcer_restart") in effects(leg) for leg in record["legs"])
    site.declare(pins="2026-11", **production)
    assert read_record(tmp_path).target.fingerprint == fingerprint(load_spec(site.inventory, "lab"))


def test_to_the_r620_driver_and_back(tmp_path):
    with running_site(tmp_path / "lab", pins="2026-11", mode="NvFractions") as site:
        site.declare(queues=QUEUES)

        result = site.run(command(site, tmp_path / "record", "--to=2026-12"))

        record = written(tmp_path / "record")
        assert (result.code, record["verdict"]) == (0, "passed_with_disruption"), result.output
        for leg in record["legs"]:
            assert leg["announced"].keys() == {"gpu_operator", "driver_restart"}
            assert ("evicted", "driver_restart") in effects(leg)
            assert leg["holder_counts"]["cap_in_force"] > 0
        assert [entry["verdict"] for entry in record["conformance"].values()] == ["conformant"] * 3
        assert record["restored"]
        assert not site.preflight()[0].has_work


def test_a_driver_restart_with_a_half_gpu_tenant_proves_the_caps_of_the_replacements(tmp_path):
    shapes = [NodeShape("gpu-2", gpus=2)]
    with running_site(tmp_path / "lab", pins="2026-11", mode="HamiCore", nodes=shapes) as site:
        site.declare(queues=QUEUES, allow={"privileged_namespaces": ["vision"]})
        site.converge()
        site.cluster.create(yaml.safe_load(HALF_GPU_TENANT.read_text()))
        eventually(
            lambda: dig(site.cluster.get(kinds.DEPLOYMENT, "greedy", "vision"), "status.readyReplicas"), 120
        )

        result = site.run(command(site, tmp_path / "record", "--to=2026-12", "--profile=read-only"))

        record = written(tmp_path / "record")
        assert (result.code, record["verdict"]) == (0, "passed_with_disruption"), result.output
        for leg in record["legs"]:
            assert [each["cap"] for each in leg["holders"] if each["fate"] == "survived"] == ["held"]
