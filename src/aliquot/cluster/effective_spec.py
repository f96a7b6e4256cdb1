"""Completes a Spec with what only the cluster can tell: its platform and its nodes' image."""

from collections import Counter

from aliquot.cluster import nodes
from aliquot.cluster.facts import Facts
from aliquot.model.spec import GPU_OPERATOR, Spec
from aliquot.upstream.platforms import image_of
from aliquot.values.wiring import Wiring, derive, on_platform


def resolve_spec(declared: Spec, facts: Facts) -> tuple[Spec, Wiring]:
    """Return the Spec on the cluster's platform, and the Wiring that follows from its nodes."""
    spec = on_platform(declared, facts.platform if declared.platform == "auto" else declared.platform)
    live_version = next((install.version for install in facts.installs[GPU_OPERATOR]), None)
    return spec, derive(spec, _node_image(spec, facts), facts.cluster_policy, live_version)


def _node_image(spec: Spec, facts: Facts) -> str:
    """Return the GPU nodes' image. With no GPU node the recorded one decides, so scaling to zero changes nothing."""
    if spec.node_image != "auto":
        return spec.node_image
    images = Counter(image_of(node) for node in facts.nodes if nodes.pool_of(node, spec.pools))
    remembered = facts.record.node_image if facts.record else None
    if remembered and (remembered in images or not images):
        return remembered
    images = images or Counter(map(image_of, facts.nodes))
    return images.most_common(1)[0][0] if images else "standard"
