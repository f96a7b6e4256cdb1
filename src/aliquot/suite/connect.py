"""From the command line to a cluster that is known to be the right one."""

import pytest

from aliquot.errors import InputError, RefusedError
from aliquot.inventory import load_spec
from aliquot.kube import Cluster, Patience, kinds
from aliquot.record import read_record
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
    _confirm_identity(cluster, spec)
    subject = Subject(cluster, spec, options)
    if unknown := [name for name in options.nodes if name not in subject.nodes]:
        raise InputError(f"--node: {spec.name} has no GPU node named {', '.join(unknown)}")
    return subject


def _confirm_identity(cluster: Cluster, spec: Spec) -> None:
    if (record := read_record(cluster)) and record.name != spec.name:
        raise RefusedError(
            f"context {spec.context} leads to the cluster that was installed as {record.name}, not "
            f"{spec.name}. Nothing was written. Check aliquot_context and aliquot_kubeconfig."
        )
    if spec.cluster_uid is None:
        return
    uid = cluster.read(kinds.NAMESPACE.path(name="kube-system"))["metadata"]["uid"]
    if uid != spec.cluster_uid:
        raise RefusedError(
            f"context {spec.context} leads to the cluster with UID {uid}, but aliquot_cluster_uid is "
            f"{spec.cluster_uid}. Nothing was written. Check aliquot_context and aliquot_kubeconfig."
        )
