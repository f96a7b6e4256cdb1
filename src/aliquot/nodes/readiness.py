"""Reads whether the stack is ready on one node, and what runs there, with the gates' own conditions.

It compares no version with the inventory's pins. The admitter in a cluster has to go on working while site.yml
moves that cluster to pins which it has not been told of.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from aliquot.cluster import nodes, pods
from aliquot.cluster.node_admission import is_driver_restarting
from aliquot.cluster.proofs.entries import Fingerprint
from aliquot.cluster.proofs.fingerprint import ENFORCER_DAEMONS, mismatch, take_fingerprints
from aliquot.cluster.record import AdmissionRecord, read_record
from aliquot.cluster.stack import ComponentWorkloads, InstalledStack
from aliquot.deploy.gates.enforcers import enforcer_runs_on
from aliquot.deploy.gates.gpu_operator import operands_run_on
from aliquot.deploy.gates.waiting import UnmetCondition
from aliquot.deploy.gates.workloads import Workloads
from aliquot.kube import Cluster, kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import GPU_OPERATOR, KAI_SCHEDULER, Pool, PoolKind, Spec
from aliquot.suite import node_eligibility
from aliquot.suite.guarantees import SHARING
from aliquot.upstream.object_names import OPERAND_DAEMON_SETS
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some


@dataclass(frozen=True)
class NodeStack:
    """The stack on one Node at one moment. A proof holds only if this is the same before and after it."""

    obstacle: Finding | None
    """Why no proof can be made now, or None if one can."""
    fingerprint: Fingerprint
    daemons: frozenset[tuple[str, str, int]] = frozenset()
    """The name, UID and restart count of each pod that the cap depends on. A restart leaves the fingerprint alone."""
    pools: tuple[Pool, ...] = ()
    """The pools by which the node's proof is chosen."""

    def change_since(self, before: "NodeStack") -> str | None:
        """Return how the stack differs from an earlier reading, in which it was ready, or None if it does not."""
        if self.obstacle:
            return self.obstacle.message
        if self.fingerprint != before.fingerprint:
            return mismatch(before.fingerprint, self.fingerprint, is_strict=False) or "its stack has changed"
        if self.pools != before.pools:
            return "site.yml has changed the kind of its pool"
        restarted = {name for name, _, _ in self.daemons ^ before.daemons}
        return f"{some(restarted)} restarted" if restarted else None


class _WorkloadsOnNode(Workloads):
    """A component's DaemonSets with one node's pods, which spares listing the pods of all nodes."""

    def __init__(self, shared: ComponentWorkloads, on_node: list[Tree]) -> None:
        self.cluster, self.component = shared.cluster, shared.component
        self.daemon_sets, self.pods = shared.daemon_sets, on_node


