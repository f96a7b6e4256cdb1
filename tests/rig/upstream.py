"""Reads the user's folder of chart packages and image archives."""

import json
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tests.rig.errors import RigError
from tests.rig.oci import REFERENCE_ANNOTATION

CHART_REPOSITORIES = {
    "gpu-operator": "nvidia/cloud-native-charts/gpu-operator",
    "kai-scheduler": "kai-scheduler/kai-scheduler/kai-scheduler",
    "gpu-fractioning": "kai-scheduler/gpu-fractioning",
    "kai-resource-isolator": "projecthami/kai-resource-isolator",
}
_KAI_IMAGES = (
    "admission",
    "binder",
    "operator",
    "podgroupcontroller",
    "podgrouper",
    "queuecontroller",
    "resourcereservation",
    "scheduler",
)
PYTHON_IMAGE = "docker.io/library/python:3.13-slim"


@dataclass(frozen=True)
class Chart:
    package: Path
    name: str
    version: str

    @property
    def repository(self) -> str:
        """Where a mirror keeps this chart."""
        return CHART_REPOSITORIES[self.name]

    def document(self, path: str) -> Any:
        """A YAML file of the chart, such as values.yaml."""
        return yaml.safe_load(_member(self.package, f"{self.name}/{path}"))


@dataclass(frozen=True)
class Image:
    archive: Path
    reference: str


@dataclass(frozen=True)
class Upstream:
    folder: Path
    charts: list[Chart]
    images: list[Image]

    @classmethod
    def read(cls, folder: Path) -> "Upstream":
        if not folder.is_dir():
            raise RigError(
                f"{folder} is not a folder; docs/development/rig.md says what the upstream folder holds"
            )
        charts = [_read_chart(package) for package in sorted(folder.glob("*.tgz"))]
        return cls(folder, charts, [_read_image(archive) for archive in sorted(folder.glob("*.tar"))])

    def require(self, *, gpu_operator: str, kai_scheduler: str) -> None:
        """Name all that an install of these versions would miss: no pod could pull it later."""
        charts = {(chart.name, chart.version): chart for chart in self.charts}
        wanted_charts = [("gpu-operator", gpu_operator), ("kai-scheduler", kai_scheduler)]
        missing = [f"chart {' '.join(key)}" for key in wanted_charts if key not in charts]
        present = {image.reference for image in self.images}
        wanted_images = self.needed_images(gpu_operator=gpu_operator, kai_scheduler=kai_scheduler)
        missing += [f"image {reference}" for reference in wanted_images if reference not in present]
        if missing:
            raise RigError(
                f"{self.folder} lacks: {', '.join(missing)}. docs/development/rig.md says how to fetch them"
            )

    def needed_images(self, *, gpu_operator: str, kai_scheduler: str) -> list[str]:
        """Return the images that an install of these versions starts, as far as the folder's charts tell."""
        charts = {(chart.name, chart.version): chart for chart in self.charts}
        kai_images = list(_KAI_IMAGES)
        if kai := charts.get(("kai-scheduler", kai_scheduler)):
            kai_images.append(kai.document("values.yaml")["kaiConfigDeployer"]["image"]["name"])
        wanted_images = [
            PYTHON_IMAGE,
            f"nvcr.io/nvidia/gpu-operator:{gpu_operator}",
            *(f"ghcr.io/kai-scheduler/kai-scheduler/{name}:{kai_scheduler}" for name in kai_images),
        ]
        if operator := charts.get(("gpu-operator", gpu_operator)):
            wanted_images += _operand_images(operator)
        return wanted_images


def mirrored(reference: str, registry: str) -> str:
    """The name that a mirror gives an image: the same path under another host."""
    return f"{registry}/{reference.split('/', 1)[1]}"


def image_reference(values: Mapping[str, Any]) -> str:
    """Return the image that one component's section of the GPU Operator's values names."""
    return "{repository}/{image}:{version}".format_map(values)


def _operand_images(operator: Chart) -> list[str]:
    """Return the images of the toolkit, the device plugin, GFD and NFD that this chart deploys."""
    values = operator.document("values.yaml")
    nfd_repository = operator.document("charts/node-feature-discovery/values.yaml")["image"]["repository"]
    nfd_version = operator.document("charts/node-feature-discovery/Chart.yaml")["appVersion"]
    images = {image_reference(values[name]) for name in ("toolkit", "devicePlugin", "gfd")}
    return [*sorted(images), f"{nfd_repository}:{nfd_version}"]


def _read_chart(package: Path) -> Chart:
    for name in CHART_REPOSITORIES:
        if package.name.startswith(f"{name}-"):
            description = yaml.safe_load(_member(package, f"{name}/Chart.yaml"))
            return Chart(package, name, str(description["version"]))
    raise RigError(f"{package} is not named like a package of {', '.join(CHART_REPOSITORIES)}")


def _read_image(archive: Path) -> Image:
    manifests = json.loads(_member(archive, "index.json"))["manifests"]
    names = [manifest.get("annotations", {}).get(REFERENCE_ANNOTATION, "") for manifest in manifests]
    if len(names) != 1 or "/" not in names[0]:
        raise RigError(
            f"{archive} should hold one image under its full name, but holds {names}. "
            "Copy it with `skopeo copy docker://NAME oci-archive:FILE:NAME`"
        )
    return Image(archive, names[0])


def _member(archive: Path, name: str) -> bytes:
    try:
        with tarfile.open(archive) as tar:
            for entry in tar:
                if entry.name.removeprefix("./") == name and (file := tar.extractfile(entry)):
                    return file.read()
    except (OSError, EOFError, tarfile.TarError) as error:
        raise RigError(f"{archive} is not a readable tar file: {error}") from error
    raise RigError(f"{archive} holds no {name}")
