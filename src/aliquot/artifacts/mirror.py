"""What a mirror must hold for some clusters, where each piece comes from, and what the mirror still lacks."""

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
    kind: str
    """`chart` or `image`."""
    source: str | None
    """None for an image that the user's own values place in the mirror."""
    target: str
    """The name under which the cluster asks for it."""


def artifacts_of(setting: RenderContext, *, from_upstream: bool) -> Iterator[Artifact]:
    """Each chart is rendered twice, with the mirror and without, to learn both names of each image."""
    spec = setting.spec
    direct = replace(setting, spec=replace(spec, registry=None))
    helm = Helm(direct.spec if from_upstream else spec)
    yield from charts_of(spec)
    yield from _paired({images.qualified(spec.probe_image)}, {PROBE_IMAGE}, spec.registry)
    for component in _managed(spec):
        try:
            with helm.pulled(component) as (chart, _):
                asked, published = (images_of(helm, component, chart, each) for each in (setting, direct))
        except HelmError as error:
            hint = " If the mirror has no charts yet, add --from-upstream." * bool(
                spec.registry and not from_upstream
            )
            raise HelmError(f"{spec.name}: cannot read {helm.address(component)}: {error}.{hint}") from None
        yield from _paired(asked, published, spec.registry)


def charts_of(spec: Spec) -> list[Artifact]:
    sources = [f"{UPSTREAM[component.name].chart}:{component.version}" for component in _managed(spec)]
    return [Artifact("chart", source, mirrored(source, spec.registry)) for source in sources]


def gaps(spec: Spec, pieces: Iterable[Artifact]) -> dict[str, str]:
    """Why each piece could not be had with the mirror as the only source. No other registry is asked."""
    targets = sorted({piece.target for piece in pieces})
    host = str(spec.registry).partition("/")[0]
    inside = Registries(spec.registry_ca_file).digests(each for each in targets if split(each)[0] == host)
    return {
        target: "not in the mirror"
        if target in inside
        else "named outside the mirror by the inventory's own settings"
        for target in targets
        if not inside.get(target)
    }


def for_skopeo(pieces: Iterable[Artifact]) -> Tree:
    """The document that `skopeo sync --src yaml` takes."""
    hosts: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for source in filter(None, (piece.source for piece in pieces)):
        host, repository, version = split(source)
        hosts[host][repository].add(version)
    return {
        host: {"images": {repository: sorted(tags) for repository, tags in sorted(repositories.items())}}
        for host, repositories in sorted(hosts.items())
    }


def _managed(spec: Spec) -> list[Component]:
    return [component for component in spec.stack if component.managed]


def _paired(asked: set[str], published: set[str], registry: str | None) -> Iterator[Artifact]:
    sources = {mirrored(image, registry): image for image in published}
    for image in sorted(asked):
        is_users_own = registry and image.startswith(f"{registry.partition('/')[0]}/")
        yield Artifact("image", sources.get(image, None if is_users_own else image), image)
