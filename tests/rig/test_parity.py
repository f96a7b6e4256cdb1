"""The lab's stand-in for KAI must write what the real one writes. Where they differ, the lab is wrong."""

from types import SimpleNamespace

import pytest

from aliquot_lab import lifecycle as lab_lifecycle
from aliquot_lab.shapes import NodeShape
from tests.rig.inventory import queues
from tests.rig.observations import REFUSED, TOPICS, observe
from tests.rig.sites import Site


@pytest.fixture(scope="session")
def lab(settings, tmp_path_factory):
    """What a lab showed at the rig's pins and in its mode. The lab itself is gone again."""
    directory = tmp_path_factory.mktemp("lab")
    nodes = [NodeShape("cpu-1"), NodeShape("gpu-1", gpus=settings.gpus)]
    with lab_lifecycle.running(directory, mode=settings.mode, pins=settings.pins, nodes=nodes) as running:
        site = Site("lab", directory, running.inventory).with_variables(
            "parity", aliquot_queues=queues(settings)
        )
        site.install()
        return SimpleNamespace(seen=observe(site), report=site.conform("--opt-in=reclaim"))


@pytest.fixture(scope="module")
def seen_on_real(real):
    return observe(real)


@pytest.mark.parametrize("topic", TOPICS)
def test_the_stand_in_writes_what_kai_writes(lab, seen_on_real, topic):
    assert lab.seen[topic] == seen_on_real[topic]


def test_it_is_kai_that_refuses_the_bad_requests(seen_on_real):
    for name in REFUSED:
        assert '"admission.kai-scheduler.svc" denied' in seen_on_real[f"{name}/refusal"]


def test_every_check_has_the_same_outcome(lab, real_report):
    def outcomes(report):
        return {(check["id"], check["outcome"]) for check in report["checks"]}

    assert real_report["checks"]
    assert outcomes(lab.report) == outcomes(real_report)
