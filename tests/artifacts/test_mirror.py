"""Filling a mirror with skopeo from `aliquot mirror`, and then installing from that mirror alone."""

import json
import subprocess
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from io import StringIO

import pytest
import yaml

from aliquot.cli import main
from aliquot.kube import kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab import binaries
from aliquot_lab.charts.packaging import package
from tests.artifacts.oci_registry import CHARTS, PASSWORD, running_registry
from tests.deploy.support import running_site
from tests.user import BASE

pytestmark = pytest.mark.slow

SKOPEO = "1.22.0"
STACK = {"platform": "generic", "pull_secrets": ["mirror-login"]}


@pytest.fixture(scope="module")
def registries(tmp_path_factory):
    """Return a registry that plays all of upstream's at once, with the charts, and an empty mirror."""
    with ExitStack() as stack:
        outside, mirror = (
            stack.enter_context(running_registry(tmp_path_factory.mktemp(name)))
            for name in ("outside", "mirror")
        )
        logins = mirror.folder / "both.json"
        auths = [json.loads(each.logins.read_text())["auths"] for each in (outside, mirror)]
        logins.write_text(json.dumps({"auths": auths[0] | auths[1]}))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for variable in ("HELM_REGISTRY_CONFIG", "REGISTRY_AUTH_FILE"):
            patch.setenv(variable, str(logins))
        patch.setenv("DOCKER_CONFIG", str(mirror.folder))
        for release in CHARTS:
            outside.push_chart(release.repository, package(release))
        yield outside, mirror


@pytest.fixture(scope="module")
def mirror(registries):
    """Return the mirror, filled by skopeo from the list that `aliquot mirror` prints."""
    outside, mirror = registries
    for artifact in json.loads(aliquot_mirror(outside, "--json")[1]):
        if artifact["kind"] == "image":
            outside.push_image(artifact["target"])
    wanted = yaml.safe_load(aliquot_mirror(outside, "--skopeo")[1])
    assert wanted.keys() == {"docker.io", "ghcr.io", "nvcr.io", "registry.k8s.io"}
    everything = {name: tags for host in wanted.values() for name, tags in host["images"].items()}
    listing, disk = mirror.folder / "list.yml", mirror.folder / "disk"
    trust = {"cert-dir": str(outside.folder / "trust")}
    listing.write_text(yaml.safe_dump({outside.host: {"images": everything, **trust}}))

    skopeo("--src=yaml", "--dest=dir", listing, disk, trusting=outside)
    for host in disk.iterdir():
        skopeo("--src=dir", "--dest=docker", host, mirror.host, trusting=mirror)
    return mirror


def aliquot_mirror(source, *options, **variables):
    """Return the exit code and the output of `aliquot mirror` for a cluster that uses this registry."""
    settings = BASE | STACK | source.variables | {"helm": str(binaries.helm())} | variables
    host = {f"aliquot_{name}": value for name, value in settings.items()}
    inventory = source.folder / "inventory.yml"
    inventory.write_text(yaml.safe_dump({"gpu_clusters": {"hosts": {"prod": host}}}))
    with redirect_stdout(StringIO()) as output, redirect_stderr(output):
        code = main(["mirror", "-i", str(inventory), "--node-os=ubuntu24.04", *options])
    return code, output.getvalue()


def skopeo(*arguments, trusting):
    program = binaries.conda_prefix("skopeo", SKOPEO) / "bin/skopeo"
    side = "src" if "--src=yaml" in arguments else "dest"
    certificates = trusting.folder / "trust"
    certificates.mkdir(exist_ok=True)
    (certificates / "ca.crt").write_bytes(trusting.ca_file.read_bytes())
    options = ["--scoped", "--all", "--preserve-digests", f"--{side}-cert-dir={certificates}"]
    done = subprocess.run(
        [program, "--insecure-policy", "sync", *options, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_an_empty_mirror_is_incomplete_and_says_how_to_begin(registries):
    empty = f"{registries[1].host}/empty"
    code, output = aliquot_mirror(registries[1], "--check", registry=empty)
    assert (code, output.count("not in the mirror, so no image was checked")) == (1, 3)
    code, output = aliquot_mirror(registries[1], registry=empty)
    assert (code, "--from-upstream" in output) == (10, True)


def test_skopeo_fills_the_mirror_from_the_list(mirror):
    code, output = aliquot_mirror(mirror, "--check")
    assert (code, output.startswith("Complete: 3 charts and ")) == (0, True)


def test_the_check_names_what_is_missing_and_what_bypasses_the_mirror(mirror):
    code, output = aliquot_mirror(
        mirror, "--check", "--node-os=rhel9", probe_image="images.example.com/python:3.13"
    )
    assert code == 1
    assert output.splitlines()[:2] == [
        f"{mirror.host}/nvidia/driver:615.71.09-rhel9: not in the mirror",
        "images.example.com/python:3.13: named outside the mirror by the inventory's own settings",
    ]


def test_a_wrong_password_is_not_read_as_missing(registries, monkeypatch, tmp_path):
    logins = {"auths": {registries[1].host: {"username": "a", "password": "b"}}}
    (tmp_path / "wrong.json").write_text(json.dumps(logins))
    monkeypatch.setenv("HELM_REGISTRY_CONFIG", str(tmp_path / "wrong.json"))
    code, output = aliquot_mirror(registries[1], "--check")
    assert (code, "answers 401" in output) == (10, True)


@pytest.fixture
def site(tmp_path):
    with running_site(tmp_path / "lab") as running:
        yield running


@pytest.mark.lasts(90)
def test_a_locked_install_and_conformance_need_nothing_but_the_list(mirror, site, tmp_path, capsys):
    def lock(path, *options):
        site.declare(**STACK, **mirror.variables)
        assert (
            main(["pins", "lock", "-i", str(site.inventory), "--cluster=lab", f"--output={path}", *options])
            == 0
        )
        return yaml.safe_load(path.read_text())["digests"]["images"]

    artifacts = json.loads(aliquot_mirror(mirror, "--json")[1])
    listed = {each["target"] for each in artifacts if each["kind"] == "image"}
    locked = lock(tmp_path / "locked.yml", "--node-os=ubuntu24.04")
    assert locked.keys() == listed
    site.declare(**STACK, **mirror.variables, pins=str(tmp_path / "locked.yml"))
    _, since = site.cluster.snapshot(kinds.POD)

    assert PASSWORD not in site.converge("site", "-vvv").output
    assert site.conform()["scope"]["enforcement_proved"]

    pods = {objects.full_name(pod): pod for _, pod in site.cluster.watch(kinds.POD, since=since, seconds=2)}
    named = {
        container["image"]
        for pod in pods.values()
        for container in [*objects.containers(pod), *dig(pod, "spec.initContainers", [])]
    }
    assert named <= listed
    assert all(
        any(part in image for image in named) for part in ("helm-hooks", "resourcereservation", "python")
    )
    assert [name for name, pod in pods.items() if not dig(pod, "spec.imagePullSecrets")] == []

    capsys.readouterr()
    assert lock(tmp_path / "again.yml", "--json") == locked, "the nodes now tell their system"
    assert json.loads(capsys.readouterr().out)["digests"]["images"] == locked
