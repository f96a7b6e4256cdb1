"""Checks that a whole GPU is shared with nobody."""

from aliquot.suite import HALF_GPU, CheckResult, NodeUnderTest, check, node_eligibility
from aliquot.suite.guarantees import CONTEXT_ALLOWANCE_MIB

IDLE_MIB = 2 * CONTEXT_ALLOWANCE_MIB
"""What may be in use on a card of one's own: the pod's context, and that of the node's MPS server."""


@check("isolation.whole-gpu", "A pod with a whole GPU shares it with nobody.", whole_gpus=True)
def test_a_whole_gpu_has_no_co_tenant(node: NodeUnderTest, result: CheckResult) -> None:
    is_fractional = not node_eligibility.why_unfit(node.cluster_under_test.nodes[node.name], node.spec)
    occupancy = node.occupancy()
    if (
        node.guarantees.admits_fractions
        and is_fractional
        and not occupancy.groups
        and occupancy.free_gpus > 1
    ):
        node.place(HALF_GPU).await_start()  # so that there is a shared GPU to be confused with

    pod = node.whole_gpu()

    uuid, used_mib = pod.device["uuid"], pod.device["total_mib"] - pod.device["free_mib"]
    groups = node.occupancy().groups.values()
    sharers = [name for group in groups if group.uuid == uuid for name in (*group.tenants, *group.ours)]
    result.record(node=node.name, gpu_uuid=uuid, pod=pod.name, used_mib=used_mib, allowed_mib=IDLE_MIB)
    result.record(shared_gpus_on_node=len(groups), co_tenants=sharers)
    result.expect(
        not sharers,
        f"{node.name}: {pod} asked for a whole GPU and got {uuid}, which {', '.join(sharers)} also uses.",
        "Check the device plugin, and that the node does not use time-slicing.",
    )
    result.expect(
        used_mib <= IDLE_MIB,
        f"{node.name}: {pod} asked for a whole GPU, and {used_mib:,} MiB of {uuid} are in use already.",
        "Look for its processes with nvidia-smi on the node.",
    )
    result.passed(f"no fraction is booked on the GPU of {pod}, and only {used_mib:,} MiB of it are in use")
