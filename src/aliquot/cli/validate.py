"""`aliquot validate`."""

import json
from argparse import Namespace
from dataclasses import asdict

from aliquot import exit_codes
from aliquot.inventory import Inventory
from aliquot.preflight.rules import check_offline, check_waivers
from aliquot.problems import Problems
from aliquot.spec import Spec
from aliquot.wiring import on_declared_platform
from aliquot.wording import count


def run(arguments: Namespace) -> int:
    inventory = Inventory(arguments.inventory)
    clusters = inventory.matching(arguments.limit)
    examined = [examine(inventory, cluster) for cluster in clusters]
    _check_targets_differ(examined)
    problems = [problem for _, found in examined for problem in found]
    errors = sum(problem.severity == "error" for problem in problems)
    if arguments.json:
        result = {
            "valid": not errors,
            "clusters": clusters,
            "problems": [asdict(problem) for problem in problems],
        }
        print(json.dumps(result, indent=2))
    else:
        for problem in problems:
            print(problem)
        print(
            f"{count(len(clusters), 'cluster')}: {count(errors, 'error')}, {count(len(problems) - errors, 'warning')}"
        )
    return exit_codes.BAD_INPUT if errors else exit_codes.OK


def examine(inventory: Inventory, cluster: str) -> tuple[Spec | None, Problems]:
    """All that can be said of a cluster offline. Its Spec is on its platform, if that is explicit."""
    spec, problems = inventory.examine(cluster)
    if spec:
        spec = on_declared_platform(spec)
        check_waivers(spec, problems)
        check_offline(spec, problems)
    return spec, problems


def _check_targets_differ(examined: list[tuple[Spec | None, Problems]]) -> None:
    first: dict[object, str] = {}
    for spec, problems in examined:
        if spec and (other := first.setdefault((spec.kubeconfig, spec.context), spec.name)) != spec.name:
            problems.warn(
                "aliquot_context", f"{other} has the same context. Only one host can install a cluster."
            )
