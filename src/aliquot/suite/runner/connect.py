"""Finds the cluster that the command line names, and confirms its identity."""

import pytest

from aliquot.cluster.facts import Facts
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import InputError
from aliquot.inventory.loader import load_spec
from aliquot.kube import Cluster, RetryPolicy
from aliquot.model.spec import Spec
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.options import Options
from aliquot.suite.runner import piped_variables


def read_spec(config: pytest.Config) -> Spec:
    """Return the cluster's Spec, from the piped variables if there are any, or else from the inventory."""
    inventory, cluster = config.getoption("ansible_inventory", None), config.getoption("cluster")
    if cluster and (descriptor := config.getoption("variables_fd")):
        return piped_variables.receive(descriptor).spec(cluster)
    if not inventory or not cluster:
        raise InputError("name the cluster to test: --ansible-inventory INV --cluster NAME")
    return load_spec(inventory, cluster)


def connect(spec: Spec, options: Options) -> ClusterUnderTest:
    """Return the cluster under test, once it is known to be the right one. Nothing is written."""
    api = Cluster(spec.context, spec.kubeconfig, RetryPolicy(options.timeouts.outage))
    confirm_identity(spec, Facts(api))
    cluster = ClusterUnderTest(api, spec, options)
    if unknown := [name for name in options.nodes if name not in cluster.nodes]:
        raise InputError(f"--node: {spec.name} has no GPU node named {', '.join(unknown)}")
    return cluster
