"""Lists what a mirror must hold for a cluster, where each artifact comes from, and what the mirror lacks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from aliquot.artifacts import images
from aliquot.artifacts.registry import Registries, split
from aliquot.artifacts.requirements import RenderContext, images_of
from aliquot.helm.program import Helm, HelmError
from aliquot.model.spec import Component, Spec
from aliquot.upstream.catalog import PROBE_IMAGE, UPSTREAM, mirrored
from aliquot.util.trees import Tree


@dataclass(frozen=True)
class Artifact:
    """A chart or an image, under upstream's name and under the mirror's."""

    kind: str
    """`chart` or `image`."""
    source: str | None
    """It is None for an image that the user's own values place in the mirror."""
    target: str
    """The name under which the cluster pulls it."""


def artifacts_of(context: RenderContext, *, from_upstream: bool) -> Iterator[Artifact]:
    """Yield a cluster's charts and images. Each chart is rendered with the mirror and without, to get both names."""
    spec = context.spec
    # Helm trusts only the CA that it is given. One that is named with no mirror is for a proxy, and stays.
    authority = None if spec.registry else spec.registry_ca_file
    direct = replace(context, spec=replace(spec, registry=None, registry_ca_file=authority))
    helm = Helm(direct.spec if from_upstream else spec)
    yield from charts_of(spec)
    yield from _paired({images.qualified(spec.probe_image)}, {PROBE_IMAGE}, spec.registry)
    for component in _managed(spec):
        try:
            with helm.pulled(component) as (chart, _):
                requested, published = (images_of(helm, component, chart, each) for each in (context, direct))
        except HelmError as error:
            hint = " If the mirror has no charts yet, add --from-upstream." * bool(
                spec.registry and not from_upstream
            )
            raise HelmError(f"{spec.name}: cannot read {helm.address(component)}: {error}.{hint}") from None
        yield from _paired(requested, published, spec.registry)


def charts_of(spec: Spec) -> list[Artifact]:
    """Return the charts of the components that aliquot installs."""
    sources = [f"{UPSTREAM[component.name].chart}:{component.version}" for component in _managed(spec)]
    return [Artifact("chart", source, mirrored(source, spec.registry)) for source in sources]


def gaps(spec: Spec, artifacts: Iterable[Artifact]) -> dict[str, str]:
    """Return why each missing artifact cannot be pulled from the mirror. No other registry is asked."""
    targets = sorted({artifact.target for artifact in artifacts})
    host = str(spec.registry).partition("/")[0]
    inside = Registries(spec.registry_ca_file).digests(each for each in targets if split(each)[0] == host)
    return {
        target: "not in the mirror"
        if target in inside
        else "named outside the mirror by the inventory's own settings"
        for target in targets
        if not inside.get(target)
    }


def for_skopeo(artifacts: Iterable[Artifact]) -> Tree:
    """Return the document that `skopeo sync --src yaml` takes."""
    hosts: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for source in filter(None, (artifact.source for artifact in artifacts)):
        host, repository, version = split(source)
        hosts[host][repository].add(version)
    return {
        host: {"images": {repository: sorted(tags) for repository, tags in sorted(repositories.items())}}
        for host, repositories in sorted(hosts.items())
    }


def _managed(spec: Spec) -> list[Component]:
    return [component for component in spec.stack if component.managed]


def _paired(requested: set[str], published: set[str], registry: str | None) -> Iterator[Artifact]:
    sources = {mirrored(image, registry): image for image in published}
    for image in sorted(requested):
        is_users_own = registry and image.startswith(f"{registry.partition('/')[0]}/")
        yield Artifact("image", sources.get(image, None if is_users_own else image), image)
