"""`aliquot validate`."""

import json
import multiprocessing
import os
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict

from aliquot.deploy.preflight.rules import check_offline, check_waivers
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes
from aliquot.model.problems import Problems
from aliquot.model.spec import Spec
from aliquot.util.wording import count
from aliquot.values.wiring import on_declared_platform

CLUSTERS_WORTH_A_PROCESS = 20

_Examined = tuple[object, Problems]
"""Where a cluster is reached, if that is known, and its problems."""
_inherited: list[Inventory] = []
"""An inventory cannot be sent to another process, but a fork has it."""


def run(arguments: Namespace) -> int:
    inventory = Inventory(arguments.inventory)
    clusters = inventory.matching(arguments.limit)
    examined = _examine_all(inventory, clusters)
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
