"""`aliquot rollout` runs site.yml in waves, with smoke conformance after each."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta
from textwrap import indent

from aliquot.cli.output import print_progress, print_result
from aliquot.errors import InputError
from aliquot.fleet.rollout import ClusterStatus, Rollout, RolloutPace, RolloutState, in_waves, plan_waves
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes
from aliquot.reports import folder
from aliquot.util import durations

LONGEST_SOAK = timedelta(days=365)


def run(arguments: Namespace) -> int:
    if not (arguments.report_dir or arguments.list or arguments.check):
        raise InputError("rollout needs --report-dir DIR, or else --list or --check")
    pace = RolloutPace(_soak(arguments.soak), arguments.pause, arguments.resume)
    inventory = Inventory(arguments.inventory)
    specs = inventory.specs(arguments.limit)
    if ambiguous := sorted(inventory.groups.intersection(spec.name for spec in specs)):
        raise InputError(
            f"{ambiguous[0]} names both a cluster and a group, so Ansible could not run it alone. Rename the group."
        )
    is_halted, is_paused, ending = False, False, []
    if arguments.list:
        statuses = in_waves(specs)
    elif arguments.check:
        statuses = plan_waves(inventory.source, specs, print_progress)
        ending = ["Nothing was changed."]
    else:
        rollout = Rollout(inventory.source, specs, arguments.report_dir, pace, print_progress)
        with folder.claimed(arguments.report_dir):
            rollout.run()
        statuses, is_paused = rollout.statuses, rollout.is_paused
        is_halted = not is_paused and any(each.state is not RolloutState.DONE for each in statuses)
        ending = ["The rollout has halted. Fix the cause, and run it again with --resume."] * is_halted
        ending += ["The rollout is paused. Run it again with --resume for the next wave."] * is_paused
        ending.append(f"Report: {arguments.report_dir / folder.PAGE}")

    result = {"halted": is_halted, "paused": is_paused, "clusters": list(map(asdict, statuses))}
    print_result(arguments, result, "\n".join([*_rows(statuses, arguments), *ending]))
    if any(each.state in (RolloutState.FAILED, RolloutState.VIOLATED) for each in statuses):
        return exit_codes.FINDING
    return exit_codes.UNKNOWN if is_halted else exit_codes.OK


def _soak(text: str | None) -> timedelta:
    try:
        soak = timedelta() if text is None else durations.parse(text)
    except ValueError as error:
        raise InputError(f"--soak: {error}") from None
    if soak > LONGEST_SOAK:
        raise InputError(f"--soak {text}: write at most {LONGEST_SOAK.days}d")
    return soak


def _rows(statuses: list[ClusterStatus], arguments: Namespace) -> Iterator[str]:
    width = max(len(each.cluster) for each in statuses)
    for each in statuses:
        change = ", would change" if arguments.check else ", changed"
        state = each.state.in_words + " earlier" * (each.resumed and each.state is RolloutState.DONE)
        state = "" if arguments.list else state + change * each.changed
        detail = each.detail and ": " + each.detail.replace("\n", "\n    ")
        yield f"wave {each.wave}  {each.cluster:<{width}}  {state}{detail}".rstrip()
        if arguments.check and each.plan:
            yield indent(each.plan.rstrip(), "    ")
