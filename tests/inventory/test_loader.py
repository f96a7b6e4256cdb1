"""The hosts of an inventory that are GPU nodes."""

import pytest

from aliquot.errors import InputError
from aliquot.inventory.loader import Inventory, NodeHost


def inventory_with(user, **nodes):
    groups = {"gpu_clusters": {"hosts": {"prod": {}, "test": {}}}, "gpu_nodes": {"hosts": nodes}}
    return Inventory(user.folder / user.file("hosts.yml", groups))


def test_a_cluster_gets_its_own_nodes_with_their_names_and_roots_templated(user):
    renamed = {"aliquot_node_name": "{{ inventory_hostname }}.internal", "aliquot_node_root": "/host/"}
    of_prod = {"aliquot_node_of": "prod"}
    inventory = inventory_with(user, a=of_prod, b=of_prod | renamed, c={"aliquot_node_of": "test"})
    assert inventory.node_hosts("prod") == [NodeHost("a", "a", ""), NodeHost("b", "b.internal", "/host")]


def test_a_node_of_no_known_cluster_is_an_error(user):
    with pytest.raises(InputError, match="aliquot_node_of"):
        inventory_with(user, a={"aliquot_node_of": "prd"}).node_hosts("prod")
