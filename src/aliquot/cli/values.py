"""`aliquot values` prints a component's Helm values, offline."""

import json
import sys
from argparse import Namespace

import yaml

from aliquot.cli.validate import examine
from aliquot.errors import InputError
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes
from aliquot.model.spec import OWN_CHARTS
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.platforms import PLATFORMS
from aliquot.util.wording import did_you_mean
from aliquot.values.compose import values_for
from aliquot.values.wiring import derive


class _HelmValuesDumper(yaml.SafeDumper):
    """Writes YAML that Helm reads back the same, with no anchors."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Go reads y and n as booleans, and 1e3, 0o7 and 09 as numbers.
        could_be_misread = text.lower() in ("y", "n") or text[:1].isdigit()
        return self.represent_scalar("tag:yaml.org,2002:str", text, style='"' if could_be_misread else None)


_HelmValuesDumper.add_representer(str, _HelmValuesDumper.represent_text)


def run(arguments: Namespace) -> int:
    name = arguments.component.replace("-", "_")
    if name not in TITLES:
        raise InputError(
            f"there is no component {arguments.component}.{did_you_mean(name, TITLES)} Use one of {', '.join(TITLES)}."
        )
    spec, problems = examine(Inventory(arguments.inventory), arguments.cluster)
    if spec is None or problems.errors:
        raise problems.as_error()
    if spec.platform == "auto":
        raise InputError(
            f"{spec.name}: aliquot_platform is auto, which needs the cluster. "
            f"Set it to one of {', '.join(sorted(PLATFORMS))}."
        )
    if name not in OWN_CHARTS and not spec.needs(name):
        raise InputError(f"{spec.name}: the {TITLES[name]} is not part of {spec.mode}.")
    if spec.node_image == "auto" and PLATFORMS[spec.platform].has_own_node_images:
        problems.warn(
            "aliquot_node_image", "is auto, which needs the cluster. These values are for a standard image."
        )
    for warning in problems.warnings:
        print(warning, file=sys.stderr)
    values = values_for(name, spec, derive(spec, spec.assumed_node_image))
    if arguments.json:
        print(json.dumps(values, indent=2, sort_keys=True))
    else:
        print(yaml.dump(values, Dumper=_HelmValuesDumper, allow_unicode=True), end="")
    return exit_codes.OK