class StackReader:
    """Reads the stack on any number of nodes. What they share is read once, so make a new one to see a change."""

    def __init__(self, cluster: Cluster, spec: Spec) -> None:
        self._cluster, self._spec = cluster, spec
        self.installed = InstalledStack(cluster, spec.components[KAI_SCHEDULER].namespace)

    def read(self, node: Tree) -> NodeStack:
        spec = self.spec_for(node)
        on_node = self._cluster.list(
            kinds.POD, fields=f"spec.nodeName={objects.name(node)},{pods.UNFINISHED}"
        )
        (fingerprint,) = take_fingerprints([node], on_node, spec.mode, self.installed.cluster_policy).values()
        daemons = {
            (
                objects.name(pod),
                pod["metadata"]["uid"],
                sum(each.get("restartCount", 0) for each in pods.statuses(pod)),
            )
            for pod in filter(self._bears_on_cap, on_node)
        }
        obstacle = next(self._obstacles(spec, node, on_node), None)
        return NodeStack(obstacle, fingerprint, frozenset(daemons), spec.pools)

    def spec_for(self, node: Tree) -> Spec:
        """Return the Spec by which to prove the node. Its pool is fractional if the cluster's record says so too.

        An admitter's variables may be older than the cluster, and those of site.yml are ahead of it until it ends.
        """
        spec, pool = self._spec, nodes.pool_of(node, self._spec.pools)
        if pool is None or pool.kind is PoolKind.FRACTIONAL or self.installed.mode not in SHARING:
            return spec
        layouts = self.recorded.layouts if self.recorded else ()
        if nodes.replicas_on(node) > 1:  # It has left any former fractional pool, but may be moving to one.
            layouts = layouts[-1:]
        recorded = (nodes.pool_of(node, each) for each in layouts)
        if not any(each and each.kind is PoolKind.FRACTIONAL for each in recorded):
            return spec
        fractional = Pool(pool.name, PoolKind.FRACTIONAL, pool.selector, pool.taints)
        return replace(spec, pools=tuple(fractional if each is pool else each for each in spec.pools))

    @cached_property
    def recorded(self) -> AdmissionRecord | None:
        record = read_record(self._cluster)
        return record.admission if record else None

    def _obstacles(self, spec: Spec, node: Tree, on_node: list[Tree]) -> Iterator[Finding]:
        """Yield what the node still lacks, the lowest part first."""
        pool = nodes.pool_of(node, spec.pools)
        if is_driver_restarting(node):
            yield Finding("its driver is being restarted")
        if reason := nodes.why_left_out(node) or node_eligibility.why_unreachable(node, spec):
            next_step = "Uncordon it. The admission taint keeps tenants off." if reason == "cordoned" else ""
            yield Finding(f"no probe can go there: {reason}", next_step)
        if pool is None:
            yield Finding(
                "it is in no pool",
                "If it has a GPU and this lasts, check NFD's worker on it and the selectors in aliquot_pools. "
                "If it has none, it should not be given the admission taint.",
            )
            return
        if policy := self.installed.cluster_policy:
            yield from _findings(
                operands_run_on(_WorkloadsOnNode(self._operator, on_node), policy, [node]), node
            )
        takes_fractions = pool.kind is PoolKind.FRACTIONAL and spec.mode in SHARING
        if takes_fractions and self._enforcer:
            yield from _findings(enforcer_runs_on(_WorkloadsOnNode(self._enforcer, on_node), [node]), node)
        if reason := node_eligibility.why_unfit(
            node, spec, (pool.kind,) if takes_fractions else tuple(PoolKind)
        ):
            yield Finding(f"it {reason}", "Check the device plugin and gpu-feature-discovery on it.")
        if self.installed.mode is None:
            yield Finding("KAI Scheduler is not installed", "Run site.yml.")
        # The declared mode chooses the proof. Under a stale one, a pod that merely gets its GPU could pass for a cap.
        # Under Disabled even the default pool is exclusive, so there the pool's kind may be stale too.
        elif self.installed.mode is not spec.mode and (
            pool.kind is PoolKind.FRACTIONAL or spec.mode not in SHARING
        ):
            yield Finding(
                f"KAI's sharing mode is {self.installed.mode}, but aliquot_sharing_mode is {spec.mode}",
                "Run site.yml, or give the admitter the cluster's current variables.",
            )

    def _bears_on_cap(self, pod: Tree) -> bool:
        owner = pods.controller(pod) or {}
        words = [operand for operand, _ in OPERAND_DAEMON_SETS]
        name = owner["name"] if owner.get("kind") == "DaemonSet" else ""
        is_operand = "nvidia" in name and any(word in name for word in words)
        return is_operand or name.rpartition("-")[2] in ENFORCER_DAEMONS.get(self._spec.mode, ())

    @cached_property
    def _operator(self) -> ComponentWorkloads:
        declared = self._spec.components[GPU_OPERATOR]
        namespace = dig(self.installed.cluster_policy, "status.namespace") or declared.namespace
        return ComponentWorkloads(self._cluster, replace(declared, namespace=namespace))

    @cached_property
    def _enforcer(self) -> ComponentWorkloads | None:
        name = self._spec.mode.enforcer
        return ComponentWorkloads(self._cluster, self._spec.components[name]) if name else None


def _findings(unmet: Iterable[UnmetCondition], node: Tree) -> Iterator[Finding]:
    for each in unmet:
        yield Finding(str(each).removeprefix(f"node {objects.name(node)}: "), each.next_step)
