"""Measures what a busy neighbour costs a half, in each compute mode. No mode caps compute, so nothing is judged."""

from aliquot.suite import HALF_GPU, SHARING, CheckResult, Feature, NodeUnderTest, NotApplicable, check
from aliquot.suite.gpu import throughput
from aliquot.suite.gpu.compute_modes import SM_SHARING_HALF, has_sm_sharing_tenant
from aliquot.suite.node_eligibility import is_simulated, is_simulated_device
from aliquot.suite.pods.probe_specs import ProbeSpec
from aliquot.upstream.pod_keys import SM_SHARING, TIME_SLICING


@check(
    "isolation.time-slicing-cost",
    "How much of its kernel throughput a half keeps beside a busy neighbour, in time-slicing.",
    modes=SHARING,
    only_measures=True,
    best_effort=True,
)
def test_the_cost_of_a_neighbour_in_time_slicing(node: NodeUnderTest, result: CheckResult) -> None:
    measure_halves(node, result, HALF_GPU, TIME_SLICING)


@check(
    "isolation.sm-sharing-cost",
    "How much of its kernel throughput a half keeps beside a busy neighbour, in sm-sharing.",
    modes=SHARING,
    needs=Feature.SM_SHARING,
    only_measures=True,
    best_effort=True,
)
def test_the_cost_of_a_neighbour_in_sm_sharing(node: NodeUnderTest, result: CheckResult) -> None:
    if has_sm_sharing_tenant(node):
        raise NotApplicable(
            f"a tenant uses the MPS server of {node.name}, which a probe killed at work could harm"
        )
    measure_halves(node, result, SM_SHARING_HALF, SM_SHARING)


def measure_halves(node: NodeUnderTest, result: CheckResult, half: ProbeSpec, mode: str) -> None:
    """Book an idle card whole, and record the throughput of one half for each size of kernel."""
    no_figure = NotApplicable(f"the GPUs of {node.name} are simulated, so their speed says nothing")
    if is_simulated(node.cluster_under_test.nodes[node.name]):
        raise no_figure
    with node.card(half, half) as card:
        if is_simulated_device(card.a.device):
            raise no_figure
        measured = {
            size: throughput.measure(card, blocks) for size, blocks in throughput.KERNEL_BLOCKS.items()
        }

    # Leaving the block has confirmed that the two halves still had the card to themselves.
    result.record(**card.evidence, compute_mode=mode)
    result.record(throughput={size: each.evidence for size, each in measured.items()})
    kept = " and ".join(f"{each.kept_percent:.0f}% with {size} kernels" for size, each in measured.items())
    is_steady = all(each.is_steady for each in measured.values())
    result.passed(
        f"in {mode} on {card.a.device['name']}, a half beside a busy neighbour keeps this much of its speed: {kept}"
        + ("" if is_steady else " (rough, since its speed alone also varied)")
    )
