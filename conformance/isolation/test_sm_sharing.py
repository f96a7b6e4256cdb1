"""Checks how far a fault reaches under sm-sharing, and that the two compute modes never share a GPU."""

from aliquot.suite import (
    HALF_GPU,
    SHARING,
    CheckResult,
    CheckScope,
    Feature,
    KnownLimit,
    NodeUnderTest,
    NotApplicable,
    OptIn,
    check,
)
from aliquot.suite.gpu.compute_modes import SM_SHARING_HALF, compute_modes, has_sm_sharing_tenant
from aliquot.suite.gpu.neighbour import Neighbour, provoke_fault
from aliquot.suite.guarantees import EnforcementGap
from aliquot.suite.pods.probes import ProbePod
from aliquot.upstream.pod_keys import TIME_SLICING


@check(
    "isolation.sm-sharing-faults",
    "Under sm-sharing, a half keeps computing when its neighbour's kernel faults.",
    modes=SHARING,
    needs=Feature.SM_SHARING,
    opt_in=OptIn.KERNEL_FAULT,
    only_measures=True,
)
def test_the_fault_domain_of_sm_sharing(node: NodeUnderTest, result: CheckResult) -> None:
    if has_sm_sharing_tenant(node):
        raise NotApplicable(f"a tenant uses the MPS server of {node.name}, which the fault would reach")
    with node.card(SM_SHARING_HALF, SM_SHARING_HALF) as card:
        neighbour = Neighbour(card, result)

        event = provoke_fault(card, card.a, result)

        harm = neighbour.harm()
        card.booking()
        node.discard_card()
        if harm:
            cause = node.guarantees.gaps[EnforcementGap.SM_SHARING_FAULTS]
            raise KnownLimit(f"{card.node}: {harm} after {event}. Under {node.spec.mode}, {cause}.")
        result.passed(f"{card.b} kept computing after {event}")


@check(
    "isolation.compute-modes",
    "Pods in time-slicing and in sm-sharing never share a GPU.",
    modes=SHARING,
    needs=Feature.SM_SHARING,
    scope=CheckScope.ONE_NODE,
)
def test_the_compute_modes_stay_apart(node: NodeUnderTest, result: CheckResult) -> None:
    (first,) = node.book(HALF_GPU)
    offered: list[ProbePod] = []

    def offer() -> bool:
        """Submit one more half in sm-sharing, and return whether it was bound. Fail if it joins the other mode."""
        offered.append(half := node.attempt(SM_SHARING_HALF))
        pods_on_gpu = compute_modes(node).get(half.group or "", {})
        others = [pod for pod, mode in pods_on_gpu.items() if mode == TIME_SLICING]
        result.record(node=node.name, sm_sharing_halves=len(offered), time_slicing_beside_them=len(others))
        result.expect(
            not others,
            f"{node.name}: {half}, in sm-sharing, was put on one GPU with {', '.join(others)}, in time-slicing.",
            "Check KAI's scheduler.",
        )
        return half.node is not None

    # A half that goes elsewhere proves something only if a half in time-slicing is packed onto a used GPU.
    # Where KAI spreads pods, it has to run out of other places instead.
    if offer():
        used = node.occupancy().groups
        if (time_sliced := node.place(HALF_GPU)).group in used and time_sliced.group != offered[0].group:
            result.passed(
                f"{offered[0]} stayed off a GPU in time-slicing, onto which {time_sliced} was then packed"
            )
            return
        node.remove(time_sliced)
        while offer():
            pass
    time_sliced = node.join(first, HALF_GPU)
    result.passed(
        f"KAI left {offered[-1]} Pending rather than put it beside {first}, where {time_sliced} then went"
    )
