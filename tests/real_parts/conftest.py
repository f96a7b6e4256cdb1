import os
from pathlib import Path

import pytest

from tests.rig.upstream import Upstream


@pytest.fixture(scope="session")
def libvgpu(upstream):
    if not (library := upstream.folder / "libvgpu.so").exists():
        pytest.skip(f"{upstream.folder} holds no libvgpu.so; see docs/development/rig.md")
    return library


@pytest.fixture(scope="session")
def upstream():
    if not (folder := os.environ.get("UPSTREAM")):
        pytest.skip("UPSTREAM names no folder of upstream's charts and images; see docs/development/rig.md")
    return Upstream.read(Path(folder).expanduser().resolve())
