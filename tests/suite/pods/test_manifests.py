"""A probe's manifest names its container, and keeps an autoscaler from removing its node."""

import pytest

from aliquot.suite.pods import manifests
from aliquot.suite.pods.probe_specs import HALF_GPU, NO_GPU, WHOLE_GPU, ProbeSpec, container_key

NAME = "gpu-fraction-container-name"
KEEP = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


@pytest.fixture
def build(memory):
    made = manifests.ProbeManifests(memory.spec(), "abc", 60)
    return lambda probe_spec: made.pod(probe_spec, "p")


def add_fraction(pod):
    pod["metadata"]["annotations"]["gpu-memory"] = "1024"


@pytest.mark.parametrize(
    ("probe_spec", "named"),
    [
        (HALF_GPU, "probe"),
        (ProbeSpec("keys", {container_key("gpu-memory.request"): "4Gi"}), "probe"),
        (ProbeSpec("edited", edit=add_fraction), "probe"),
        (ProbeSpec("chosen", {"gpu-fraction": "0.5", NAME: "other"}), "other"),
        (ProbeSpec("others", {container_key("gpu-memory.request", "other"): "4Gi"}), None),
        (WHOLE_GPU, None),
        (NO_GPU, None),
    ],
    ids=lambda each: getattr(each, "name", None),
)
def test_a_fraction_names_its_container(build, probe_spec, named):
    assert build(probe_spec)["metadata"]["annotations"].get(NAME) == named


def test_only_pods_that_expire_keep_their_node(build):
    def marks(workload):
        return workload["spec"]["template"]["metadata"]["annotations"]

    assert build(WHOLE_GPU)["metadata"]["annotations"].items() >= KEEP.items()
    assert marks(manifests.gang(build(HALF_GPU), 2)).items() >= KEEP.items()
    assert not marks(manifests.deployment(build(HALF_GPU), 2)).keys() & KEEP.keys()
