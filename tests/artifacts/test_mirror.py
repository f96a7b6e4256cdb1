"""Filling a mirror with skopeo from `aliquot mirror`, and then living on that mirror alone."""

import json
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from aliquot.cli import main
from aliquot.kube import kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab import binaries
from aliquot_lab.charts.packaging import package
from aliquot_lab.charts.releases import RELEASES
from tests.artifacts.oci_registry import PASSWORD, running_registry
from tests.deploy.support import running_site

pytestmark = pytest.mark.slow

SKOPEO = "1.22.0"
STACK = {"platform": "generic", "pull_secrets": ["mirror-login"]}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """`outside` stands for all of upstream's registries at once."""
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
        for release in RELEASES:
            if release.version in ("v26.7.2", "v0.1.9", "v0.18.9"):
                outside.push_chart(release.repository, package(release))
        yield outside, mirror, stack.enter_context(running_site(tmp_path_factory.mktemp("lab")))


@pytest.fixture
def ask(world, capsys):
    """Run `aliquot mirror` for a cluster that uses this registry."""

    def run(registry, *options, prefix="", **variables):
        site = world[2]
        site.declare(
            **STACK, registry=registry.host + prefix, registry_ca_file=str(registry.ca_file), **variables
        )
        code = main(["mirror", "-i", str(site.inventory), "--node-os=ubuntu24.04", *options])
        return code, "".join(capsys.readouterr())

    return run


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


def test_an_empty_mirror_is_incomplete_and_says_how_to_begin(world, ask):
    code, said = ask(world[1], "--check")
    assert (code, said.count("not in the mirror, so no image was checked")) == (1, 3)
    code, said = ask(world[1])
    assert (code, "--from-upstream" in said) == (10, True)


def test_skopeo_fills_the_mirror_from_the_list(world, ask, tmp_path):
    outside, mirror, _ = world
    for piece in json.loads(ask(outside, "--json")[1]):
        if piece["kind"] == "image":
            outside.push_image(piece["target"])
    wanted = yaml.safe_load(ask(outside, "--skopeo")[1])
    assert wanted.keys() == {"docker.io", "ghcr.io", "nvcr.io", "registry.k8s.io"}
    everything = {name: tags for host in wanted.values() for name, tags in host["images"].items()}
    trust = {"cert-dir": str(outside.folder / "trust")}
    (tmp_path / "list.yml").write_text(yaml.safe_dump({outside.host: {"images": everything, **trust}}))

    skopeo("--src=yaml", "--dest=dir", tmp_path / "list.yml", tmp_path / "disk", trusting=outside)
    for host in (tmp_path / "disk").iterdir():
        skopeo("--src=dir", "--dest=docker", host, mirror.host, trusting=mirror)
    code, said = ask(mirror, "--check")
    assert (code, said.startswith("Complete: 3 charts and ")) == (0, True)


def test_the_check_names_what_is_missing_and_what_bypasses_the_mirror(world, ask):
    code, said = ask(world[1], "--check", "--node-os=rhel9", probe_image="images.example.com/python:3.13")
    assert code == 1
    assert said.splitlines()[:2] == [
        f"{world[1].host}/nvidia/driver:615.71.09-rhel9: not in the mirror",
        "images.example.com/python:3.13: named outside the mirror by the inventory's own settings",
    ]


def test_a_wrong_password_is_not_read_as_missing(world, ask, monkeypatch, tmp_path):
    (tmp_path / "wrong.json").write_text(
        json.dumps({"auths": {world[1].host: {"username": "a", "password": "b"}}})
    )
    monkeypatch.setenv("HELM_REGISTRY_CONFIG", str(tmp_path / "wrong.json"))
    code, said = ask(world[1], "--check")
    assert (code, "answers 401" in said) == (10, True)


def test_install_and_conformance_need_nothing_but_the_list(world, ask):
    _, mirror, site = world
    listed = {piece["target"] for piece in json.loads(ask(mirror, "--json")[1])}
    _, since = site.cluster.snapshot(kinds.POD)
    assert PASSWORD not in site.converge("site", "-vvv").output
    assert site.conform()["scope"]["enforcement_proved"]

    pods = {objects.full_name(pod): pod for _, pod in site.cluster.watch(kinds.POD, since=since, seconds=5)}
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
