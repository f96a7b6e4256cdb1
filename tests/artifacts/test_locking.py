"""Locking against a real registry, and what a locked run does when that registry changes."""

import hashlib
import json
from dataclasses import replace

import pytest
import yaml

from aliquot.artifacts.requirements import find_required_artifacts, render_context_of
from aliquot.cli import main
from aliquot.errors import RefusedError
from aliquot.inventory.loader import load_spec
from aliquot.kube import kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab.charts.packaging import package
from aliquot_lab.charts.releases import KAI, RELEASES
from tests.artifacts.oci_registry import PASSWORD, running_registry
from tests.deploy.support import running_site

CHARTS = {
    (each.repository, each.version): each
    for each in RELEASES
    if each.version in ("v26.7.2", "v0.1.9", "v0.18.9")
}
SYSTEM = "ubuntu24.04"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with (
        running_registry(tmp_path_factory.mktemp("registry")) as registry,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("HELM_REGISTRY_CONFIG", str(registry.logins))
        patch.setenv("DOCKER_CONFIG", str(registry.folder))
        for release in CHARTS.values():
            registry.push_chart(release.repository, package(release))
        yield registry


@pytest.fixture(scope="module")
def site(registry, tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab")) as site:
        site.base |= {"aliquot_registry": registry.host, "aliquot_registry_ca_file": str(registry.ca_file)}
        site.declare()
        yield site


@pytest.fixture(scope="module")
def images(site, registry):
    needs = find_required_artifacts(render_context_of(load_spec(site.inventory, "lab"), [SYSTEM]))
    return {image: registry.push_image(image) for image in needs.images}


def lock(site, output, *options):
    site.declare()
    return main(["pins", "lock", "-i", str(site.inventory), "--cluster=lab", f"--output={output}", *options])


@pytest.fixture
def locked(site, images, tmp_path):
    assert lock(site, tmp_path / "locked.yml", f"--node-os={SYSTEM}") == 0
    site.declare(pins=str(tmp_path / "locked.yml"))
    return tmp_path / "locked.yml"


def test_the_lock_holds_the_registry_s_digests(locked, images, registry):
    digests = yaml.safe_load(locked.read_text())["digests"]
    assert digests["images"] == images
    assert f"{registry.host}/nvidia/driver:615.71.09-{SYSTEM}" in images
    assert digests["charts"] == {
        f"{each.name}:{each.version}": f"sha256:{hashlib.sha256(package(each)).hexdigest()}"
        for each in CHARTS.values()
    }
    assert PASSWORD not in locked.read_text()


def test_a_chart_that_changed_under_its_version_is_refused(site, locked, registry):
    honest = CHARTS[KAI, "v0.18.9"]
    registry.push_chart(
        KAI, package(replace(honest, defaults=honest.defaults | {"operator.replicaCount": 2}))
    )
    try:
        assert "the chart kai-scheduler:v0.18.9 has changed" in site.refused()
        site.declare(pins=str(locked), waive={"charts": "in a hurry"})
        with pytest.raises(Exception, match="has changed"):
            find_required_artifacts(render_context_of(load_spec(site.inventory, "lab"), [SYSTEM]))
    finally:
        registry.push_chart(KAI, package(honest))
    site.declare(pins=str(locked))
    assert site.preflight()[0].has_work, "the same package, pushed again, is no change"


def test_an_image_whose_tag_moved_is_refused(site, locked, registry):
    image = f"{registry.host}/kai-scheduler/kai-scheduler/binder:v0.18.9"
    moved = registry.push_image(image, "rebuilt")
    try:
        with pytest.raises(RefusedError, match=f"images have changed .*binder:v0.18.9 .{moved}"):
            site.preflight()
    finally:
        registry.push_image(image)


def test_a_chart_that_the_lock_does_not_cover_is_refused(site, locked):
    site.declare(pins=str(locked), sharing_mode="HamiCore")
    with pytest.raises(RefusedError, match="locked, but not for the chart kai-resource-isolator"):
        site.preflight()


def test_an_image_that_the_lock_does_not_cover_is_refused(site, locked):
    site.declare(pins=str(locked), probe_image="example.com/python:3")
    with pytest.raises(RefusedError, match=r"locked, but not for example\.com/python:3"):
        site.preflight()


def test_nothing_is_locked_or_overwritten_on_bad_input(site, locked, registry, monkeypatch, capsys):
    before = locked.read_text()
    assert lock(site, locked, "--node-os=rhel9") == 1
    assert "lacks" in capsys.readouterr().err
    assert lock(site, locked) == 2
    assert "--node-os" in capsys.readouterr().err
    assert lock(site, site.inventory, f"--node-os={SYSTEM}") == 2
    assert "is not a locked pin set" in capsys.readouterr().err
    monkeypatch.setenv("HELM_REGISTRY_CONFIG", str(registry.folder / "nobody.json"))
    assert lock(site, locked, f"--node-os={SYSTEM}") == 10
    assert locked.read_text() == before


def test_a_locked_set_installs_and_names_every_image_that_runs(site, locked, images, tmp_path, capsys):
    assert PASSWORD not in site.converge("site", "-vvv").output
    site.start_tenant("trainer", fraction="0.5")
    running = {
        container["image"]
        for pod in site.cluster.list(kinds.POD)
        if objects.namespace(pod) != "default"
        for container in [*objects.containers(pod), *dig(pod, "spec.initContainers", [])]
    }
    assert any("resourcereservation" in image for image in running)
    assert running <= images.keys()

    capsys.readouterr()
    assert lock(site, tmp_path / "again.yml", "--json") == 0, "the nodes now tell their system"
    assert json.loads(capsys.readouterr().out)["digests"]["images"] == images
