"""Locking against a real registry, and what preflight finds when that registry changes.

test_mirror.py installs a locked set in a lab.
"""

import hashlib
from dataclasses import replace

import pytest
import yaml

from aliquot.artifacts.requirements import find_required_artifacts, render_context_of
from aliquot.cli import main
from aliquot.deploy.apply.run import DeployRun
from aliquot.deploy.lock import Lock
from aliquot.deploy.preflight.engine import PreflightError
from aliquot.helm.program import ChangedChartError
from aliquot.model.finding import Level
from aliquot_lab.charts.packaging import package
from aliquot_lab.charts.releases import KAI
from tests.artifacts.oci_registry import CHARTS, PASSWORD, running_registry
from tests.memory_cluster.cluster import MemoryCluster

SYSTEM = "ubuntu24.04"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with (
        running_registry(tmp_path_factory.mktemp("registry")) as registry,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("HELM_REGISTRY_CONFIG", str(registry.logins))
        patch.setenv("DOCKER_CONFIG", str(registry.folder))
        for release in CHARTS:
            registry.push_chart(release.repository, package(release))
        yield registry


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    """Return a cluster with nothing installed, to which no test writes."""
    with MemoryCluster(tmp_path_factory.mktemp("cluster")) as memory:
        yield memory


@pytest.fixture(scope="module")
def images(empty, registry):
    empty.declare(**registry.variables)
    return {image: registry.push_image(image) for image in required_artifacts(empty).images}


@pytest.fixture(scope="module")
def locked(empty, registry, images):
    path = empty.directory / "locked.yml"
    assert lock(empty.declare(**registry.variables), path, f"--node-os={SYSTEM}") == 0
    return path


@pytest.fixture
def blockers(empty, registry, locked):
    """Return a function that runs preflight on the locked set, and returns the blockers that it finds."""

    def run(**variables):
        empty.declare(**registry.variables, pins=str(locked), **variables)
        try:
            with empty.writing_nothing():
                DeployRun(empty.spec(), empty.cluster, Lock(empty.cluster, "test"), False, print).preflight()
        except PreflightError as error:
            return [each for each in error.findings if each.level is Level.BLOCKER]
        return []

    return run


def required_artifacts(memory):
    return find_required_artifacts(render_context_of(memory.spec(), [SYSTEM]))


def lock(inventory, output, *options):
    return main(["pins", "lock", "-i", str(inventory), "--cluster=lab", f"--output={output}", *options])


def test_the_lock_holds_the_registry_s_digests(locked, images, registry):
    digests = yaml.safe_load(locked.read_text())["digests"]
    assert digests["images"] == images
    assert f"{registry.host}/nvidia/driver:615.71.09-{SYSTEM}" in images
    assert digests["charts"] == {
        f"{each.name}:{each.version}": f"sha256:{hashlib.sha256(package(each)).hexdigest()}"
        for each in CHARTS
    }
    assert PASSWORD not in locked.read_text()


def test_a_chart_that_changed_under_its_version_is_refused(empty, registry, locked, blockers):
    (honest,) = (each for each in CHARTS if each.repository == KAI)
    registry.push_chart(
        KAI, package(replace(honest, defaults=honest.defaults | {"operator.replicaCount": 2}))
    )
    try:
        (blocker,) = blockers()
        assert (blocker.id, "kai-scheduler:v0.18.9" in blocker.message) == ("charts", True)
        empty.declare(**registry.variables, pins=str(locked), waive={"charts": "in a hurry"})
        with pytest.raises(ChangedChartError):
            required_artifacts(empty)
    finally:
        registry.push_chart(KAI, package(honest))
    assert blockers() == [], "the same package, pushed again, is no change"


def test_an_image_whose_tag_moved_is_refused(registry, blockers):
    image = f"{registry.host}/kai-scheduler/kai-scheduler/binder:v0.18.9"
    moved = registry.push_image(image, "rebuilt")
    try:
        (blocker,) = blockers()
    finally:
        registry.push_image(image)
    assert (blocker.id, f"{image} ({moved})" in blocker.message) == ("locked-digests", True)


@pytest.mark.parametrize(
    ("variables", "artifact"),
    [
        ({"sharing_mode": "HamiCore"}, "chart kai-resource-isolator"),
        ({"probe_image": "example.com/python:3"}, "example.com/python:3"),
    ],
)
def test_an_artifact_that_the_lock_does_not_cover_is_refused(blockers, variables, artifact):
    assert "locked-digests" in {each.id for each in blockers(**variables) if artifact in each.message}


def test_nothing_is_locked_or_overwritten_on_bad_input(empty, locked, registry, monkeypatch, capsys):
    before, inventory = locked.read_text(), empty.declare(**registry.variables)
    assert lock(inventory, locked, "--node-os=rhel9") == 1
    assert "rhel9" in capsys.readouterr().err
    assert lock(inventory, locked) == 2
    assert "--node-os" in capsys.readouterr().err
    assert lock(inventory, inventory, f"--node-os={SYSTEM}") == 2
    assert "is not a locked pin set" in capsys.readouterr().err
    monkeypatch.setenv("HELM_REGISTRY_CONFIG", str(registry.folder / "nobody.json"))
    assert lock(inventory, locked, f"--node-os={SYSTEM}") == 10
    assert locked.read_text() == before
