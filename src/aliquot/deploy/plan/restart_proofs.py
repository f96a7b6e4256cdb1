"""Decides whether a run that restarts the driver proves each node before tenants return to it.

The driver restarts in the first role, so a proof is made with the KAI and the enforcer that ran before the run.
"""

from collections.abc import Collection

from aliquot.cluster import node_admission
from aliquot.deploy.plan import driver_holds
from aliquot.deploy.plan.model import RestartProofs
from aliquot.deploy.plan.state import ClusterState
from aliquot.model.modes import Mode
from aliquot.model.spec import Spec
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.util.wording import some

RESUMED = "an earlier run did not finish it"
"""The cause of a restart that no setting calls for."""
_TOLERATIONS = "daemonsets.tolerations"


def decide(spec: Spec, state: ClusterState, causes: Collection[str]) -> RestartProofs | None:
    """Return what admission makes of a restart with these causes, or None if admission is off."""
    if not spec.node_admission:
        return None
    taint = node_admission.taint(spec.node_admission_taint)
    was_on = objects.tolerates(dig(state.cluster_policy, f"spec.{_TOLERATIONS}", []), taint)
    if not was_on and set(causes) == {_TOLERATIONS}:
        return RestartProofs(None, "it turns admission on, and leaves the driver as it is")
    if state.mode is None:
        obstacle = "KAI is not installed yet"
    elif state.mode is Mode.NV_FRACTIONS and not objects.tolerates(state.fractioning_tolerations, taint):
        # They leave a node for as long as its driver is upgraded, and the taint would keep them from coming back.
        obstacle = "the fractioning daemons do not tolerate the admission taint yet"
    else:
        return RestartProofs(state.mode)
    return RestartProofs(None, obstacle, is_refused=set(causes) != {RESUMED})


def describe(proofs: RestartProofs | None, state: ClusterState) -> list[str]:
    """Return the plan's lines about the proofs."""
    if proofs is None:
        return []
    if proofs.mode is None:
        return [f"node admission: this run does not close or test any node, since {proofs.why_none}"]
    lines = [
        "node admission: each node is closed before its restart, and opens when it passes a proof under "
        f"{proofs.mode}. A failure stops the run at that node. A node that is cordoned, quarantined or too full "
        "for a proof stays closed"
    ]
    if owing := [objects.name(node) for node in state.nodes if driver_holds.owes_proof(node)]:
        lines.append(f"left unproved by an earlier run, and so taken first: {some(owing)}")
    return lines
