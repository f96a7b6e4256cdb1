"""The lab's stand-in for KAI must write what the real one writes. Where they differ, the lab is wrong."""

from types import SimpleNamespace

import pytest

from aliquot_lab import lifecycle as lab_lifecycle
from aliquot_lab.shapes import NodeShape
from tests.rig import visible_devices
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
        shown = SimpleNamespace(seen=observe(site), report=site.conform("--opt-in=reclaim"))
        shown.admitted = {False: visible_devices.observe(site), True: visible_devices.observe(blocking(site))}
        return shown


def blocking(site):
    """Turn on KAI's blockNvidiaVisibleDevices, and return the site under the inventory that says so."""
    changed = site.with_variables("blocking", aliquot_block_nvidia_visible_devices=True)
    assert changed.install() > 0
    return changed


@pytest.fixture(scope="module")
def blocked(real, real_report):
    """What the real KAI did with the block off and on. Afterwards it is off again."""

    def look(site):
        return SimpleNamespace(
            admitted=visible_devices.observe(site),
            cards=visible_devices.cards_of_a_greedy_sidecar(site),
            report=site.conform("--profile=smoke"),
        )

    try:
        return {False: look(real), True: look(blocking(real))}
    finally:
        real.install()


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


@pytest.mark.parametrize("case", visible_devices.CASES)
@pytest.mark.parametrize("is_on", [False, True], ids=["off", "on"])
def test_the_stand_in_blocks_visible_devices_as_kai_does(lab, blocked, is_on, case):
    assert lab.admitted[is_on][case] == blocked[is_on].admitted[case]


def test_the_block_takes_the_nodes_cards_from_a_sidecar_that_asks_for_all(blocked, settings):
    assert (len(blocked[False].cards), blocked[True].cards) == (settings.gpus, [])


@pytest.mark.parametrize("is_on", [False, True], ids=["off", "on"])
def test_the_suite_passes_with_the_block_off_and_on(blocked, is_on):
    report = blocked[is_on].report

    assert report["verdict"] == "conformant", report["checks"]
