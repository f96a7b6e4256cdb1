"""Finds the pods that hold an NVIDIA GPU through a DRA claim. A pod itself does not show what its claims are for."""

from collections.abc import Iterator

from aliquot.cluster import listing, pods
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.upstream.dra import GPU_DRA_DRIVER
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


def read_dra_pods(cluster: Cluster) -> list[Tree]:
    """Return the unfinished pods with a claim on a GPU. As for the GPU Operator, an unreadable claim counts."""
    try:
        claims = {
            objects.full_name(claim) for claim in cluster.list(kinds.RESOURCE_CLAIM) if _holds_gpu(claim)
        }
    except ApiError as error:
        if error.status != 403:
            raise
        return listing.read_pods(cluster, fields=pods.UNFINISHED, only=lambda pod: any(_claims_of(pod)))
    if not claims:
        return []
    return listing.read_pods(
        cluster, fields=pods.UNFINISHED, only=lambda pod: not claims.isdisjoint(_claims_of(pod))
    )


def read_shared_claims(cluster: Cluster) -> list[str]:
    """Return the namespace/name of each claim on a GPU that several pods use, or none if claims may not be read."""
    try:
        claims = cluster.list(kinds.RESOURCE_CLAIM)
    except ApiError as error:
        if error.status != 403:
            raise
        return []
    shared = (claim for claim in claims if len(dig(claim, "status.reservedFor", [])) > 1)
    return [objects.full_name(claim) for claim in shared if _holds_gpu(claim)]


def _holds_gpu(claim: Tree) -> bool:
    return any(
        device.get("driver") == GPU_DRA_DRIVER and not device.get("adminAccess")
        for device in dig(claim, "status.allocation.devices.results", [])
    )


def _claims_of(pod: Tree) -> Iterator[str]:
    """Yield the namespace/name of each of the pod's claims. One made from a template is named in the status."""
    for entry in (*dig(pod, "spec.resourceClaims", []), *dig(pod, "status.resourceClaimStatuses", [])):
        if name := entry.get("resourceClaimName"):
            yield f"{objects.namespace(pod)}/{name}"
