"""The chart gpu-conformance renders the namespace that each mode needs, and refuses bad values."""

import json
import subprocess

import pytest
import yaml

from aliquot_lab import binaries
from tests.suite.support import ROOT


def helm(*arguments):
    """Run a Helm command on the chart, and return its output. The last argument is the values."""
    *words, values = arguments
    command = [binaries.helm(), *words, ROOT / "charts/gpu-conformance", "--values", "-"]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("mode", "level"), [("HamiCore", "privileged"), ("NvFractions", "restricted"), ("Disabled", "restricted")]
)
def test_the_chart_lints_and_sets_the_pod_security_that_the_mode_needs(mode, level):
    values = {
        "sharingMode": mode,
        "optIn": {"exec": True},
        "namespaceLabels": {"team": "{{ .Chart.Name }}: 1"},
    }
    helm("lint", "--strict", values)

    rendered = helm("template", values)

    (namespace,) = (each for each in yaml.safe_load_all(rendered) if each["kind"] == "Namespace")
    assert namespace["metadata"]["labels"] == {
        "pod-security.kubernetes.io/enforce": level,
        **values["namespaceLabels"],
    }
    assert "pods/exec" in rendered


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({}, "sharingMode"),
        ({"sharingMode": "HamiCore", "optin": {}}, "optin"),
        ({"sharingMode": "HamiCore", "subjects": [{"kind": "ServiceAccount", "name": "ci"}]}, "namespace"),
    ],
)
def test_the_chart_refuses_bad_values(values, named):
    with pytest.raises(AssertionError, match=named):
        helm("template", values)
