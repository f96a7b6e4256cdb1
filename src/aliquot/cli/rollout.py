"""`aliquot rollout` runs site.yml in waves, with smoke conformance after each."""

from argparse import Namespace
from dataclasses import asdict

from aliquot.cli.output import print_progress, print_result
from aliquot.errors import InputError
from aliquot.fleet.rollout import RolloutState, in_waves, roll_out
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes


def run(arguments: Namespace) -> int:
    inventory = Inventory(arguments.inventory)
    specs = inventory.specs(arguments.limit)
    if ambiguous := sorted(inventory.groups.intersection(spec.name for spec in specs)):
        raise InputError(
            f"{ambiguous[0]} names both a cluster and a group, so Ansible could not run it alone. Rename the group."
        )
    if arguments.list:
        statuses = in_waves(specs)
    else:
        try:
            arguments.report_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot create {arguments.report_dir}: {error.strerror}.") from None
        statuses = roll_out(inventory.source, specs, arguments.report_dir, print_progress)

    states = {each.state for each in statuses}
    is_halted = not arguments.list and states != {RolloutState.DONE}
    width, lines = max(len(each.cluster) for each in statuses), []
    for each in statuses:
        state = "" if arguments.list else each.state.replace("_", " ") + ", changed" * each.changed
        detail = each.detail and ": " + each.detail.replace("\n", "\n    ")
        lines.append(f"wave {each.wave}  {each.cluster:<{width}}  {state}{detail}".rstrip())
    if is_halted:
        lines.append("The rollout has halted. Fix the cause and run it again: it resumes.")
    print_result(arguments, {"halted": is_halted, "clusters": list(map(asdict, statuses))}, "\n".join(lines))
    if states & {RolloutState.FAILED, RolloutState.VIOLATED}:
        return exit_codes.FINDING
    return exit_codes.UNKNOWN if is_halted else exit_codes.OK
