"""Locks a pin set to digests."""

from dataclasses import replace

from aliquot.artifacts.registry import Registries
from aliquot.artifacts.requirements import RenderContext, find_required_artifacts
from aliquot.errors import RefusedError
from aliquot.model.spec import COMPONENTS
from aliquot.upstream import pins
from aliquot.util.trees import Tree
from aliquot.util.wording import some


def locked_set(context: RenderContext) -> Tree:
    """Return a pin set with the digest of each chart and image, as the cluster's registry has them now."""
    spec = replace(context.spec, digests=None)  # locking anew accepts what the registry now holds
    required = find_required_artifacts(replace(context, spec=spec))
    images = Registries(spec.registry_ca_file).digests(required.images)
    if missing := [image for image, digest in images.items() if digest is None]:
        raise RefusedError(
            f"{spec.name}: nothing was locked, because the registry lacks {some(missing, 20)}."
        )
    return {
        "format_version": pins.FORMAT_VERSION,
        "description": f"Locked from {spec.pins} for {spec.name}, in {spec.mode}.",
        **{
            name: each.version
            for name, each in spec.components.items()
            if name in COMPONENTS and each.version
        },
        "driver": spec.driver_version,
        "digests": {
            "charts": {pins.chart_key(component): digest for component, digest in required.charts},
            "images": images,
        },
    }
