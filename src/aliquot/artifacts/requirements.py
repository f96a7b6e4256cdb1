"""Finds the charts and images of one cluster, by pulling each chart and rendering it with its values."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aliquot.artifacts import images
from aliquot.cluster import nodes
from aliquot.cluster.effective_spec import resolve_spec
from aliquot.cluster.facts import Facts
from aliquot.errors import ClusterError, InputError
from aliquot.helm.manifests import parse_manifests
from aliquot.helm.program import Helm
from aliquot.kube import Cluster
from aliquot.model.spec import GPU_OPERATOR, Component, Spec
from aliquot.upstream.platforms import PLATFORMS
from aliquot.util.trees import dig
from aliquot.values.compose import values_for
from aliquot.values.wiring import Wiring, derive, on_platform

ASSUMED_KUBERNETES = "v1.34.0"


@dataclass(frozen=True)
class RenderContext:
    """Everything that decides how a cluster's charts render."""

    spec: Spec
    wiring: Wiring
    kubernetes: str
    systems: tuple[str, ...]


@dataclass(frozen=True)
class RequiredArtifacts:
    """The charts and images that one cluster pulls."""

    charts: tuple[tuple[Component, str], ...]
    """Each component comes with the digest of its chart's package."""
    images: tuple[str, ...]


def render_context_of(spec: Spec, systems: Sequence[str]) -> RenderContext:
    """Return the RenderContext from the inventory and `systems` if they say enough, and else from the cluster."""
    offline = _offline(spec, systems)
    if offline and (systems or not offline.wiring.installs_driver(offline.spec)):
        return offline
    try:
        with Cluster(spec.context, spec.kubeconfig) as cluster:
            facts = Facts(cluster)
            resolved, wiring = resolve_spec(spec, facts)
            context = RenderContext(
                resolved, wiring, facts.kubernetes, tuple(systems) or systems_of(spec, facts)
            )
    except ClusterError as error:
        raise ClusterError(
            f"{spec.name}: {error}. To do without the cluster, set aliquot_platform and aliquot_node_image, "
            "and give --node-os."
        ) from None
    if wiring.installs_driver(resolved) and not context.systems:
        raise InputError(
            f"{spec.name}: the driver's image depends on the nodes' system, and no GPU node has NFD's labels "
            "yet. Name it, as in --node-os ubuntu24.04."
        )
    return context


def systems_of(spec: Spec, facts: Facts) -> tuple[str, ...]:
    """Return the endings of the driver's tags that the cluster's GPU nodes need."""
    precompiled = dig(spec.components[GPU_OPERATOR].values, "driver.usePrecompiled", False)
    seen = {
        images.system_of(node, precompiled=precompiled)
        for node in filter(nodes.has_operator_driver, facts.nodes)
    }
    return tuple(sorted(filter(None, seen)))


def find_required_artifacts(context: RenderContext) -> RequiredArtifacts:
    """Return the charts and images of the components that aliquot installs, and the probe's image."""
    spec, helm = context.spec, Helm(context.spec)
    charts, found = [], {images.qualified(spec.probe_image)}
    for component in (each for each in spec.stack if each.managed):
        with helm.pulled(component) as (chart, digest):
            found |= images_of(helm, component, chart, context)
        charts.append((component, digest))
    return RequiredArtifacts(tuple(charts), tuple(sorted(found)))


def images_of(helm: Helm, component: Component, chart: Path, context: RenderContext) -> set[str]:
    """Return the images that one component's chart names."""
    values = values_for(component.name, context.spec, context.wiring)
    rendered = helm.render(component, chart, values, context.kubernetes)
    return images.named_in(parse_manifests(rendered), context.systems)


def _offline(spec: Spec, systems: Sequence[str]) -> RenderContext | None:
    if spec.platform == "auto" or (
        spec.node_image == "auto" and PLATFORMS[spec.platform].has_own_node_images
    ):
        return None
    resolved = on_platform(spec, spec.platform)
    wiring = derive(resolved, spec.assumed_node_image)
    return RenderContext(resolved, wiring, ASSUMED_KUBERNETES, tuple(systems))
