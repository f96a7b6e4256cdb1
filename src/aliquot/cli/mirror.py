"""`aliquot mirror`."""

import json
from argparse import Namespace
from dataclasses import asdict

import yaml

from aliquot.artifacts import mirror
from aliquot.artifacts.mirror import Artifact
from aliquot.artifacts.requirements import render_context_of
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
    pieces: dict[Artifact, None] = {}
    gaps: dict[str, str] = {}
    for spec in specs:
        needed, lacking = _examine(spec, arguments)
        pieces |= dict.fromkeys(needed)
        gaps |= lacking

    if arguments.skopeo:
        print(yaml.safe_dump(mirror.for_skopeo(pieces), sort_keys=False), end="")
    elif arguments.json:
        listed = [
            asdict(each) | ({"problem": gaps.get(each.target)} if arguments.check else {}) for each in pieces
        ]
        print(json.dumps(listed, indent=2))
    elif arguments.check:
        for target, why in gaps.items():
            print(f"{target}: {why}")
        print(
            f"{len(gaps)} missing of {_tally(list(pieces))}."
            if gaps
            else f"Complete: {_tally(list(pieces))}."
        )
    else:
        for each in sorted(pieces, key=lambda piece: (piece.kind, piece.target)):
            names = dict.fromkeys([each.source or "(your own)", each.target])
            print(f"{each.kind}  {' -> '.join(names)}")
    return exit_codes.FINDING if gaps else exit_codes.OK


def _examine(spec: Spec, arguments: Namespace) -> tuple[list[Artifact], dict[str, str]]:
    setting = render_context_of(spec, arguments.node_os)
    if arguments.check and not arguments.from_upstream:
        charts = mirror.charts_of(setting.spec)
        if lacking := mirror.gaps(spec, charts):
            return charts, {chart: f"{why}, so no image was checked" for chart, why in lacking.items()}
    pieces = list(mirror.artifacts_of(setting, from_upstream=arguments.from_upstream))
    return pieces, mirror.gaps(spec, pieces) if arguments.check else {}


def _tally(pieces: list[Artifact]) -> str:
    return " and ".join(
        count(sum(piece.kind == kind for piece in pieces), kind) for kind in ("chart", "image")
    )
