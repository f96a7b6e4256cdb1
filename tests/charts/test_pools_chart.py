"""charts/gpu-pools under plain Helm, with the values that aliquot gives it and with a user's own."""

import json
import math
import subprocess

import pytest
import yaml

from aliquot import __version__
from aliquot.helm.manifests import parse_manifests
from aliquot.resources import CHARTS
from aliquot.suite.pods.manifests import NAMESPACE, RUN_LABEL
from aliquot.upstream.node_labels import PROFILE_LABEL
from aliquot.values import time_slicing
from aliquot_lab import binaries
from tests.inventory.pools import DEV, SCALED, WHOLE

CHART = CHARTS / "gpu-pools"


@pytest.fixture(scope="module", params=[3, 4], ids="helm{}".format)
def template(request):
    command = [binaries.helm(request.param), "template", "gpu-pools", CHART, "--values=-"]
    return lambda values: subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def rendered(template, values, kind):
    done = template(values)
    assert done.returncode == 0, done.stderr
    return [each for each in parse_manifests(done.stdout) if each["kind"] == kind]


def test_one_replica_count_makes_the_profile_and_the_overlays(user, template):
    variables = {"pools": [WHOLE, SCALED], "platform": "eks", "node_image": "standard"}
    config = user.values("gpu_operator", **variables)["devicePlugin"]["config"]
    overlays = rendered(template, user.values("gpu_pools", **variables), "NodeOverlay")

    ((profile, text),) = config.pop("data").items()
    assert config == {"create": True, "name": "aliquot-time-slicing"}  # a default would slice every node
    assert time_slicing.replicas_in(text) == 4
    slices = {}
    for overlay in overlays:
        required = {each["key"]: each["values"] for each in overlay["spec"]["requirements"]}
        (gpus,) = required.pop("karpenter.k8s.aws/instance-gpu-count")
        assert required == {PROFILE_LABEL: [profile]}
        slices[gpus] = int(overlay["spec"]["capacity"]["nvidia.com/gpu"])
    assert slices == {"1": 4, "4": 16}
    assert math.ceil(10 / slices["1"]) == 3


def test_the_chart_has_the_same_profiles_for_an_operator_that_is_not_ours(user, template):
    pools = [DEV, DEV | {"name": "tiny", "selector": {"pool": "tiny"}, "replicas": 10}]
    ours = user.values("gpu_operator", pools=pools)["devicePlugin"]["config"]["data"]
    theirs = user.values("gpu_pools", pools=pools, gpu_operator_ownership="verify")

    (config_map,) = rendered(template, theirs, "ConfigMap")
    assert config_map["metadata"]["name"] == time_slicing.CHARTS_PROFILES
    assert {name: json.loads(text) for name, text in config_map["data"].items()} == {
        name: json.loads(text) for name, text in ours.items()
    }
    assert rendered(template, user.values("gpu_pools", pools=pools), "ConfigMap") == []


def test_pools_with_one_profile_share_an_overlay(template):
    one = DEV | {"karpenter": {"gpu_counts": [1]}}
    pools = [one, one | {"name": "other", "selector": {"pool": "other"}}]
    assert len(rendered(template, {"pools": pools}, "NodeOverlay")) == 1


@pytest.mark.parametrize(("labels", "is_refused"), [((), True), ((0,), True), ((1,), True), ((0, 1), False)])
def test_pools_with_one_profile_and_other_node_sizes_each_need_a_count_label(template, labels, is_refused):
    pools = [
        DEV | {"karpenter": {"gpu_counts": [1]}},
        DEV | {"name": "big", "selector": {"pool": "big"}, "karpenter": {"gpu_counts": [4]}},
    ]
    for index in labels:
        pools[index]["karpenter"]["gpu_count_label"] = "example.dev/gpus"

    done = template({"pools": pools})
    assert (done.returncode != 0, "each needs a gpu_count_label" in done.stderr) == (is_refused, is_refused)


def test_the_policy_passes_over_the_stack_wherever_it_is_put(user, template):
    kai = {"global": {"resourceReservation": {"namespace": "held"}}}
    variables = {
        "gpu_operator_namespace": "nvidia",
        "kai_scheduler_values": kai,
        "pool_policy_exempt": ["007"],
    }
    values = user.values("gpu_pools", pool_policy="warn", **variables)

    (policy,) = rendered(template, values, "ValidatingAdmissionPolicy")
    (exempt,) = policy["spec"]["matchConstraints"]["namespaceSelector"]["matchExpressions"]
    assert set(exempt["values"]) == {"nvidia", "held", "kai-scale-adjust", "aliquot-system", NAMESPACE, "007"}
    assert RUN_LABEL in policy["spec"]["matchConditions"][0]["expression"]


def test_a_bare_off_in_yaml_is_off(user, template):
    assert user.values("gpu_pools", pool_policy=False)["policy"] == {"action": "off"}
    assert rendered(template, {"policy": {"action": False}}, "ValidatingAdmissionPolicy") == []


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"pools": [{"name": "a", "kind": "time_sliced"}]}, "schema"),
        ({"pools": [DEV | {"replicas": 1}]}, "schema"),
        ({"pools": [WHOLE | {"replicas": 2}]}, "schema"),
        ({"pools": [WHOLE | {"kind": "shared"}]}, "schema"),
        ({"pools": [WHOLE | {"selector": {"pool": "a') || ('"}}]}, "schema"),
        ({"policy": {"action": "deny"}}, "schema"),
        ({"pool": []}, "schema"),
        ({"pools": [DEV, WHOLE | {"name": "dev"}]}, "already a pool named dev"),
        ({"pools": [DEV, DEV | {"name": "copy"}]}, "the same selector as dev"),
        ({"pools": [SCALED]}, "needs a gpu_count_label"),
        ({"pools": [DEV, WHOLE | {"selector": {}}], "policy": {"action": "warn"}}, "needs a selector"),
    ],
)
def test_the_chart_rejects_bad_values(template, values, expected):
    done = template(values)
    assert done.returncode != 0
    assert expected in done.stderr


def test_the_chart_has_the_packages_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["version"] == __version__
