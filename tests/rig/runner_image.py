"""The runner's image: the OCI archive that RUNNER_IMAGE names, which a builder made from the Containerfile.

Without one, an image with the same packages is assembled from this interpreter, which needs no builder or network.
"""

import os
import shutil
import sysconfig
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from tests.rig import keeper
from tests.rig.errors import run
from tests.rig.lifecycle import ROOT
from tests.rig.oci import PATH, Archive, Layer
from tests.rig.settings import REGISTRY, Files
from tests.rig.sites import Site

IMAGE = f"{REGISTRY}/aliquot:rig"


def load(site: Site) -> None:
    """Import the image into the node's containerd."""
    archive = site.directory / "runner.tar"
    if built := os.environ.get("RUNNER_IMAGE"):
        shutil.copy(built, archive)
    else:
        _build(archive)
    (holder,) = keeper.children(keeper.running(Files(site.directory)) or 0)
    on_node = ("nsenter", f"--target={holder}", "--mount", "--pid")
    run(
        *on_node,
        "ctr",
        "--namespace=k8s.io",
        "images",
        "import",
        *[f"--index-name={IMAGE}"] * bool(built),
        archive,
    )
    archive.unlink()


def _build(target: Path) -> None:
    layer, library = Layer(), sysconfig.get_path("stdlib")
    layer.python([ROOT / "src/aliquot", *_dependencies()])
    for folder in ("charts", "conformance", "pins"):
        layer.copy(ROOT / folder, f"{library}/ansible_collections/aliquot/gpu/{folder}")
    archive = Archive()
    settings = {"Env": [PATH, "HOME=/tmp", "LC_ALL=C.UTF-8"], "User": "65532:65532", "WorkingDir": "/tmp"}
    archive.add_image(IMAGE, [archive.add_layer(layer)], Entrypoint=["python3", "-m", "aliquot"], **settings)
    archive.write(target)


def _dependencies() -> list[Path]:
    """What `pip install aliquot` brings, and no extra."""
    found: set[Path] = set()
    waiting, seen = ["aliquot"], set()
    while waiting:
        if (package := metadata.distribution(waiting.pop())).name in seen:
            continue
        seen.add(package.name)
        needs = map(Requirement, package.requires or [])
        waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
        if package.name != "aliquot":
            tops = {file.parts[0] for file in package.files or []} - {"..", "__pycache__"}
            found |= {Path(str(package.locate_file(top))) for top in tops}
    return sorted(found)
