"""From the command line to a cluster that is known to be the right one."""

import pytest

from aliquot.errors import InputError, RefusedError
from aliquot.inventory import load_spec
from aliquot.kube import Cluster, kinds
from aliquot.record import read_record
from aliquot.resources import CONFORMANCE
from aliquot.spec import Spec
from aliquot.suite.bench import Bench, Options
from aliquot.suite.timeouts import Timeouts

_NARROWING = {"keyword": "-k", "markexpr": "-m", "deselect": "--deselect", "ignore": "--ignore"}
_NARROWING |= {"ignore_glob": "--ignore-glob", "nodes": "--node", "lf": "--lf", "stepwise": "--stepwise"}


def add_options(parser: pytest.Parser) -> None:
    """--ansible-inventory comes from pytest-testinfra."""
    add = parser.getgroup("aliquot", "GPU sharing conformance").addoption
    add("--cluster", metavar="NAME", help="the inventory host to test")
    add("--report-dir", metavar="DIR", help="where to write report.json")
    add("--node", dest="nodes", action="append", default=[], metavar="NAME", help="use only these nodes")
    add("--wait", action="append", default=[], metavar="NAME=SECONDS", help="override a deadline")
    add(
        "--allow-pending",
        action="store_true",
        help="submit a pod that cannot fit even where that could buy a node or evict a tenant",
    )


def selection(config: pytest.Config) -> str | None:
    """The arguments that made this run narrower than the whole suite."""
    here = config.invocation_params.dir
    is_whole = any(CONFORMANCE.is_relative_to((here / argument).resolve()) for argument in config.args)
    parts = [] if is_whole else list(config.args)
    for name, flag in _NARROWING.items():
        value = config.getoption(name, None)
        for entry in value if isinstance(value, list) else filter(None, [value]):
            parts.append(flag if entry is True else f"{flag} {entry}")
    return " ".join(parts) or None


def read_spec(config: pytest.Config) -> Spec:
    inventory, cluster = config.getoption("ansible_inventory", None), config.getoption("cluster")
    if not inventory or not cluster:
        raise InputError("name the cluster to test: --ansible-inventory INV --cluster NAME")
    return load_spec(inventory, cluster)


def connect(config: pytest.Config, spec: Spec) -> Bench:
    """Only reads."""
    if config.getoption("numprocesses", None):
        raise InputError("the checks share a GPU and cannot run in parallel: leave out -n")
    options = Options(
        Timeouts.overridden(config.getoption("wait")),
        tuple(config.getoption("nodes")),
        config.getoption("allow_pending"),
    )
    cluster = Cluster(spec.context, spec.kubeconfig)
    _confirm_identity(cluster, spec)
    bench = Bench(cluster, spec, options)
    if unknown := [name for name in options.nodes if name not in bench.nodes]:
        raise InputError(f"--node: {spec.name} has no GPU node named {', '.join(unknown)}")
    return bench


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
