"""Gives the driver's restart the prover of `aliquot nodes admit`, which is in a higher layer than the restart."""

from aliquot.deploy.apply.restart_admission import ProofOutcome
from aliquot.deploy.gates.waiting import GateContext


def prove_node(context: GateContext, name: str, seconds: float) -> ProofOutcome:
    """Prove one closed node and open it. The cluster's own admitter may do so first, which counts the same."""
    # The suite is slow to load, and most runs prove no node.
    from aliquot.nodes.admitter import admit_nodes
    from aliquot.nodes.rules import AdmitOptions

    options = AdmitOptions(nodes=(name,), timeout=seconds, ends_quarantines=False)
    (result,) = admit_nodes(context.cluster, context.spec, options)
    return ProofOutcome(result.reason, result.text, result.lacks_room)
