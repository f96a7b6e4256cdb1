"""`aliquot values` prints a component's Helm values, offline."""

import json
import sys
from argparse import Namespace
from io import TextIOWrapper

from aliquot.cli.output import print_progress
from aliquot.cli.validate import examine
from aliquot.errors import InputError
from aliquot.fleet.chart_values import SECTIONS, pod_inventory
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes
from aliquot.model.problems import Problems
from aliquot.model.spec import OWN_CHARTS, Spec
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.platforms import PLATFORMS
from aliquot.util import helm_yaml
from aliquot.util.masking import masked
from aliquot.util.trees import Tree
from aliquot.util.wording import did_you_mean
from aliquot.values.compose import values_for
from aliquot.values.wiring import derive


def run(arguments: Namespace) -> int:
    name = arguments.component.replace("-", "_")
    if name not in (known := [*TITLES, *SECTIONS]):
        raise InputError(
            f"there is no component {arguments.component}.{did_you_mean(name, known)} Use one of {', '.join(known)}."
        )
    inventory = Inventory(arguments.inventory)
    spec, problems = examine(inventory, arguments.cluster, is_strict=False)
    if spec is None or problems.errors:
        raise problems.as_error()
    if name in SECTIONS:
        given, base = inventory.variables(spec.name)
        values, left_out = pod_inventory(SECTIONS[name], spec, given, base, arguments.with_secrets)
        for where in left_out:
            problems.warn(where, "may hold a secret, which is left out. --with-secrets keeps it.")
    else:
        values = _release_values(name, spec, problems)
    if masked(values) != values:
        problems.warn(
            arguments.component, "these values hold secrets in clear. Keep them out of logs and Git."
        )
    for warning in problems.warnings:
        print_progress(str(warning))
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # which Helm reads, whatever the locale
    if arguments.json:
        print(json.dumps(values, indent=2, sort_keys=True))
    else:
        print(helm_yaml.dump(values), end="")
    return exit_codes.OK


def _release_values(name: str, spec: Spec, problems: Problems) -> Tree:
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
    return values_for(name, spec, derive(spec, spec.assumed_node_image))
