"""`aliquot conform` tests many clusters at once, and writes one report."""

from argparse import Namespace
from collections.abc import Callable, Sequence

from aliquot.cli.output import print_progress, print_result
from aliquot.errors import AliquotError, InputError
from aliquot.fleet import progress
from aliquot.fleet.conformance import Interrupted, Runner
from aliquot.fleet.quarantine import quarantine_failed
from aliquot.inventory.loader import Inventory
from aliquot.launch.processes import interruptible
from aliquot.launch.suite import SuiteTarget
from aliquot.model import exit_codes
from aliquot.model.spec import Spec
from aliquot.reports import folder
from aliquot.reports.findings import Rerun, rerun_by_cli
from aliquot.reports.fleet import tested_nothing
from aliquot.reports.publishing import add_usage, as_text, publish
from aliquot.reports.pushgateway import Pushgateway
from aliquot.suite.declaration import Profile
from aliquot.suite.runner.report import EXIT_CODES
from aliquot.suite.runner.selection import Selection
from aliquot.usage.reading import UsageOptions, read_usage
from aliquot.util.masking import concealed
from aliquot.util.trees import Tree

USAGE_SECONDS = 120
"""The most that reading the usage of all clusters adds to a run."""


def run(arguments: Namespace) -> int:
    selection, gateway = read_selection(arguments), Pushgateway.named(arguments.pushgateway)
    if arguments.forks < 1:
        raise InputError(f"--forks {arguments.forks}: write a whole number above 0")
    inventory = Inventory(arguments.inventory)
    targets = [SuiteTarget(cluster, inventory.source) for cluster in _chosen(inventory, arguments)]
    specs = [inventory.spec(each.cluster) for each in targets] if arguments.quarantine else []
    rerun = rerun_by_cli(arguments.inventory or inventory.source, arguments.report_dir, selection)
    with folder.claimed(arguments.report_dir):
        fleet, was_interrupted = conform(targets, selection, rerun, arguments, arguments.forks, specs)
        errors = push(fleet, gateway)
        if not was_interrupted:
            draw_usage(fleet, inventory.spec, selection, arguments)
    return conclude(fleet, errors, arguments)


def read_selection(arguments: Namespace) -> Selection:
    """Return the checks and limits that the flags select, after validating them."""
    if not 0 < arguments.timeout < 10**7:
        raise InputError(f"--timeout {arguments.timeout:g}: write a number of seconds above 0")
    if arguments.quarantine is not None and not 0 < arguments.quarantine < 100:
        raise InputError(f"--quarantine {arguments.quarantine}: write a percentage from 1 to 99")
    if arguments.quarantine and arguments.profile == Profile.READ_ONLY:
        raise InputError("--quarantine needs the smoke or the full profile: the read-only one writes nothing")
    selection = Selection(
        Profile(arguments.profile),
        checks=tuple(arguments.check),
        nodes=tuple(arguments.node),
        opt_in=tuple(name for names in arguments.opt_in for name in names.split(",")),
        waits=tuple(arguments.wait),
        parallel=arguments.parallel,
        max_new_nodes=arguments.max_new_nodes,
        skips=tuple(arguments.skip),
    )
    selection.validate()
    return selection


def conform(
    targets: Sequence[SuiteTarget],
    selection: Selection,
    rerun: Rerun,
    arguments: Namespace,
    forks: int,
    quarantining: Sequence[Spec] = (),
) -> tuple[Tree, bool]:
    """Test the clusters, publish the fleet's report, and return it with whether Ctrl-C or SIGTERM cut the run short.

    A run that was not interrupted also closes the failed nodes of the clusters in `quarantining`.
    """
    was_interrupted = False
    try:
        with interruptible(), progress.on_stderr([each.cluster for each in targets]) as display:
            reports = Runner(arguments.report_dir, selection, display, forks, arguments.timeout).run(targets)
    except Interrupted as interrupted:
        reports, quarantining, was_interrupted = interrupted.reports, (), True
    quarantines = {
        spec.name: quarantine_failed(spec, reports[spec.name], arguments.quarantine) for spec in quarantining
    }
    fleet = publish(list(reports.values()), arguments.report_dir, rerun, quarantines=quarantines)
    return fleet, was_interrupted


def draw_usage(
    fleet: Tree,
    spec_of: Callable[[str], Spec],
    selection: Selection,
    arguments: Namespace,
    deliver: Callable[[], object] = lambda: None,
) -> None:
    """Add to the page the live usage of each cluster that the run tested as a whole, and then call `deliver`.

    The verdict is out by now. A failure or a signal here costs only the drawing, and never changes the exit code.
    """
    reports = [cluster["report"] for cluster in fleet["clusters"]]
    tested = [each["cluster"] for each in reports if not (tested_nothing(each) or each["problems"])]
    if arguments.no_usage or selection.checks or selection.nodes or not tested:
        return
    try:
        with interruptible():
            usage = read_usage(list(map(spec_of, tested)), UsageOptions(), USAGE_SECONDS)
            add_usage(fleet, concealed(usage), arguments.report_dir)
            deliver()
    except (Exception, KeyboardInterrupt) as error:
        reason = "interrupted" if isinstance(error, KeyboardInterrupt) else str(error) or repr(error)
        print_progress(concealed(f"warning: the report does not show GPU memory use: {reason}"))


def push(fleet: Tree, gateway: Pushgateway | None) -> list[str]:
    """Push each cluster's metrics, and return the errors."""
    errors = []
    for cluster in fleet["clusters"]:
        try:
            if gateway:
                gateway.push(cluster)
        except AliquotError as error:
            errors.append(str(error))
    return errors


def conclude(fleet: Tree, errors: list[str], arguments: Namespace) -> int:
    """Print the report and return the exit code, which is not 0 if the report could not be delivered."""
    print_result(arguments, fleet, f"\n{as_text(fleet, arguments.report_dir)}")
    for error in errors:
        print_progress(f"aliquot: {error}")
    return EXIT_CODES[fleet["verdict"]] or (exit_codes.UNKNOWN if errors else exit_codes.OK)


def _chosen(inventory: Inventory, arguments: Namespace) -> list[str]:
    for name in arguments.cluster:
        inventory.confirm_has(name)
    return list(dict.fromkeys(arguments.cluster)) or inventory.matching(arguments.limit)
