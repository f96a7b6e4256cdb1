"""One rig for the whole run, with the stack installed by the unmodified playbook."""

import os
from pathlib import Path

import pytest

from tests.rig import lifecycle
from tests.rig.settings import NAME, Settings
from tests.rig.sites import Site


@pytest.fixture(scope="session")
def settings():
    if not (folder := os.environ.get("UPSTREAM")):
        pytest.skip("UPSTREAM names no folder of upstream's charts and images; see docs/rig.md")
    if os.geteuid() != 0:
        pytest.skip("the rig needs root: it runs a kubelet and containerd")
    return Settings(upstream=str(Path(folder).expanduser().resolve()), gpus=3)


@pytest.fixture(scope="session")
def real(settings, tmp_path_factory):
    with lifecycle.running(tmp_path_factory.mktemp("rig"), settings) as rig:
        site = Site(NAME, rig.directory, rig.inventory, enter=tuple(rig.command()))
        assert site.install() > 0
        yield site


@pytest.fixture(scope="session")
def real_report(real):
    return real.conform("--opt-in=reclaim")
