"""The errors that validation finds in `aliquot_pools`."""

import pytest

from aliquot.inventory.loader import Inventory
from tests.inventory.pools import DEV, SCALED, WHOLE


@pytest.mark.parametrize(
    ("variables", "where"),
    [
        ({"pools": [DEV | {"replicas": 1}]}, "aliquot_pools[0].replicas"),
        ({"pools": [WHOLE | {"replicas": 2}]}, "aliquot_pools[0].replicas"),
        ({"pools": [WHOLE | {"profile": "mine"}]}, "aliquot_pools[0].profile"),
        ({"pools": [DEV | {"profile": "aliquot-time-sliced-2"}]}, "aliquot_pools[0].profile"),
        ({"pools": [DEV | {"karpenter": {"gpu_counts": [1]}}]}, "aliquot_pools[0].karpenter"),
        ({"pools": [SCALED]}, "aliquot_pools[0].karpenter"),
        ({"pools": [DEV | {"selector": {"nvidia.com/gpu.product": "T4"}}]}, "aliquot_pools[0].selector"),
        ({"pools": [DEV, WHOLE | {"selector": {}}], "pool_policy": "warn"}, "aliquot_pools[1].selector"),
        ({"pools": [DEV], "gpu_operator_values": {"devicePlugin": {"enabled": False}}}, "aliquot_pools[0]"),
        ({"pool_policy": "refused"}, "aliquot_pool_policy"),
    ],
)
def test_validation_names_the_field_of_a_bad_pool(user, variables, where):
    spec, (problem,) = Inventory(user.inventory(**variables)).examine("prod")
    assert (spec, problem.severity, problem.where) == (None, "error", where)
