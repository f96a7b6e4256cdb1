"""Runs the suite's own checks on one node, and confirms that the record of proofs has their result."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial

from aliquot.cluster.nodes import pool_of
from aliquot.cluster.proofs.entries import NodeRecord
from aliquot.cluster.proofs.store import read_proofs
from aliquot.kube import Cluster
from aliquot.model.finding import Finding
from aliquot.model.spec import PoolKind, Spec
from aliquot.nodes import scaling_pods
from aliquot.nodes.workspace import AdmissionWorkspace
from aliquot.suite import outcomes
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.cluster.upgrade_watch import UpgradeWatch
from aliquot.suite.declaration import Check
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.guarantees import CAPPING, SHARING
from aliquot.suite.options import Options
from aliquot.suite.outcomes import CheckResult, Failed, NoFreeGpu, Outcome, Untested
from aliquot.suite.pods.probe_specs import ProbeSpec
from aliquot.suite.runner.proof_recording import ProofRecorder
from aliquot.suite.skips import skip_reason
from aliquot.suite.timeouts import Timeouts
from aliquot.util import objects
from aliquot.util.trees import Tree

PROOF, TWO_HALVES, WHOLE_GPU = "memory.past-share", "scheduling.halves-share", "scheduling.whole-gpu"

CheckBodies = Mapping[Check, Callable[..., None]]


def check_for(spec: Spec, kind: PoolKind) -> str:
    """Return the id of the check that admits a node. Where nothing is capped, it shows that a pod gets its GPU."""
    if kind is not PoolKind.FRACTIONAL or spec.mode not in SHARING:
        return WHOLE_GPU
    return PROOF if spec.mode in CAPPING else TWO_HALVES


def standing_failures(cluster: Cluster, spec: Spec, node: Tree) -> list[str]:
    """Return the ids of the checks whose failure stands in the record on a node that promises a cap."""
    pool = pool_of(node, spec.pools)
    if pool is None or check_for(spec, pool.kind) != PROOF:
        return []
    record = read_proofs(cluster).excusing(partial(skip_reason, spec.skip_checks))
    entry = record.entries.get(node["metadata"]["uid"])
    return sorted(entry.failures) if entry else []


class _StackWatch(UpgradeWatch):
    """Takes a change on the node, and not site.yml's Lease, as the reason to store no result."""

    def __init__(self, cluster: Cluster, find_change: Callable[[], str | None]) -> None:
        super().__init__(cluster)
        self._find_change = find_change

    def disturbance(self) -> Finding | None:
        if not self._disturbance and (change := self._find_change()):
            self._disturbance = Finding(f"it changed while it was being proved: {change}")
        return self._disturbance


