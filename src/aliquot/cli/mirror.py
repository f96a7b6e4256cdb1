"""`aliquot mirror` lists the charts and images that clusters need, or says which of them a mirror lacks."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import asdict

import yaml

from aliquot.artifacts import mirror
from aliquot.artifacts.mirror import Artifact
from aliquot.artifacts.requirements import render_context_of
from aliquot.cli.output import print_result
from aliquot.errors import InputError
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes
from aliquot.model.spec import Spec
from aliquot.util.wording import count


def run(arguments: Namespace) -> int:
    inventory = Inventory(arguments.inventory)
    specs = inventory.specs(arguments.limit)
    if arguments.check and (bare := [spec.name for spec in specs if not spec.registry]):
        raise InputError(
            f"{', '.join(bare)}: there is no aliquot_registry to check. Choose clusters with --limit."
        )
    artifacts: dict[Artifact, None] = {}
    gaps: dict[str, str] = {}
    for spec in specs:
        needed, lacking = _examine(spec, arguments)
        artifacts |= dict.fromkeys(needed)
        gaps |= lacking

    if arguments.skopeo:
        print(yaml.safe_dump(mirror.for_skopeo(artifacts), sort_keys=False), end="")
    elif arguments.check:
        listed = [asdict(each) | {"problem": gaps.get(each.target)} for each in artifacts]
        total = f"{len(gaps)} missing of {_tally(artifacts)}." if gaps else f"Complete: {_tally(artifacts)}."
        print_result(arguments, listed, "\n".join([*(f"{name}: {why}" for name, why in gaps.items()), total]))
    else:
        ordered = sorted(artifacts, key=lambda each: (each.kind, each.target))
        print_result(arguments, list(map(asdict, artifacts)), "\n".join(map(_describe, ordered)))
    return exit_codes.FINDING if gaps else exit_codes.OK


def _examine(spec: Spec, arguments: Namespace) -> tuple[list[Artifact], dict[str, str]]:
    """Return the artifacts that a cluster needs and, with `--check`, why each missing one is missing."""
    context = render_context_of(spec, arguments.node_os)
    if arguments.check and not arguments.from_upstream:
        charts = mirror.charts_of(context.spec)
        if lacking := mirror.gaps(spec, charts):
            return charts, {chart: f"{why}, so no image was checked" for chart, why in lacking.items()}
    artifacts = list(mirror.artifacts_of(context, from_upstream=arguments.from_upstream))
    return artifacts, mirror.gaps(spec, artifacts) if arguments.check else {}


def _describe(artifact: Artifact) -> str:
    names = dict.fromkeys([artifact.source or "(your own)", artifact.target])
    return f"{artifact.kind}  {' -> '.join(names)}"


def _tally(artifacts: Collection[Artifact]) -> str:
    return " and ".join(
        count(sum(each.kind == kind for each in artifacts), kind) for kind in ("chart", "image")
    )
