"""The charts and images of one cluster, found by pulling each chart and rendering it with its values."""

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
    """What the lists depend on besides the inventory."""

    spec: Spec
    wiring: Wiring
    kubernetes: str
    systems: tuple[str, ...]


@dataclass(frozen=True)
class RequiredArtifacts:
    charts: tuple[tuple[Component, str], ...]
    """Each with the digest of its package."""
    images: tuple[str, ...]


def render_context_of(spec: Spec, systems: Sequence[str]) -> RenderContext:
    """From the inventory alone if that and `systems` say enough; else the cluster is read."""
    offline = _offline(spec, systems)
    if offline and (systems or not _installs_driver(offline)):
        return offline
    try:
        with Cluster(spec.context, spec.kubeconfig) as cluster:
            facts = Facts(cluster)
            settled, wiring = resolve_spec(spec, facts)
            setting = RenderContext(
                settled, wiring, facts.kubernetes, tuple(systems) or systems_of(spec, facts)
            )
    except ClusterError as error:
        raise ClusterError(
            f"{spec.name}: {error}. To do without the cluster, set aliquot_platform and aliquot_node_image, "
            "and give --node-os."
        ) from None
    if _installs_driver(setting) and not setting.systems:
        raise InputError(
            f"{spec.name}: the driver's image depends on the nodes' system, and no GPU node has NFD's labels "
            "yet. Name it, as in --node-os ubuntu24.04."
        )
    return setting


def systems_of(spec: Spec, facts: Facts) -> tuple[str, ...]:
    precompiled = dig(spec.components[GPU_OPERATOR].values, "driver.usePrecompiled", False)
    seen = {
        images.system_of(node, precompiled=precompiled)
        for node in filter(nodes.has_operator_driver, facts.nodes)
    }
    return tuple(sorted(filter(None, seen)))


def find_required_artifacts(setting: RenderContext) -> RequiredArtifacts:
    spec, helm = setting.spec, Helm(setting.spec)
    charts, found = [], {images.qualified(spec.probe_image)}
    for component in (each for each in spec.stack if each.managed):
        with helm.pulled(component) as (chart, digest):
            found |= images_of(helm, component, chart, setting)
        charts.append((component, digest))
    return RequiredArtifacts(tuple(charts), tuple(sorted(found)))


def images_of(helm: Helm, component: Component, chart: Path, setting: RenderContext) -> set[str]:
    values = values_for(component.name, setting.spec, setting.wiring)
    rendered = helm.render(component, chart, values, setting.kubernetes)
    return images.named_in(parse_manifests(rendered), setting.systems)


def _offline(spec: Spec, systems: Sequence[str]) -> RenderContext | None:
    if spec.platform == "auto" or (
        spec.node_image == "auto" and PLATFORMS[spec.platform].has_own_node_images
    ):
        return None
    settled = on_platform(spec, spec.platform)
    wiring = derive(settled, spec.assumed_node_image)
    return RenderContext(settled, wiring, ASSUMED_KUBERNETES, tuple(systems))


def _installs_driver(setting: RenderContext) -> bool:
    return setting.spec.components[GPU_OPERATOR].managed and setting.wiring.operator_driver
