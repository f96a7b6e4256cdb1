"""`aliquot rollout`."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict

from aliquot.errors import InputError
from aliquot.fleet.rollout import Rollout, RolloutState, in_waves
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes


def run(arguments: Namespace) -> int:
    inventory = Inventory(arguments.inventory)
    specs = inventory.specs(arguments.limit)
    if twins := sorted(inventory.groups.intersection(spec.name for spec in specs)):
        raise InputError(
            f"{twins[0]} names both a cluster and a group, so Ansible could not run it alone. Rename the group."
        )
    if arguments.list:
        progress = in_waves(specs)
    else:
        try:
            arguments.report_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot create {arguments.report_dir}: {error.strerror}.") from None
        progress = Rollout(inventory.source, arguments.report_dir, _tell).run(specs)

    states = {each.state for each in progress}
    is_halted = not arguments.list and states != {RolloutState.DONE}
    if arguments.json:
        print(json.dumps({"halted": is_halted, "clusters": [asdict(each) for each in progress]}, indent=2))
    else:
        width = max(len(each.cluster) for each in progress)
        for each in progress:
            state = "" if arguments.list else each.state.replace("_", " ") + ", changed" * each.changed
            print(
                f"wave {each.wave}  {each.cluster:<{width}}  {state}{each.detail and ': ' + each.detail}".rstrip()
            )
        if is_halted:
            print("The rollout has halted. Fix the cause and run it again: it resumes.")
    if states & {RolloutState.FAILED, RolloutState.VIOLATED}:
        return exit_codes.FINDING
    return exit_codes.UNKNOWN if is_halted else exit_codes.OK


def _tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
