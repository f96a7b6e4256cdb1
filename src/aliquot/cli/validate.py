"""`aliquot validate` reports every error and warning in an inventory, offline."""

import multiprocessing
import os
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict

from aliquot.cli.output import print_result
from aliquot.deploy.preflight.rules import check_offline, check_waivers
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes
from aliquot.model.problems import Problems
from aliquot.model.spec import Spec
from aliquot.util.wording import count
from aliquot.values.wiring import on_declared_platform

CLUSTERS_WORTH_A_PROCESS = 20

_Examined = tuple[object, Problems]
"""This pairs a cluster's kubeconfig and context, if they are known, with its problems."""
_inherited: list[Inventory] = []
"""An inventory cannot be sent to another process, but a fork has it."""


def run(arguments: Namespace) -> int:
    inventory = Inventory(arguments.inventory)
    clusters = inventory.matching(arguments.limit)
    examined = _examine_all(inventory, clusters)
    _check_targets_differ(examined)
    problems = [problem for _, found in examined for problem in found]
    errors = sum(problem.severity == "error" for problem in problems)
    result = {"valid": not errors, "clusters": clusters, "problems": list(map(asdict, problems))}
    counts = f"{count(errors, 'error')}, {count(len(problems) - errors, 'warning')}"
    lines = [*map(str, problems), f"{count(len(clusters), 'cluster')}: {counts}"]
    print_result(arguments, result, "\n".join(lines))
    return exit_codes.BAD_INPUT if errors else exit_codes.OK


def examine(inventory: Inventory, cluster: str, *, is_strict: bool = True) -> tuple[Spec | None, Problems]:
    """Return a cluster's Spec, on its platform if that is explicit, and every problem that shows offline."""
    spec, problems = inventory.examine(cluster)
    if spec:
        spec = on_declared_platform(spec)
        check_waivers(spec, problems)
        check_offline(spec, problems, is_strict=is_strict)
        _check_skips(spec, problems)
    return spec, problems


def _check_skips(spec: Spec, problems: Problems) -> None:
    if spec.skip_checks:
        from aliquot.suite import skips  # the suite is slow to import, and few inventories need it
        from aliquot.suite.runner import catalogue

        for message in skips.unmatched(spec.skip_checks, catalogue.ids()):
            problems.error(skips.VARIABLE, message)


def _examine_all(inventory: Inventory, clusters: list[str]) -> list[_Examined]:
    _inherited[:] = [inventory]
    processes = min(os.cpu_count() or 1, len(clusters) // CLUSTERS_WORTH_A_PROCESS)
    if processes < 2:
        return list(map(_examine_inherited, clusters))
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_examine_inherited, clusters, chunksize=5))


def _examine_inherited(cluster: str) -> _Examined:
    spec, problems = examine(_inherited[0], cluster)
    return spec and (spec.kubeconfig, spec.context), problems


def _check_targets_differ(examined: list[_Examined]) -> None:
    first: dict[object, str] = {}
    for target, problems in examined:
        if target and (other := first.setdefault(target, problems.cluster)) != problems.cluster:
            problems.warn(
                "aliquot_context", f"{other} has the same context. Only one host can install a cluster."
            )
