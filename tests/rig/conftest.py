"""The rigs that tests share, each with the stack installed by the unmodified playbook."""

import os
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from tests.rig import lifecycle
from tests.rig.settings import NAME, Settings
from tests.rig.sites import Site


@pytest.fixture(scope="session")
def settings():
    if not (folder := os.environ.get("UPSTREAM")):
        pytest.skip("UPSTREAM names no folder of upstream's charts and images; see docs/development/rig.md")
    if os.geteuid() != 0:
        pytest.skip("the rig needs root: it runs a kubelet and containerd")
    return Settings(upstream=str(Path(folder).expanduser().resolve()), gpus=3)


@contextmanager
def installed(directory, settings):
    with lifecycle.running(directory, settings) as rig:
        site = Site(NAME, rig.directory, rig.inventory, enter=tuple(rig.command()))
        assert site.install() > 0
        yield site


@pytest.fixture(scope="session")
def real(settings, tmp_path_factory):
    with installed(tmp_path_factory.mktemp("rig"), settings) as site:
        yield site


@pytest.fixture(scope="session")
def library(settings):
    if not (path := Path(settings.upstream, "libvgpu.so")).exists():
        pytest.skip(f"{settings.upstream} holds no libvgpu.so; see docs/development/rig.md")
    return path


@pytest.fixture(scope="session")
def capped(settings, library, tmp_path_factory):
    with installed(tmp_path_factory.mktemp("rig"), replace(settings, mode="HamiCore")) as site:
        yield site


@pytest.fixture(scope="module")
def born_closed(settings, library, tmp_path_factory):
    closed = replace(settings, mode="HamiCore", admission=True)
    with installed(tmp_path_factory.mktemp("rig"), closed) as site:
        yield site


@pytest.fixture(scope="session")
def real_report(real):
    return real.conform("--opt-in=reclaim")
