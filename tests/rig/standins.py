"""Builds the images that stand in for what needs hardware, under the names that the real chart asks for."""

import importlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from aliquot_lab.cuda.build import LIBRARY, library_dir
from tests.rig import host
from tests.rig.errors import run
from tests.rig.oci import PATH, Archive, Layer
from tests.rig.operands.commands import COMMANDS
from tests.rig.operands.driver import IMAGE_LIBRARIES
from tests.rig.settings import OS_ID, OS_VERSION, REGISTRY
from tests.rig.upstream import Chart, mirrored

PAUSE_IMAGE = f"{REGISTRY}/pause:rig"
VALIDATOR_IMAGE = "stand-in-validator"
"""The real validator shares the operator's image, which stays real, so its stand-in needs another name."""

_Config = dict[str, object]

_HERE = Path(__file__).parent
_NO_GPUS, _ALL_GPUS = "NVIDIA_VISIBLE_DEVICES=void", "NVIDIA_VISIBLE_DEVICES=all"


def build(target: Path, operator_charts: Iterable[Chart], driver_versions: Iterable[str]) -> None:
    """Write one archive with the pause image and the operands of these GPU Operator charts."""
    archive = Archive()
    shell = Layer()
    shell.busybox(host.program("busybox"))
    layers = [archive.add_layer(shell), archive.add_layer(_programs())]
    pause = ["sh", "-c", 'trap "exit 0" TERM INT; sleep 2147483647 & wait']
    archive.add_image(PAUSE_IMAGE, layers[:1], Env=[PATH], Entrypoint=pause)

    images = dict(image for chart in operator_charts for image in _operand_images(chart, driver_versions))
    for reference, config in images.items():
        archive.add_image(mirrored(reference, REGISTRY), layers, **config)
    archive.write(target)


def _operand_images(chart: Chart, driver_versions: Iterable[str]) -> Iterator[tuple[str, _Config]]:
    """Each image's name, and the settings that the real one has built in."""
    values = chart.document("values.yaml")
    driver = values["driver"]
    operands = [
        (driver["manager"], _NO_GPUS),
        (values["toolkit"], _NO_GPUS),
        (values["devicePlugin"], _ALL_GPUS),
        (values["gfd"], _ALL_GPUS),
        (values["validator"] | {"image": VALIDATOR_IMAGE, "version": chart.version}, _NO_GPUS),
    ]
    for operand, gpus in operands:
        yield "{repository}/{image}:{version}".format_map(operand), {"Env": [PATH, gpus]}
    for version in {driver["version"], *driver_versions}:
        reference = f"{driver['repository']}/{driver['image']}:{version}-{OS_ID}{OS_VERSION}"
        yield reference, {"Env": [PATH, _NO_GPUS, f"DRIVER_VERSION={version}"]}
    nfd_repository = chart.document("charts/node-feature-discovery/values.yaml")["image"]["repository"]
    nfd_version = chart.document("charts/node-feature-discovery/Chart.yaml")["appVersion"]
    yield f"{nfd_repository}:{nfd_version}", {"Env": [PATH], "User": "65534:65534"}


def _programs() -> Layer:
    layer = Layer()
    layer.python([_location("grpc").parent, _location("typing_extensions")])
    layer.copy(_HERE / "operands", "/opt/rig/tests/rig/operands", skip=lambda name: "__pycache__" in name)
    for command in COMMANDS:
        launcher = f'#!/bin/sh\nPYTHONPATH=/opt/rig exec python3 -u -m tests.rig.operands {command} "$@"\n'
        layer.text(f"/usr/bin/{command}", launcher, 0o755)
    layer.copy(library_dir() / LIBRARY, f"{IMAGE_LIBRARIES}/{LIBRARY}")
    with tempfile.TemporaryDirectory() as folder:
        nvml = Path(folder, "libnvidia-ml.so.1")
        run("cc", "-O2", "-Wall", "-shared", "-fPIC", _HERE / "nvml.c", "-o", nvml)
        layer.copy(nvml, f"{IMAGE_LIBRARIES}/{nvml.name}")
    return layer


def _location(module: str) -> Path:
    return Path(str(importlib.import_module(module).__file__))
