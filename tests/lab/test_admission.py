"""The stand-in's admission rules, by KAI version, without a cluster."""

import pytest

from aliquot_lab.standins.kai import admission, rules
from aliquot_lab.standins.webhooks import Denied
from tests.lab.driver import kai_pod

V17, V18, V19 = (0, 17, 0), (0, 18, 9), (0, 19, 0)
KEY = "nvidia.com/container.main."
REQUEST, LIMIT = KEY + "gpu-memory.request", KEY + "gpu-memory.limit"
PORTION = "kai.scheduler/container.main.gpu-memory.portion.limit"
HALF = {"gpu-fraction": "0.5"}
WHOLE = {"resources": {"limits": {"nvidia.com/gpu": "1"}}}

# Annotations, whether it also asks for a whole GPU, and the refusal in v0.17 and in v0.18; None is accepted.
CASES = [
    (HALF, False, None, None),
    ({"gpu-fraction": "5e-1"}, False, None, None),
    ({"gpu-fraction": "1"}, False, "smaller than 1.0", "smaller than 1.0"),
    ({"gpu-fraction": " 0.5"}, False, "smaller than 1.0", "smaller than 1.0"),
    ({"gpu-fraction": "NaN"}, False, "must be a float written with", "smaller than 1.0"),
    ({"gpu-memory": "0"}, False, "positive integer", "positive integer"),
    (HALF | {"gpu-fraction-num-devices": "0"}, False, "fraction count", "fraction count"),
    ({"gpu-fraction-num-devices": "2"}, False, "multiple fractional", "multiple fractional"),
    (HALF, True, "cannot have both", "cannot have both"),
    ({"gpu-memory": "1"}, True, "both GPU and GPU memory", "cannot have both"),
    (HALF | {"gpu-memory": "1"}, False, "both GPU and GPU memory", "both gpu-fraction and GPU memory"),
    ({"mps": "true"}, False, "MPS is only supported", None),
    ({REQUEST: "1Gi", LIMIT: "2Gi"}, False, None, None),
    ({REQUEST: "2Gi", LIMIT: "1Gi"}, False, None, "greater than limit"),
    ({REQUEST: "2GB"}, False, None, "valid Kubernetes memory quantity"),
    ({REQUEST: "1Gi", REQUEST.replace("main", "other"): "1Gi"}, False, None, "multiple containers"),
    ({REQUEST.replace("main", "other"): "1Gi"}, False, None, "not found in pod spec"),
    ({REQUEST: "1Gi", "gpu-fraction-container-name": "other"}, False, None, "does not match container name"),
    ({KEY + "gpu-memory": "1Gi"}, False, None, "invalid NvFractions annotation key"),
    (HALF | {KEY + "gpu-compute.mode": "time-sharing"}, False, None, "invalid NvFractions compute mode"),
    (HALF | {LIMIT: "30Gi"}, False, None, "cannot combine"),
    ({"gpu-memory": "1024", REQUEST: "2Gi"}, False, None, "does not match gpu-memory"),
    (HALF | {PORTION: "0.75"}, False, None, None),
    ({PORTION: "0.75"}, False, None, "can only be used together with"),
    (HALF | {PORTION: "0.5"}, False, None, "must be greater than"),
    (HALF | {PORTION: "0.750001"}, False, None, "at most 5 digits"),
]


@pytest.mark.parametrize(("annotations", "whole", "in_17", "in_18"), CASES)
@pytest.mark.parametrize("version", [V17, V18, V19])
def test_each_rule(annotations, whole, in_17, in_18, version):
    pod = kai_pod("pod", annotations, container=WHOLE if whole else None)
    if fragment := in_17 if version == V17 else in_18:
        with pytest.raises(Denied, match=fragment):
            rules.check_request(pod, version, is_update=False)
    else:
        rules.check_request(pod, version, is_update=False)


@pytest.mark.parametrize(
    ("annotations", "fragment"),
    [
        (HALF | {"gpu-fraction.limit": "0.7"}, None),
        ({"gpu-memory": "4096", "gpu-memory.limit": "4Gi"}, None),
        ({"gpu-fraction.limit": "0.7"}, "can only be used together with"),
        (HALF | {"gpu-memory.limit": "8Gi"}, "can only be used together with"),
        (HALF | {"gpu-fraction.limit": "0.4"}, "must be greater than"),
        (HALF | {"gpu-fraction.limit": "1"}, "smaller than 1.0"),
        (HALF | {"gpu-fraction.limit": "0.700001"}, "at most 5 digits"),
        ({"gpu-memory": "4096", "gpu-memory.limit": "8192"}, "with a unit"),
        ({"gpu-memory": "4096", "gpu-memory.limit": "2Gi"}, "must not be smaller than"),
        (HALF | {"gpu-fraction.limit": "0.7", PORTION: "0.8"}, "conflicts with"),
    ],
)
def test_the_short_limits_are_read_from_v0_19(annotations, fragment):
    pod = kai_pod("pod", dict(annotations))
    rules.check_request(pod, V18, is_update=False)

    def admit():
        admission.restate_limits(pod, "main")
        rules.check_request(pod, V19, is_update=False)

    if fragment:
        with pytest.raises(Denied, match=fragment):
            admit()
    else:
        admit()
        assert {LIMIT, PORTION} & pod["metadata"]["annotations"].keys()
