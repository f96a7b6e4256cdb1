"""Builds the images that stand in for the driver's, under the names that the real chart asks for."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from aliquot_lab.cuda.build import library_dir
from tests.rig import host
from tests.rig.errors import run
from tests.rig.oci import PATH, Archive, Layer
from tests.rig.operands.commands import COMMANDS
from tests.rig.operands.driver import LIBRARIES, LIBRARY_FOLDER, NVIDIA_SMI
from tests.rig.settings import OS_ID, OS_VERSION, REGISTRY
from tests.rig.upstream import Chart, image_reference, mirrored

PAUSE_IMAGE = f"{REGISTRY}/pause:rig"

_Config = dict[str, object]

_HERE = Path(__file__).parent
_NO_GPUS = "NVIDIA_VISIBLE_DEVICES=void"


def build(target: Path, operator_charts: Iterable[Chart], driver_versions: Iterable[str]) -> None:
    """Write one archive with the pause image and the driver images of these GPU Operator charts."""
    archive = Archive()
    shell = Layer()
    shell.busybox(host.program("busybox"))
    layers = [archive.add_layer(shell), archive.add_layer(_programs())]
    pause = ["sh", "-c", 'trap "exit 0" TERM INT; sleep 2147483647 & wait']
    archive.add_image(PAUSE_IMAGE, layers[:1], Env=[PATH], Entrypoint=pause)

    images = dict(image for chart in operator_charts for image in _driver_images(chart, driver_versions))
    for reference, config in images.items():
        archive.add_image(mirrored(reference, REGISTRY), layers, **config)
    archive.write(target)


def _driver_images(chart: Chart, driver_versions: Iterable[str]) -> Iterator[tuple[str, _Config]]:
    """Yield each image's name, and the settings that the real one has built in."""
    driver = chart.document("values.yaml")["driver"]
    yield image_reference(driver["manager"]), {"Env": [PATH, _NO_GPUS]}
    for version in {driver["version"], *driver_versions}:
        reference = image_reference(driver | {"version": f"{version}-{OS_ID}{OS_VERSION}"})
        yield reference, {"Env": [PATH, _NO_GPUS, f"DRIVER_VERSION={version}"]}


def _programs() -> Layer:
    layer = Layer()
    layer.python()
    layer.copy(_HERE / "operands", "/opt/rig/tests/rig/operands", skip=lambda name: "__pycache__" in name)
    for command in COMMANDS:
        launcher = f'#!/bin/sh\nPYTHONPATH=/opt/rig exec python3 -u -m tests.rig.operands {command} "$@"\n'
        layer.text(f"/usr/bin/{command}", launcher, 0o755)
    for name in LIBRARIES:
        layer.copy(library_dir() / name, str(LIBRARY_FOLDER / name))
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, NVIDIA_SMI.name)
        run("cc", "-O2", "-Wall", _HERE / "nvidia_smi.c", library_dir() / "libnvidia-ml.so.1", "-o", program)
        layer.copy(program, str(NVIDIA_SMI))
    return layer