class NodeProof(ClusterUnderTest):
    """The cluster as one try at one node sees it. It lists no nodes, and has that node's Workspace."""

    def __init__(
        self,
        cluster: Cluster,
        spec: Spec,
        timeouts: Timeouts,
        workspace: AdmissionWorkspace,
        node: Tree,
        every_node: Mapping[str, Tree],
        find_change: Callable[[], str | None],
    ) -> None:
        """`find_change` returns how the node's stack has changed since the try began, if it has."""
        self._node, self._name = node, objects.name(node)
        options = Options(timeouts, nodes=(self._name,), skips=spec.skip_checks)
        super().__init__(cluster, spec, options, _StackWatch(cluster, find_change))
        self.workspace = workspace
        self.nodes.update({**every_node, self._name: node})  # The record drops the entries of any others.

    def read_nodes(self) -> list[Tree]:
        return [self._node]

    def prove(self, bodies: CheckBodies) -> str:
        """Return what the proof showed, once it is recorded and its pods are gone. Raise Failed or Untested."""
        pool = pool_of(self._node, self.spec.pools)
        assert pool is not None
        check = next(each for each in bodies if each.id == check_for(self.spec, pool.kind))
        node, recorder = NodeUnderTest(self, self._name), ProofRecorder(self, bodies, [check])
        if check.id != WHOLE_GPU and self.has_scale_adjuster and node.occupancy().free_gpus:
            namespace = self.installed.kai.scaling_namespace
            scaling_pods.await_open_binder(self.api, namespace, self._name, self.timeouts.placement)
        if check.id == PROOF:
            shown = self._prove_cap(check, bodies, node, recorder)
        else:
            is_shared = pool.kind is PoolKind.TIME_SLICED and node.occupancy().tenants
            shown = self._run(partial(_a_slice_sees_its_gpu if is_shared else bodies[check], node))
        node.clean_up(keep_card=False)
        return shown

    def _prove_cap(
        self,
        proof: Check,
        bodies: CheckBodies,
        node: NodeUnderTest,
        recorder: ProofRecorder,
    ) -> str:
        """Run the proof, and then each check whose failure stands on the node, since only that check can clear it."""
        self.proofs.begin()

        def recorded(check: Check, result: CheckResult) -> None:
            with recorder.on_node(check, node, result):
                bodies[check](node=node, result=result)

        try:
            shown = self._run(partial(recorded, proof))
            for check, body in bodies.items():
                if (
                    check is not proof
                    and self.proofs.has_failed(check, self._node)
                    and self._can_run(check, body)
                ):
                    self._run(partial(recorded, check), may_pass=(Outcome.PASSED, Outcome.KNOWN_LIMIT))
        finally:
            lost = self.proofs.close()
        if lost:
            raise Untested(f"its proof passed, but {lost[0].message}", lost[0].next_step)
        entry = self._stored_entry()
        if entry.failures:
            checks = " ".join(f"--check {each}" for each in sorted(entry.failures))
            seen = "; ".join(f"{name} ({each.message})" for name, each in entry.failures.items())
            raise Failed(
                f"its proof passed, but the record of proofs still has a failure of {seen}.",
                f"Run the suite with --node {self._name} {checks}, and then admit the node.",
            )
        if not entry.proof:
            raise Untested(
                "its proof passed, but cannot be read back from the record of proofs.", "Run again."
            )
        return shown

    def _run(
        self, body: Callable[[CheckResult], None], may_pass: tuple[Outcome, ...] = (Outcome.PASSED,)
    ) -> str:
        """Run a check's body and return its message. Raise unless it passed while the node stayed as it was."""
        result = CheckResult()
        ending = outcomes.conclude(result, partial(body, result))
        if change := self.upgrades.disturbance():
            raise Untested(change.message, change.next_step)
        if result.outcome in may_pass:
            return result.message
        if isinstance(ending, NoFreeGpu) and result.outcome is Outcome.UNTESTED:
            raise ending
        finding = result.finding or Finding(result.message)
        ended = (Failed if result.outcome is Outcome.FAILED else Untested)(finding.message, finding.next_step)
        ended.finding = finding
        raise ended

    def _can_run(self, check: Check, body: Callable[..., None]) -> bool:
        """Return whether the check needs only a node, and neither an opt-in nor anything that the cluster lacks."""
        is_ruled_out = check.opt_in or check.why_not_applicable(self.spec, frozenset())
        takes_node = set(inspect.signature(body).parameters) == {"node", "result"}
        return takes_node and not is_ruled_out and not self.options.skip_reason(check.id)

    def _stored_entry(self) -> NodeRecord:
        record = read_proofs(self.api).excusing(self.options.skip_reason)
        return record.entries.get(self._node["metadata"]["uid"]) or NodeRecord(self._name)


def _a_slice_sees_its_gpu(node: NodeUnderTest, result: CheckResult) -> None:
    """Check a time-sliced node that has tenants. Even a CUDA context could take their memory, so none is opened."""
    if not node.occupancy().free_gpus:
        raise NoFreeGpu(f"{node.name}: every slice is in use.")
    pod = node.place(ProbeSpec("slice", gpus=1))
    seen = node.devices_in(pod)
    result.expect(
        len(seen) == 1,
        f"{node.name}: {pod} asked for one slice and sees {len(seen)} GPUs.",
        "Check the GPU runtime.",
    )
    result.passed(f"{pod} sees {seen[0]}")
