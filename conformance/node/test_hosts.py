"""Checks what only the hosts themselves show, on the members of the inventory's group `gpu_nodes`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from aliquot.cluster.nodes import pool_of
from aliquot.inventory.hostvars import NODE_GROUP
from aliquot.inventory.loader import NodeHost
from aliquot.model.modes import Mode
from aliquot.model.spec import PoolKind
from aliquot.suite import (
    CheckResult,
    CheckScope,
    ClusterUnderTest,
    NotApplicable,
    Profile,
    Severity,
    Shell,
    Untested,
    check,
)
from aliquot.suite.cluster.shells import Answers
from aliquot.suite.outcomes import conclude
from aliquot.upstream.compatibility import NV_FRACTIONS_OPERANDS
from aliquot.upstream.node_labels import DRIVER_LABEL
from aliquot.upstream.pod_keys import CDI_KIND
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig

read_only_check = partial(check, profile=Profile.READ_ONLY, scope=CheckScope.CLUSTER)

FACTS = Path(__file__).with_name("facts.sh").read_text()
NV_FRACTIONS = frozenset({Mode.NV_FRACTIONS})


class Host:
    """One GPU node with what facts.sh read on it. Looking up a fact that was unreadable raises Untested."""

    def __init__(self, cluster: ClusterUnderTest, node: Tree, facts: Answers) -> None:
        self.name, self.labels, self._facts = objects.name(node), objects.labels(node), facts
        pool = pool_of(node, cluster.spec.pools)
        self.enforces = cluster.spec.mode is Mode.NV_FRACTIONS and bool(
            pool and pool.kind is PoolKind.FRACTIONAL
        )

    def __getitem__(self, fact: str) -> str:
        if self._facts[fact] == "unreadable":
            raise Untested(
                f"{self.name}: could not read what shows its {fact}.", "Set ansible_become for this host."
            )
        return self._facts[fact]


@read_only_check(
    "node.driver", "The loaded driver is the one that the node's label names, and can account for memory."
)
def test_the_driver(cluster: ClusterUnderTest, shell: Shell, result: CheckResult) -> None:
    def check_host(host: Host, found: CheckResult) -> None:
        loaded, labelled = host["driver"], host.labels.get(DRIVER_LABEL)
        found.record(loaded=loaded, labelled=labelled, accounting_mode=host["accounting"])
        found.expect(
            bool(loaded), f"{host.name} has no NVIDIA kernel module loaded.", "Check its driver pod."
        )
        found.expect(
            labelled in (None, loaded),
            f"{host.name} has driver {loaded} loaded, but its label says {labelled}.",
            "Restart gpu-feature-discovery.",
        )
        found.expect(
            not (host.enforces and host["accounting"] == "0"),
            f"{host.name} loads its driver with RmMemacctMode=0, so no memory limit holds.",
            "Remove that parameter.",
        )
        found.passed(f"{host.name} has driver {loaded} loaded")

    on_each_host(cluster, shell, result, check_host)


@read_only_check(
    "node.runtime", "The container runtime has the NVIDIA handler, from a toolkit that is new enough."
)
def test_the_runtime(cluster: ClusterUnderTest, shell: Shell, result: CheckResult) -> None:
    policy, floor = cluster.installed.cluster_policy, NV_FRACTIONS_OPERANDS["toolkit"]
    handler = None if dig(policy, "spec.cdi.nriPluginEnabled") else cluster.installed.runtime_class

    def check_host(host: Host, found: CheckResult) -> None:
        found.record(toolkit=host["toolkit"])
        found.expect(
            not (host.enforces and versions.below(host["toolkit"], floor)),
            f"{host.name} has container toolkit {host['toolkit']}, and NvFractions needs {floor}.",
            "Upgrade it.",
        )
        if handler:
            found.record(handlers=host["handlers"].split())
            found.expect(
                handler in host["handlers"].split(),
                f"{host.name}: the runtime's configuration has no handler {handler}.",
                "Check aliquot_platform, and the container toolkit's pod.",
            )
        found.passed(f"{host.name} has the handler {handler}" if handler else f"{host.name} needs no handler")

    on_each_host(cluster, shell, result, check_host)


@read_only_check(
    "node.nri",
    "The container runtime has NRI on, which fractiond needs.",
    modes=NV_FRACTIONS,
    severity=Severity.CRITICAL,
)
def test_nri(cluster: ClusterUnderTest, shell: Shell, result: CheckResult) -> None:
    def check_host(host: Host, found: CheckResult) -> None:
        if not host.enforces:
            raise NotApplicable(f"{host.name} takes no fractions")
        found.record(socket=host["nri"])
        found.expect(
            bool(host["nri"]), f"{host.name} has no socket /run/nri/nri.sock.", "Turn NRI on in its runtime."
        )
        found.passed(f"{host.name} has the socket {host['nri']}")

    on_each_host(cluster, shell, result, check_host)


@read_only_check(
    "node.cdi",
    "The device plugin's CDI specification is there, under NvFractions with the memory hook.",
    severity=Severity.CRITICAL,
)
def test_cdi(cluster: ClusterUnderTest, shell: Shell, result: CheckResult) -> None:
    def check_host(host: Host, found: CheckResult) -> None:
        if not cluster.installed.has_cdi:
            raise NotApplicable("CDI is off in the ClusterPolicy")
        found.record(specification=host["cdi_spec"], memory_hook=bool(host["cdi_hook"]))
        found.expect(
            bool(host["cdi_spec"]),
            f"{host.name} has no CDI specification of {CDI_KIND}.",
            "Check its device plugin.",
        )
        found.expect(
            bool(host["cdi_hook"]) or not host.enforces,
            f"{host.name}: {host['cdi_spec']} lacks the hook apply-cuda-memory-limits, so no limit is set.",
            "Check the versions of the device plugin and the toolkit.",
        )
        found.passed(f"{host.name} has {host['cdi_spec']}")

    on_each_host(cluster, shell, result, check_host)


@read_only_check(
    "node.cgroups",
    "The node uses cgroup v2, on which the driver keeps its memory limits.",
    modes=NV_FRACTIONS,
    severity=Severity.CRITICAL,
)
def test_cgroups(cluster: ClusterUnderTest, shell: Shell, result: CheckResult) -> None:
    def check_host(host: Host, found: CheckResult) -> None:
        if not host.enforces:
            raise NotApplicable(f"{host.name} takes no fractions")
        found.record(version=int(host["cgroups"]))
        found.expect(
            host["cgroups"] == "2",
            f"{host.name} uses cgroup v1, and NvFractions needs v2.",
            "Change its image.",
        )
        found.passed(f"{host.name} uses cgroup v2")

    on_each_host(cluster, shell, result, check_host)


def on_each_host(
    cluster: ClusterUnderTest,
    shell: Shell,
    result: CheckResult,
    check_host: Callable[[Host, CheckResult], None],
) -> None:
    """Run a check on every host in parallel, and give the result the worst of their outcomes."""
    if not shell.hosts:
        raise NotApplicable(f"the inventory's group {NODE_GROUP} has no node of this cluster")

    def examine(host: NodeHost, found: CheckResult) -> None:
        if host.node not in cluster.nodes:
            raise Untested(
                f"{cluster.spec.name} has no GPU node named {host.node}.",
                f"Set aliquot_node_name for {host.name}.",
            )
        facts = cluster.host_facts[host.node] = shell.on_node(host, FACTS)
        check_host(Host(cluster, cluster.nodes[host.node], facts), found)

    def visit(host: NodeHost) -> None:
        found = result.nodes[host.node] = CheckResult()
        conclude(found, partial(examine, host, found))

    with ThreadPoolExecutor(cluster.options.parallel) as workers:
        list(workers.map(visit, shell.hosts))
    result.adopt_worst()
