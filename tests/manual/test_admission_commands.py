"""The commands of the page on admission, as they are written there."""

import sys
from pathlib import Path

import pytest

from tests.manual.reader import Reader

pytestmark = pytest.mark.soak


def test_admitting_and_quarantining_in_a_lab(tmp_path):
    here = {"/tmp/lab": tmp_path / "lab"}
    with Reader(tmp_path) as reader:
        reader.path.insert(0, str(Path(sys.executable).parent))
        reader.callback(reader.shell, f"aliquot lab down --dir {tmp_path / 'lab'}")

        first = reader.type("docs/concepts/admission.md", "--node-admission", exits=[1], naming=here)
        second = reader.type("docs/concepts/admission.md", "nodes quarantine", naming=here)

    assert {"Proved gpu-1", "ProofFailed gpu-2"} <= set(first.splitlines())
    assert "Proved gpu-1" in second.splitlines()
