"""Makes one try at one node. This is the only place that opens a node.

A try takes the node's Lease, claims the node by writing its own id into the condition, proves, records, and only
then publishes Proved and lifts the taint. Each write is made on a Node that has just been read, and is refused if
that has changed. The node is closed at every moment before the last write, so being killed loses only time.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from aliquot.cluster import node_closing
from aliquot.cluster.node_admission import AdmissionReason, admission_of
from aliquot.errors import AliquotError, RefusedError
from aliquot.kube import Cluster, kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import Spec
from aliquot.nodes import nominations
from aliquot.nodes.proving import CheckBodies, NodeProof
from aliquot.nodes.readiness import NodeStack, StackReader
from aliquot.nodes.rules import AdmissionResult, AdmitOptions, needs_proof
from aliquot.nodes.workspace import AdmissionWorkspace
from aliquot.suite.outcomes import CheckEnded, Failed, NoFreeGpu, NotPlaced, Untested, finding_of
from aliquot.util import objects
from aliquot.util.trees import Tree

_STOPPED = Finding("the admitter was stopped during the proof", "Its next start tries the node again.")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AdmitContext:
    """What all tries of one admitter have in common."""

    cluster: Cluster
    spec: Spec
    options: AdmitOptions
    bodies: CheckBodies

    def needs_proof(self, node: Tree) -> bool:
        return needs_proof(node, self.spec.node_admission_taint, condition_only=self.options.condition_only)


class _Overtaken(Exception):
    """The node is no longer this try's to judge: it has gone, or someone else has opened, closed or claimed it."""


class AdmissionTry:
    """One try at a Node that was just seen closed, with its stack ready."""

    def __init__(
        self,
        context: AdmitContext,
        node: Tree,
        stack: NodeStack,
        kai_config: Tree | None,
        every_node: Mapping[str, Tree],
    ) -> None:
        self._context, self._cluster = context, context.cluster
        self._spec = replace(context.spec, pools=stack.pools)
        self._node, self._name, self._stack, self._every_node = node, objects.name(node), stack, every_node
        self._workspace = AdmissionWorkspace(
            self._cluster, self._spec, context.options.timeouts, kai_config, node["metadata"]["uid"]
        )
        self._claim = f"Try {self._workspace.run_id}: "
        self._has_claimed = self._is_stopped = False

    def run(self) -> AdmissionResult | None:
        """Return the result that the node's condition now has, or None if the node was not this try's to judge."""
        try:
            return self._prove_and_publish()
        except _Overtaken:
            return None
        finally:
            try:
                self._workspace.close()
            except (CheckEnded, AliquotError) as error:
                _log.warning("%s/%s: could not remove the probes: %s", self._spec.name, self._name, error)

    def stop(self) -> None:
        """From another thread, have the try end soon and leave its node closed."""
        self._is_stopped = True
        with suppress(AliquotError):
            self._workspace.abandon()

    def _prove_and_publish(self) -> AdmissionResult:
        try:
            self._workspace.take()
            node = self._publish(AdmissionReason.PROVING, "its proof has begun.")
            timeouts = self._context.options.timeouts
            proof = NodeProof(
                self._cluster,
                self._spec,
                timeouts,
                self._workspace,
                node,
                self._every_node,
                self._find_change,
            )
            with nominations.keeping_room(self._cluster, self._spec, node, self._workspace.vacate):
                shown = proof.prove(self._context.bodies)
            return self._open(AdmissionResult(self._name, AdmissionReason.PROVED, Finding(shown)))
        except RefusedError:  # Another admitter has the node's Lease.
            raise _Overtaken from None
        except Failed as failure:
            result = AdmissionResult(self._name, AdmissionReason.PROOF_FAILED, failure.finding)
        except _Overtaken:
            raise
        except Exception as error:
            lacks_room = isinstance(error, NoFreeGpu) and not isinstance(error, NotPlaced)
            result = AdmissionResult(
                self._name, AdmissionReason.UNTESTED, self._finding_of(error), lacks_room
            )
        assert result.reason is not None
        try:
            self._publish(result.reason, result.text)
        except AliquotError as error:
            _log.warning("%s/%s: could not publish %s: %s", self._spec.name, self._name, result.reason, error)
        return result

    def _finding_of(self, error: Exception) -> Finding:
        if self._is_stopped:
            return _STOPPED
        if isinstance(error, CheckEnded):
            return error.finding
        if isinstance(error, AliquotError):
            return finding_of(error)
        # One odd node must not end the admission of all others.
        _log.error("%s/%s: its try ended in a bug", self._spec.name, self._name, exc_info=error)
        return Finding(
            f"the attempt to admit it hit a bug in aliquot: {error!r}",
            "The admitter's log has the traceback.",
        )

    def _publish(self, reason: AdmissionReason, text: str) -> Tree:
        """Write a state in which the node stays closed, and its Event."""

        def write(node: Tree) -> Tree:
            self._confirm_ours(node)
            return node_closing.write_state(self._cluster, node, reason, self._claim + text)

        if (node := node_closing.change_node(self._cluster, self._name, write)) is None:
            raise _Overtaken
        self._has_claimed = True
        node_closing.record_event(self._cluster, node, reason, text)
        return node

    def _open(self, result: AdmissionResult) -> AdmissionResult:
        def write(node: Tree) -> Tree:
            self._confirm_ours(node)
            if change := self._change_on(node):
                raise Untested(f"it changed while it was being proved: {change}")
            node = node_closing.write_state(
                self._cluster, node, AdmissionReason.PROVED, self._claim + result.text
            )
            if self._context.options.condition_only:
                return node
            return node_closing.lift_taint(self._cluster, node, self._spec.node_admission_taint)

        if (node := node_closing.change_node(self._cluster, self._name, write)) is None:
            raise _Overtaken
        node_closing.record_event(self._cluster, node, AdmissionReason.PROVED, result.text)
        return result

    def _confirm_ours(self, node: Tree) -> None:
        """Raise _Overtaken unless this is the same Node, and nobody else has written its condition meanwhile."""
        key = self._spec.node_admission_taint
        now, first = admission_of(node, key), admission_of(self._node, key)
        is_untouched = not self._has_claimed and now == first
        is_same = node["metadata"]["uid"] == self._node["metadata"]["uid"] and not objects.is_deleting(node)
        if not (is_same and (is_untouched or self._claim in now.message)):
            raise _Overtaken

    def _find_change(self) -> str | None:
        node = self._cluster.get(kinds.NODE, self._name)
        if node is None or node["metadata"]["uid"] != self._node["metadata"]["uid"]:
            return "it has left the cluster"
        return self._change_on(node)

    def _change_on(self, node: Tree) -> str | None:
        return StackReader(self._cluster, self._context.spec).read(node).change_since(self._stack)
