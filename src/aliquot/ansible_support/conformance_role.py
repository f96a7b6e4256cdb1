"""This module does the work of the role `conformance`.

The suite gets a host's variables from the play, so extra variables and vaults apply.
"""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ansible import context

from aliquot.ansible_support.play import lease_holder
from aliquot.errors import AliquotError, InputError
from aliquot.fleet.conformance import Runner
from aliquot.fleet.progress import ProgressDisplay
from aliquot.inventory import vault_options
from aliquot.inventory.hostvars import NODE_GROUP, inventory_folder, plain, variables_of
from aliquot.inventory.variables import read_settings
from aliquot.launch.suite import SuiteTarget, write_incomplete_report
from aliquot.model.finding import Finding
from aliquot.model.problems import Problems
from aliquot.reports import folder
from aliquot.reports.findings import rerun_by_cli
from aliquot.reports.fleet import VERDICTS
from aliquot.reports.publishing import as_text, publish
from aliquot.reports.text import one_line
from aliquot.suite.declaration import Profile
from aliquot.suite.outcomes import finding_of
from aliquot.suite.runner import summary
from aliquot.suite.runner.piped_variables import PipedVariables
from aliquot.suite.runner.report import FILE_NAME
from aliquot.suite.runner.selection import Selection
from aliquot.util.files import resolve
from aliquot.util.trees import Tree


def conform_host(task_vars: Tree, template: Callable[[Any], Any], progress: ProgressDisplay) -> Tree:
    """Run the suite on the task's host, and return the task's result. Bad variables make it incomplete."""
    _remember_vault_options()
    cluster, base = str(task_vars["inventory_hostname"]), inventory_folder(task_vars)
    problems = Problems(cluster)
    variables = variables_of(task_vars, template, problems)
    settings = read_settings(variables, Problems(cluster))  # the suite reports a bad one
    reports = resolve(base, settings["aliquot_report_dir"])
    selection = Selection(
        Profile(settings["aliquot_conformance_profile"]),
        checks=tuple(settings["aliquot_conformance_checks"]),
        nodes=tuple(settings["aliquot_conformance_nodes"]),
        opt_in=tuple(settings["aliquot_conformance_opt_in"]),
        waits=tuple(f"{name}={seconds}" for name, seconds in settings["aliquot_conformance_waits"].items()),
    )
    sources = plain(task_vars.get("ansible_inventory_sources") or [])
    has_nodes = bool(task_vars["groups"].get(NODE_GROUP))
    if has_nodes and len(sources) != 1:
        problems.error(
            NODE_GROUP, "the node checks read one inventory. Put its files in a folder, and name that."
        )
    inventory = Path(sources[0] if len(sources) == 1 else task_vars.get("inventory_file") or base)

    folder.clear(reports)
    if problems.errors:
        path = folder.cluster_folder(reports, cluster)
        report = write_incomplete_report(cluster, path, selection, finding_of(problems.as_error()))
    else:
        # After site.yml's roles in the same play, ansible-playbook holds the Lease until its handlers run.
        holder = lease_holder(cluster, os.getppid())
        target = SuiteTarget(
            cluster, inventory if has_nodes else None, PipedVariables(variables, base), holder
        )
        runner = Runner(reports, selection, progress, seconds=settings["aliquot_conformance_timeout"])
        report = runner.run([target])[cluster]
    return {
        "changed": False,
        "verdict": report["verdict"],
        "headline": one_line(summary.headline(report)),
        "run": {
            "cluster": cluster,
            "started": report["started"],
            "reports": str(reports),
            "inventory": str(inventory),
            "selection": json.loads(json.dumps(asdict(selection))),
        },
    }


def report_on(runs: Sequence[Tree], lost: Sequence[str] = ()) -> tuple[str, str]:
    """Publish a report in each folder that the runs name, and return the worst verdict and the summary."""
    if not runs:
        raise InputError("the suite has run on no cluster, so there is nothing to report.")
    _remember_vault_options()
    runs = [*runs, *(_lost_run(cluster, like=runs[0]) for cluster in lost)]
    by_cluster = {run["cluster"]: run for run in runs}

    def rerun(cluster: str, checks: Sequence[str], nodes: Sequence[str]) -> str:
        run = by_cluster[cluster]
        return rerun_by_cli(Path(run["inventory"]), Path(run["reports"]), _selection(run))(
            cluster, checks, nodes
        )

    fleets = {
        path: publish([_read(run) for run in runs if Path(run["reports"]) == path], path, rerun)
        for path in sorted({Path(run["reports"]) for run in runs})
    }
    verdicts = {str(fleet["verdict"]) for fleet in fleets.values()}
    worst = next(str(verdict) for verdict in VERDICTS if verdict in verdicts)
    return worst, "\n\n".join(as_text(fleet, path) for path, fleet in fleets.items())


def _remember_vault_options() -> None:
    """Have the commands in the report repeat the vault options that ansible-playbook was given."""
    ids, files, ask = map(context.CLIARGS.get, ("vault_ids", "vault_password_files", "ask_vault_pass"))
    vault_options.remember(ids or (), files or (), bool(ask))


def _lost_run(cluster: str, like: Tree) -> Tree:
    """Report a cluster whose task failed as incomplete, or the others alone could make the fleet green."""
    problem = Finding("its Ansible task failed before the suite could report.", "Ansible's output says why.")
    path = folder.cluster_folder(Path(like["reports"]), cluster)
    report = write_incomplete_report(cluster, path, _selection(like), problem)
    return like | {"cluster": cluster, "started": report["started"]}


def _selection(run: Tree) -> Selection:
    return Selection(**run["selection"] | {"profile": Profile(run["selection"]["profile"])})


def _read(run: Tree) -> Tree:
    path = folder.cluster_folder(Path(run["reports"]), run["cluster"]) / FILE_NAME
    try:
        report: Tree = json.loads(path.read_text())
    except (OSError, ValueError):
        raise AliquotError(f"{run['cluster']}: cannot read {path}. Is another run writing there?") from None
    if report["started"] != run.get("started", report["started"]):
        raise AliquotError(
            f"{run['cluster']}: {path} is of another run. Is the folder writable, and this run's alone?"
        )
    return report
