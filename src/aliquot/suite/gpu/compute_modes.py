"""Requests and reads the two compute modes of NvFractions, time-slicing and sm-sharing."""

from collections import defaultdict

from aliquot.cluster.pods import compute_mode, groups_of, has_ended, is_reservation
from aliquot.kube import kinds
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.pods.probe_specs import HALF_GPU, ProbeSpec, container_key
from aliquot.upstream.pod_keys import COMPUTE_MODE_SUFFIX, SM_SHARING
from aliquot.util import objects

SM_SHARING_HALF = ProbeSpec(
    "sm-half", {**HALF_GPU.annotations, container_key(COMPUTE_MODE_SUFFIX): SM_SHARING}
)


def compute_modes(node: NodeUnderTest) -> dict[str, dict[str, str]]:
    """Return the compute mode of each fraction pod on the node, by GPU group and then by pod."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for pod in node.api.list(kinds.POD, fields=f"spec.nodeName={node.name}"):
        if not (has_ended(pod) or is_reservation(pod) or objects.is_deleting(pod)):
            for group in groups_of(pod):
                found[group][objects.full_name(pod)] = compute_mode(pod)
    return found


def has_sm_sharing_tenant(node: NodeUnderTest) -> bool:
    """Return whether a tenant is a client of the node's MPS server, which serves all of its cards."""
    modes = {pod: mode for pods in compute_modes(node).values() for pod, mode in pods.items()}
    return any(modes.get(tenant) == SM_SHARING for tenant in node.occupancy().tenants)
