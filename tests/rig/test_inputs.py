"""The parts of the rig that need neither root nor upstream: how it reads and refuses its input."""

import io
import tarfile

import pytest
import yaml

from tests.rig.errors import RigError
from tests.rig.host import require_containerd_2
from tests.rig.oci import Archive, Layer
from tests.rig.upstream import PYTHON_IMAGE, Upstream, mirrored


def write_image(path, reference):
    archive = Archive()
    archive.add_image(reference, [archive.add_layer(Layer())])
    archive.write(path)


def write_operator_chart(folder, version):
    plugin = {"repository": "nvcr.io/nvidia", "image": "k8s-device-plugin", "version": "v0.20.0"}
    toolkit = {"repository": "nvcr.io/nvidia/k8s", "image": "container-toolkit", "version": "v1.20.0"}
    documents = {
        "Chart.yaml": {"name": "gpu-operator", "version": version},
        "values.yaml": {"toolkit": toolkit, "devicePlugin": plugin, "gfd": plugin},
        "charts/node-feature-discovery/Chart.yaml": {"appVersion": "v0.19.0"},
        "charts/node-feature-discovery/values.yaml": {"image": {"repository": "registry.k8s.io/nfd/nfd"}},
    }
    with tarfile.open(folder / f"gpu-operator-{version}.tgz", "w:gz") as package:
        for path, document in documents.items():
            entry, content = tarfile.TarInfo(f"gpu-operator/{path}"), yaml.safe_dump(document).encode()
            entry.size = len(content)
            package.addfile(entry, io.BytesIO(content))


def test_a_folder_is_told_all_that_it_lacks_and_nothing_that_it_has(tmp_path):
    write_image(tmp_path / "any-name.tar", PYTHON_IMAGE)
    write_operator_chart(tmp_path, "v26.7.0")
    with pytest.raises(RigError) as refusal:
        Upstream.read(tmp_path).require(gpu_operator="v26.7.0", kai_scheduler="v0.17.0")
    message = str(refusal.value)
    assert "chart kai-scheduler v0.17.0" in message
    assert "image ghcr.io/kai-scheduler/kai-scheduler/binder:v0.17.0" in message
    for operand in ("container-toolkit:v1.20.0", "k8s-device-plugin:v0.20.0", "nfd/nfd:v0.19.0"):
        assert message.count(operand) == 1
    assert "chart gpu-operator" not in message
    assert PYTHON_IMAGE not in message


def test_an_image_saved_without_its_name_is_refused_with_the_right_command(tmp_path):
    write_image(tmp_path / "python.tar", "3.13-slim")
    with pytest.raises(RigError, match=r"python\.tar .* oci-archive:FILE:NAME"):
        Upstream.read(tmp_path)


@pytest.mark.parametrize("name", ["binder.tar", "kai-scheduler-v0.17.0.tgz"])
def test_a_broken_download_is_named(tmp_path, name):
    (tmp_path / name).write_text("<html>429</html>")
    with pytest.raises(RigError, match=f"{name} is not a readable tar file"):
        Upstream.read(tmp_path)


def test_a_mirror_replaces_only_the_host():
    assert mirrored("nvcr.io/nvidia/k8s/toolkit:v1", "mirror:5000") == "mirror:5000/nvidia/k8s/toolkit:v1"


@pytest.mark.parametrize("version", ["1.6.20~ds1 1.6.20~ds1-1+deb12u1", "v1.7.27 05044ec0", "unknown"])
def test_a_containerd_before_2_is_refused_with_what_it_said(version):
    with pytest.raises(RigError, match="needs containerd 2 or later") as refusal:
        require_containerd_2(f"containerd github.com/containerd/containerd {version}\n")
    assert version in str(refusal.value)


@pytest.mark.parametrize("version", ["2.1.9+unknown", "v2.0.0 207ad711"])
def test_containerd_2_is_accepted(version):
    assert require_containerd_2(f"containerd github.com/containerd/containerd/v2 {version}\n") is None
