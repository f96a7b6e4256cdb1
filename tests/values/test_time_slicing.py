"""The Helm values and the device plugin's profiles that pools lead to."""

import pytest

from aliquot.deploy.plan import slicing
from aliquot.model.spec import Pool, PoolKind
from aliquot.upstream.node_labels import PROFILE_LABEL
from aliquot.values import time_slicing
from tests.inventory.pools import DEV, WHOLE


@pytest.mark.parametrize(
    ("config", "name", "profiles"),
    [
        ({"create": True, "name": "mine", "data": {"mps": "x"}}, "mine", {"mps", "aliquot-time-sliced-4"}),
        ({"name": "elsewhere"}, "elsewhere", set()),
    ],
)
def test_the_users_own_profiles_stay(user, config, name, profiles):
    values = user.values(
        "gpu_operator", pools=[DEV], gpu_operator_values={"devicePlugin": {"config": config}}
    )
    found = values["devicePlugin"]["config"]
    assert (found["name"], set(found.get("data", {})), found.get("create")) == (
        name,
        profiles,
        config.get("create"),
    )


@pytest.mark.parametrize(("kind", "has_adjuster"), [("fractional", True), ("exclusive", False)])
def test_only_a_fractional_pool_that_scales_gets_the_scale_adjuster(user, kind, has_adjuster):
    values = user.values("kai_scheduler", pools=[WHOLE | {"kind": kind, "autoscaled": True}])
    assert values["global"].get("clusterAutoscaling", False) is has_adjuster


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        "[]",
        "sharing: 3",
        "sharing: {timeSlicing: {resources: [3]}}",
        "sharing: {timeSlicing: [1]}",
        None,
    ],
)
def test_an_unreadable_profile_has_no_replicas(text):
    assert time_slicing.replicas_in(text) is None


def test_the_plan_says_where_a_change_of_profile_restarts_the_device_plugin():
    old_profile = time_slicing.profile_of(Pool("dev", PoolKind.TIME_SLICED, {"pool": "dev"}, replicas=2))
    pools = [Pool("dev", PoolKind.TIME_SLICED, {"pool": "dev"}, replicas=4)]
    labels = {"new": {"pool": "dev"}, "sliced": {"pool": "dev", PROFILE_LABEL: old_profile}}
    nodes = [{"metadata": {"name": name, "labels": each}} for name, each in labels.items()]

    edits = slicing.edits(pools, nodes, restarts_readers=True)

    assert {edit.name: edit.restarts_device_plugin for edit in edits} == {"new": False, "sliced": True}
    assert ["restart" in str(edit) for edit in edits] == [False, True]
