"""The rig by hand: `python -m tests.rig up|exec|down --dir DIR`."""

import argparse
import os
import sys
from pathlib import Path

from aliquot_lab.errors import LabError
from tests.rig import lifecycle
from tests.rig.errors import RigError
from tests.rig.settings import Settings


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tests.rig", description="A real node with simulated GPUs."
    )
    actions = parser.add_subparsers(dest="action", required=True)
    up = actions.add_parser("up", help="start an empty cluster")
    execute = actions.add_parser("exec", help="run a command that can reach the cluster")
    down = actions.add_parser("down", help="end the cluster and keep its logs")
    for action in (up, execute, down):
        action.add_argument("--dir", type=Path, required=True, help="the rig's directory")
    up.add_argument("--upstream", type=Path, required=True, help="folder of charts and image archives")
    up.add_argument("--pins", default=Settings.pins, help="pin set (default: %(default)s)")
    up.add_argument("--upgrade-to", metavar="PINS", help="a second pin set whose images the node gets")
    up.add_argument("--mode", default=Settings.mode, choices=["NonMemoryEnforced", "HamiCore", "Disabled"])
    up.add_argument("--gpus", type=int, default=Settings.gpus, help="simulated cards (default: %(default)s)")
    up.add_argument("--helm", type=int, default=Settings.helm_major, choices=[3, 4])
    up.add_argument("--admission", action="store_true", help="register the node with the admission taint")
    execute.add_argument("command", nargs="+", help="the command, after --")
    return parser


def main() -> None:
    options = _parser().parse_args()
    if options.action == "up":
        upstream = str(options.upstream.resolve())
        settings = Settings(
            upstream,
            options.pins,
            options.mode,
            options.gpus,
            helm_major=options.helm,
            upgrade_to=options.upgrade_to,
            admission=options.admission,
        )
        print(f"The rig is up. Its inventory is {lifecycle.up(options.dir, settings).inventory}")
    elif options.action == "exec":
        command = lifecycle.Rig(options.dir.resolve()).command(*options.command)
        os.execvp(command[0], command)
    else:
        lifecycle.down(options.dir)


try:
    main()
except (RigError, LabError) as error:
    print(f"rig: {error}", file=sys.stderr)
    sys.exit(2)
except KeyboardInterrupt:
    sys.exit(130)
