"""The parts of the rig that need neither root nor upstream: how it reads and refuses its input."""

import io
import tarfile

import hypothesis
import pytest
from hypothesis import strategies as st

from tests.rig.errors import RigError
from tests.rig.oci import Archive, Layer
from tests.rig.operands.protobuf import field, values
from tests.rig.runtime import visible_gpus
from tests.rig.upstream import PYTHON_IMAGE, Upstream, mirrored


def write_image(path, reference):
    archive = Archive()
    archive.add_image(reference, [archive.add_layer(Layer())])
    archive.write(path)


def write_chart(folder, name, version):
    with tarfile.open(folder / f"{name}-{version}.tgz", "w:gz") as package:
        entry = tarfile.TarInfo(f"{name}/Chart.yaml")
        content = f"name: {name}\nversion: {version}\n".encode()
        entry.size = len(content)
        package.addfile(entry, io.BytesIO(content))


def test_a_folder_is_told_all_that_it_lacks_and_nothing_that_it_has(tmp_path):
    write_image(tmp_path / "any-name.tar", PYTHON_IMAGE)
    write_chart(tmp_path, "gpu-operator", "v26.7.0")
    with pytest.raises(RigError) as refusal:
        Upstream.read(tmp_path).require(gpu_operator="v26.7.0", kai_scheduler="v0.17.0")
    message = str(refusal.value)
    assert "chart kai-scheduler v0.17.0" in message
    assert "image ghcr.io/kai-scheduler/kai-scheduler/binder:v0.17.0" in message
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


@pytest.mark.parametrize(
    ("variable", "expected"),
    [("", []), ("void", []), ("all", ["GPU-a", "GPU-b"]), ("GPU-b", ["GPU-b"]), ("1,0", ["GPU-b", "GPU-a"])],
)
def test_the_runtime_shows_only_the_cards_that_are_named(variable, expected):
    assert visible_gpus(variable, ["GPU-a", "GPU-b"]) == expected


def test_the_runtime_refuses_a_cdi_name_as_one_without_cdi_does():
    with pytest.raises(ValueError, match="unknown device"):
        visible_gpus("k8s.device-plugin.nvidia.com/gpu=GPU-a", ["GPU-a"])


def test_a_field_is_encoded_as_protobuf_specifies():
    assert field(2, "x" * 150) == b"\x12\x96\x01" + b"x" * 150


@hypothesis.settings(derandomize=True, max_examples=50)
@hypothesis.given(st.lists(st.tuples(st.sampled_from([1, 2, 300]), st.binary(max_size=400))))
def test_fields_survive_the_round_trip(fields):
    message = b"".join(field(number, value) for number, value in fields)
    assert list(values(message, 300)) == [value for number, value in fields if number == 300]
