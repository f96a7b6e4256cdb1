"""Closes a node before its driver restarts, and has it proved afterwards.

The GPU Operator uncordons a node as soon as its own validator passes, whether or not the run still lives. It never
touches a taint, so the admission taint is what keeps tenants off until the proof.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from aliquot.cluster import node_closing, pods
from aliquot.cluster.node_admission import AdmissionReason, admission_of
from aliquot.deploy.apply import node_holds
from aliquot.deploy.apply.driver_pods import DriverPods
from aliquot.deploy.gates.waiting import GateContext
from aliquot.deploy.plan import driver_holds
from aliquot.errors import ClusterError
from aliquot.kube import kinds
from aliquot.model.spec import GPU_OPERATOR
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

TURN_SECONDS = 60
"""How long the prover waits for a stack before the node is read again. Its driver may be due to restart once more."""

_UNDECIDED = (AdmissionReason.WAITING_FOR_STACK, AdmissionReason.PROVING)


class ProofOutcome(NamedTuple):
    """How the proof of one node has ended."""

    reason: AdmissionReason | None
    """It is None if the node has left the cluster."""
    text: str = ""
    lacks_room: bool = False


NodeProver = Callable[[GateContext, str, float], ProofOutcome]
"""Proves the named node and opens it, after waiting up to so many seconds for its stack. It never ends a quarantine."""


@dataclass(frozen=True)
class RestartAdmission:
    """The part that admission has in one restart of the driver. The context's Spec has the mode that runs."""

    context: GateContext
    prover: NodeProver
    seconds: int
    """How long a node's stack may take to come back."""
    show_progress: Callable[[str], None]

    def close(self, node: Tree) -> None:
        """Note that the node owes a proof, and then close it. Call this before the operator is let at the node."""
        node_holds.demand_proof(self.context.cluster, node)
        self._close(objects.name(node), "site.yml has closed it for a restart of its driver.")

    def prove_restarted(self) -> None:
        """Prove each node whose restart is over. Raise ClusterError at the first that does not pass."""
        for node in self.context.cluster.list(kinds.NODE, labels=driver_holds.UNPROVED):
            if self._has_restarted(node):
                node_holds.uncordon(self.context.cluster, node)
                self._settle(objects.name(node))

    def _settle(self, name: str) -> None:
        cluster, spec = self.context.cluster, self.context.spec
        if (node := cluster.get(kinds.NODE, name)) is None:
            return
        state = admission_of(node, spec.node_admission_taint)
        if state.reason is AdmissionReason.PROVED and not state.tainted:
            node_holds.drop_demand_for_proof(cluster, node)  # The cluster's own admitter has been quicker.
            return
        if not state.tainted:  # Someone has removed the taint by hand.
            self._close(name, "its driver has been restarted, and it has not been proved since.")
        if dig(node, "spec.unschedulable"):
            self._leave_closed(name, "is cordoned")
        elif (outcome := self._prove(name)) is None:
            return
        elif outcome.reason is AdmissionReason.QUARANTINED:
            self._leave_closed(name, "is quarantined")
        elif outcome.lacks_room and self._has_tenants(name):
            self._leave_closed(name, "has kept its tenants, and has no room for a proof")
        elif outcome.reason not in (AdmissionReason.PROVED, None):
            what = (
                "failed its proof"
                if outcome.reason is AdmissionReason.PROOF_FAILED
                else "could not be proved"
            )
            raise ClusterError(
                f"node {name} {what} after its driver's restart, and stays closed: {outcome.text}\n"
                "The nodes not yet reached keep their driver and their pods. Fix the cause, or pin the old versions, "
                f"and run again. To go on without this node, first run `aliquot nodes quarantine` on {name}."
            )
        node_holds.drop_demand_for_proof(cluster, node)

    def _prove(self, name: str) -> ProofOutcome | None:
        """Return how the proof ends, or None if the operator has meanwhile found the node's driver outdated again."""
        self.show_progress(f"proving {name}")
        deadline, may_retry = time.monotonic() + self.seconds, True
        while True:
            outcome = self.prover(self.context, name, min(TURN_SECONDS, self.seconds))
            if outcome.reason is AdmissionReason.PROVED:
                return outcome
            if (node := self.context.cluster.get(kinds.NODE, name)) and not self._has_restarted(node):
                return None
            if outcome.reason is AdmissionReason.UNTESTED and may_retry and not outcome.lacks_room:
                may_retry = False  # The turn may have ended before the prover's own retries.
            elif outcome.reason not in _UNDECIDED or time.monotonic() > deadline:
                return outcome
            self.show_progress(f"waiting to prove {name}: {outcome.text}")

    def _close(self, name: str, message: str) -> None:
        node_closing.close_node(self.context.cluster, name, self.context.spec.node_admission_taint, message)

    def _has_restarted(self, node: Tree) -> bool:
        if driver_holds.state_of(node) != driver_holds.DONE:
            return False
        drivers = DriverPods(self.context.cluster, self.context.spec.components[GPU_OPERATOR].namespace)
        return not drivers.is_old(objects.name(node))

    def _has_tenants(self, name: str) -> bool:
        here = self.context.cluster.list(kinds.POD, fields=f"spec.nodeName={name},{pods.UNFINISHED}")
        return any(pods.is_fraction(pod) or pods.requests_gpus(pod) for pod in here)

    def _leave_closed(self, name: str, why: str) -> None:
        self.context.remarks.append(
            f"node {name} {why}, so it stays closed after its driver's restart; `aliquot nodes admit` opens it"
        )
