"""Packages the lab's stand-in for the HAMi isolator so that it runs in real pods, around a real libvgpu.so."""

import gzip
import io
import tarfile
import tempfile
from pathlib import Path

import yaml

import aliquot_lab
from aliquot_lab.charts.packaging import default_values, package
from aliquot_lab.charts.releases import RELEASES, Release
from aliquot_lab.cuda import preload
from aliquot_lab.pki import Authority
from tests.rig import host
from tests.rig.errors import RigError
from tests.rig.oci import PATH, Archive, Layer, add_bytes
from tests.rig.operands.isolator import CERTIFICATES, COMMANDS, LIBRARY
from tests.rig.upstream import Upstream

CHART = NAMESPACE = "kai-resource-isolator"


def build(folder: Path, upstream: Upstream, version: str) -> None:
    """Write the stand-in's chart and images into a folder that has the layout of the upstream folder."""
    if not (library := upstream.folder / LIBRARY.name).exists():
        raise RigError(
            f"{upstream.folder} lacks {LIBRARY.name}, which HamiCore needs. docs/development/rig.md says where it is"
        )
    (release,) = (each for each in RELEASES if (each.name, each.version) == (CHART, version))
    (folder / f"{CHART}-{version}.tgz").write_bytes(_chart(release))
    values, layer = default_values(release), _programs(preload.checked(library))
    for name, image in (("isolator", values["image"]), ("certgen", values["tls"]["patch"]["imageNew"])):
        archive = Archive()
        archive.add_image(
            "{registry}/{repository}:{tag}".format_map(image), [archive.add_layer(layer)], Env=[PATH]
        )
        archive.write(folder / f"{name}.tar")


def _chart(release: Release) -> bytes:
    """Return the lab's chart, with the rights that its hooks need on a real node."""
    hook = {"helm.sh/hook": "pre-install,pre-upgrade", "helm.sh/hook-weight": "-1"}
    common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": CHART, "annotations": hook}}
    rules = [
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]},
        {
            "apiGroups": ["admissionregistration.k8s.io"],
            "resources": ["mutatingwebhookconfigurations"],
            "verbs": ["get", "patch"],
        },
    ]
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": CHART},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": NAMESPACE}],
    }
    rights = [
        common | {"kind": "ClusterRole", "rules": rules},
        common | {"kind": "ClusterRoleBinding"} | binding,
    ]
    chart = io.BytesIO(gzip.decompress(package(release)))
    with tarfile.open(fileobj=chart, mode="a") as tar:
        add_bytes(tar, f"{CHART}/templates/rights.yaml", yaml.safe_dump_all(rights).encode())
    return gzip.compress(chart.getvalue())


def _programs(library: Path) -> Layer:
    layer = Layer()
    layer.busybox(host.program("busybox"))
    layer.python()
    packages = {
        "tests/rig/operands": Path(__file__).parent / "operands",
        "aliquot_lab": Path(aliquot_lab.__file__).parent,
    }
    for name, source in packages.items():
        layer.copy(source, f"/opt/rig/{name}", skip=lambda path: "__pycache__" in path)
    for command in COMMANDS:
        launcher = (
            f'#!/bin/sh\nPYTHONPATH=/opt/rig exec python3 -u -m tests.rig.operands.isolator {command} "$@"\n'
        )
        layer.text(f"/usr/bin/{command}", launcher, 0o755)
    layer.copy(library, str(LIBRARY))
    with tempfile.TemporaryDirectory() as folder:
        authority = Authority(Path(folder), CHART)
        pair = authority.issue("webhook", hosts=[f"{CHART}-webhook.{NAMESPACE}.svc"])
        for name, file in (("ca.crt", authority.cert), ("tls.crt", pair.cert), ("tls.key", pair.key)):
            layer.copy(file, str(CERTIFICATES / name))
    return layer
