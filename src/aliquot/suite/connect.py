"""From the command line to a cluster that is known to be the right one."""

import pytest

from aliquot.errors import InputError
from aliquot.facts import Facts
from aliquot.inventory import load_spec
from aliquot.kube import Cluster, Patience
from aliquot.preflight.identity import confirm_identity
from aliquot.spec import Spec
from aliquot.suite import handover
from aliquot.suite.options import Options
from aliquot.suite.subject import Subject


def read_spec(config: pytest.Config) -> Spec:
    inventory, cluster = config.getoption("ansible_inventory", None), config.getoption("cluster")
    if cluster and (descriptor := config.getoption("variables_fd")):
        return handover.receive(descriptor).spec(cluster)
    if not inventory or not cluster:
        raise InputError("name the cluster to test: --ansible-inventory INV --cluster NAME")
    return load_spec(inventory, cluster)


def connect(spec: Spec, options: Options) -> Subject:
    """Only reads."""
    cluster = Cluster(spec.context, spec.kubeconfig, Patience(options.timeouts.outage))
    confirm_identity(spec, Facts(cluster))
    subject = Subject(cluster, spec, options)
    if unknown := [name for name in options.nodes if name not in subject.nodes]:
        raise InputError(f"--node: {spec.name} has no GPU node named {', '.join(unknown)}")
    return subject
