"""`aliquot conform`."""

import json
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence

from aliquot.errors import AliquotError, InputError
from aliquot.fleet import progress
from aliquot.fleet.conformance import Interrupted, Job, Runner
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes
from aliquot.reports import folder
from aliquot.reports.findings import Rerun, rerun_by_cli
from aliquot.reports.publishing import as_text, publish
from aliquot.reports.pushgateway import Pushgateway
from aliquot.suite.declaration import Profile
from aliquot.suite.runner.report import EXIT_CODES
from aliquot.suite.runner.selection import Selection
from aliquot.util.trees import Tree


def run(arguments: Namespace) -> int:
    selection, gateway = read_selection(arguments), Pushgateway.named(arguments.pushgateway)
    if arguments.forks < 1:
        raise InputError(f"--forks {arguments.forks}: write a whole number above 0")
    inventory = Inventory(arguments.inventory)
    jobs = [Job(cluster, inventory.source) for cluster in _chosen(inventory, arguments)]
    rerun = rerun_by_cli(arguments.inventory, arguments.report_dir, selection)
    with folder.claimed(arguments.report_dir):
        fleet = conform(jobs, selection, rerun, arguments, arguments.forks)
    return conclude(fleet, push(fleet, gateway), arguments)


def read_selection(arguments: Namespace) -> Selection:
    if not 0 < arguments.timeout < 10**7:
        raise InputError(f"--timeout {arguments.timeout:g}: write a number of seconds above 0")
    selection = Selection(
        Profile(arguments.profile),
        checks=tuple(arguments.check),
        nodes=tuple(arguments.node),
        opt_in=tuple(name for names in arguments.opt_in for name in names.split(",")),
        waits=tuple(arguments.wait),
        parallel=arguments.parallel,
        max_new_nodes=arguments.max_new_nodes,
    )
    selection.validate()
    return selection


def conform(
    jobs: Sequence[Job], selection: Selection, rerun: Rerun, arguments: Namespace, forks: int
) -> Tree:
    """An interrupted run gets its report too. A cancelled CI job or a deleted pod counts as Ctrl-C."""
    stopping = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL]
    for each in stopping:
        signal.signal(each, signal.default_int_handler)
    try:
        with progress.on_stderr([job.cluster for job in jobs]) as shown:
            reports = Runner(arguments.report_dir, selection, shown, forks, arguments.timeout).run(jobs)
    except Interrupted as interrupted:
        reports = interrupted.reports
    finally:
        for each in stopping:
            signal.signal(each, signal.SIG_DFL)
    return publish(list(reports.values()), arguments.report_dir, rerun)


def push(fleet: Tree, gateway: Pushgateway | None) -> list[str]:
    """Returns what went wrong."""
    troubles = []
    for cluster in fleet["clusters"]:
        try:
            if gateway:
                gateway.push(cluster)
        except AliquotError as error:
            troubles.append(str(error))
    return troubles


def conclude(fleet: Tree, troubles: list[str], arguments: Namespace) -> int:
    """A result that did not get to where it is read is not "all is well"."""
    print(json.dumps(fleet, indent=2) if arguments.json else f"\n{as_text(fleet, arguments.report_dir)}")
    for trouble in troubles:
        print(f"aliquot: {trouble}", file=sys.stderr)
    return EXIT_CODES[fleet["verdict"]] or (exit_codes.UNKNOWN if troubles else exit_codes.OK)


def _chosen(inventory: Inventory, arguments: Namespace) -> list[str]:
    for name in arguments.cluster:
        inventory.confirm_has(name)
    return list(dict.fromkeys(arguments.cluster)) or inventory.matching(arguments.limit)
