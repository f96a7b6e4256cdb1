"""A time-sliced pool on the real device plugin, GFD and config-manager, set up and undone by site.yml."""

import pytest

from tests.rig.pods import Tenant
from tests.rig.settings import NODE

SELECTOR = {"example.dev/node-type": "gpu-sliced"}


@pytest.fixture(scope="module")
def whole(real):
    """Return the rig, whose own inventory declares no pool. Afterwards it offers whole cards again."""
    real.kubectl("label", "node", NODE, *(f"{key}={value}" for key, value in SELECTOR.items()))
    yield real
    real.install()
    real.kubectl("label", "node", NODE, *(f"{key}-" for key in SELECTOR))


@pytest.fixture(scope="module")
def sliced(whole):
    site = with_replicas(whole, 4)
    assert site.install() > 0
    return site


def with_replicas(site, replicas):
    pool = {"name": "dev", "kind": "time_sliced", "selector": SELECTOR, "replicas": replicas}
    return site.with_variables(f"sliced-{replicas}", aliquot_pools=[pool])


def offer(site):
    """Return what the plugin offers, and how GFD describes it."""
    node = site.get("node", NODE)
    labels = (
        node["metadata"]["labels"].get(f"nvidia.com/gpu.{key}") for key in ("replicas", "sharing-strategy")
    )
    return int(node["status"]["allocatable"]["nvidia.com/gpu"]), *labels


def test_the_node_offers_each_card_four_times_and_a_second_run_changes_nothing(sliced, settings):
    assert offer(sliced) == (settings.gpus * 4, "4", "time-slicing")
    assert sliced.get("node", NODE)["metadata"]["labels"]["nvidia.com/gpu.count"] == str(settings.gpus)
    assert sliced.install() == 0


def test_more_pods_than_cards_run_and_each_sees_one_card(sliced, settings):
    with sliced.namespace("slices") as namespace:
        tenant, names = Tenant(sliced, namespace), [f"slice-{n}" for n in range(settings.gpus + 1)]
        tenant.submit(*(tenant.manifest(name, {}, gpus=1, queue="default-queue") for name in names))
        seen = [tenant.cards_inside(name) for name in names if tenant.running(name)]

    assert [len(cards) for cards in seen] == [1] * len(names)
    assert {uuid for (uuid,) in seen} == set(settings.gpu_uuids)


def test_the_suite_finds_the_pool_as_declared_and_shows_that_slices_share_memory(sliced):
    report = sliced.conform()

    checks = {check["id"]: check for check in report["checks"]}
    assert report["verdict"] == "conformant", report["checks"]
    assert (checks["pools.slices"]["outcome"], checks["pools.selector"]["outcome"]) == ("passed", "passed")
    isolation = checks["pools.slice-isolation"]
    assert isolation["outcome"] == "known_limit"
    assert isolation["evidence"]["neighbour_lost_mib"] >= isolation["evidence"]["allocated_mib"]


def test_the_plugin_follows_other_replicas_and_then_the_end_of_the_pool(sliced, whole, settings):
    halved = with_replicas(sliced, 2)
    (check,) = halved.conform("--check=pools.slices")["checks"]
    assert check["outcome"] == "failed"

    assert halved.install() > 0
    assert offer(halved) == (settings.gpus * 2, "2", "time-slicing")

    assert whole.install() > 0
    assert offer(whole) == (settings.gpus, "1", "none")
