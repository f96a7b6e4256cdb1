"""`aliquot why` names the cause in cases from public bug reports. Each file links to its report."""

import json
from pathlib import Path

import pytest

from aliquot.cli import main
from tests.naming import names

FOLDER = Path(__file__).with_name("reports")
# Each report's cause, and the fact that explains it, which the first cause must name.
REPORTS = {
    "lost-gpu": ("kubelet-refused", "GPU is lost"),
    "node-rebooted": ("kubelet-refused", "no healthy devices"),
    "placed-before-the-plugin": ("kubelet-refused", "capacity: 0"),
    "two-containers-one-gpu": ("request-too-large", "2 GPUs"),
    "memory-request-without-discovery": ("gpu-memory-label-missing", "nvidia.com/gpu.memory"),
    "second-reservation-refused": ("reservation-pods-failed", "UnexpectedAdmissionError"),
    "node-never-registers": ("node-stuck", "not registered"),
    "claim-cannot-be-prepared": ("claim-not-prepared", "could not find the requested resource"),
    "driver-validation-crashes": ("gpus-not-offered", "driver-validation"),
    "only-device-is-claimed": ("claim-has-no-device", "team/holder"),
}


@pytest.mark.parametrize("path", sorted(FOLDER.iterdir()), ids=lambda path: path.stem)
def test_the_first_cause_names_what_explains_the_report(path, capsys):
    cause, fact = REPORTS[path.stem]
    target = "team/deployment/work" if "kind: Deployment" in path.read_text() else "team/work"

    code = main(["why", target, "--from", str(path), "--json"])

    first = json.loads(capsys.readouterr().out)["causes"][0]
    assert (code, first["id"]) == (1, cause)
    assert names([first["summary"], *first["evidence"]], fact), first
