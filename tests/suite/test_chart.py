"""The chart gpu-conformance renders the namespace that each mode needs, and refuses bad values."""

import json
import subprocess

import pytest

from aliquot.cluster.proofs.store import SHARDS
from aliquot.helm.manifests import parse_manifests
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot_lab import binaries
from tests.suite.support import ROOT


def helm(*arguments):
    """Run a Helm command on the chart, and return its output. The last argument is the values."""
    *words, values = arguments
    command = [binaries.helm(), *words, ROOT / "charts/gpu-conformance", "--values", "-"]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def one_of(rendered, kind, name, namespace=None):
    """Return one object of the rendered chart, or None."""
    places = {
        (each["kind"], each["metadata"]["name"], each["metadata"].get("namespace")): each
        for each in parse_manifests(rendered)
    }
    return places.get((kind, name, namespace))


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

    namespace = one_of(rendered, "Namespace", NAMESPACE)
    wanted = {"pod-security.kubernetes.io/enforce": level, **values["namespaceLabels"]}
    assert namespace["metadata"]["labels"].items() >= wanted.items()
    assert "pods/exec" in rendered


@pytest.mark.parametrize(
    ("values", "namespaces"),
    [
        ({}, ["gpu-fractioning"]),
        ({"gpuOperatorNamespace": "nvidia"}, ["gpu-fractioning", "nvidia"]),
        ({"gpuOperatorNamespace": "gpu", "enforcerNamespace": "gpu"}, ["gpu"]),
    ],
    ids=["no-cluster", "named", "shared"],
)
def test_the_chart_grants_the_pod_proxy_only_in_namespaces_that_are_known_to_exist(values, namespaces):
    rendered = parse_manifests(helm("template", {"sharingMode": "NvFractions", **values}))

    roles = [each for each in rendered if "pods/proxy" in str(each.get("rules"))]

    assert [role["metadata"]["namespace"] for role in roles] == namespaces


def test_the_chart_grants_the_record_of_proofs_by_name_and_keeps_its_namespace():
    values = {"sharingMode": "NvFractions"}
    elsewhere, at_home = helm("template", values), helm("template", "--namespace", SYSTEM_NAMESPACE, values)

    (rule,) = one_of(at_home, "Role", NAMESPACE, SYSTEM_NAMESPACE)["rules"]
    assert tuple(rule["resourceNames"]) == SHARDS
    assert one_of(at_home, "Namespace", SYSTEM_NAMESPACE) is None
    kept = one_of(elsewhere, "Namespace", SYSTEM_NAMESPACE)["metadata"]["annotations"]
    assert kept == {"helm.sh/resource-policy": "keep"}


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


@pytest.mark.parametrize(
    ("values", "version", "is_granted"),
    [
        ({"sharingMode": "NvFractions"}, "v1.30.2-eks-1", True),
        ({"sharingMode": "NvFractions"}, "v1.29.9", False),
        ({"sharingMode": "HamiCore", "dryRunsEverywhere": False}, "v1.34.0", False),
        ({"sharingMode": "NonMemoryEnforced"}, "v1.34.0", False),
    ],
)
def test_pods_may_be_created_everywhere_only_under_the_policy(values, version, is_granted):
    rendered = parse_manifests(helm("template", "--kube-version", version, values))

    rules = [rule for each in rendered if each["kind"] == "ClusterRole" for rule in each["rules"]]
    assert any("pods" in rule["resources"] and "create" in rule["verbs"] for rule in rules) is is_granted
    assert any(each["kind"] == "ValidatingAdmissionPolicyBinding" for each in rendered) is is_granted
