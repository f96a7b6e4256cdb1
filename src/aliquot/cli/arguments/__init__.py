"""The subcommands of the `aliquot` command. The other modules here add their options."""

from argparse import ArgumentParser
from pathlib import Path

from aliquot import __version__
from aliquot.cli.arguments.deploying import (
    add_init,
    add_mirror,
    add_pins,
    add_plan,
    add_rehearse,
    add_rollout,
    add_values,
)
from aliquot.cli.arguments.lab import add_lab
from aliquot.cli.arguments.proving import add_conformance, add_nodes, add_restart_uncapped
from aliquot.cli.arguments.shared import (
    MODES,
    CommandParser,
    add_inventory,
    add_limit,
    source_options,
    subcommands,
)
from aliquot.cli.arguments.workloads import add_fit, add_usage, add_why

DEFAULT_PINS = "2026-12"


def parser() -> ArgumentParser:
    """Return the parser of the whole command line."""
    root: ArgumentParser = CommandParser(prog="aliquot")
    root.add_argument("--version", action="version", version=f"aliquot {__version__}")
    root.set_defaults(verbose=False, module=None)  # `module` is set by an action that has one of its own
    root.set_defaults(inventory=None, vault_id=[], vault_password_file=[], ask_vault_password=False)
    command = subcommands(root, "command", required=True)

    inventory, as_json, folder, stack = (ArgumentParser(add_help=False) for _ in range(4))
    add_inventory(inventory)
    as_json.add_argument("--json", action="store_true", help="print the result as JSON")
    folder.add_argument("--dir", required=True, type=Path, help="the folder that holds the lab")
    stack.add_argument(
        "--mode", choices=MODES, help="how GPUs are shared; default: the best mode that the pin set supports"
    )
    stack.add_argument(
        "--pins",
        default=DEFAULT_PINS,
        metavar="SET",
        help="the versions to install, as a pin set's name or path; default: %(default)s",
    )

    validate = command("validate", inventory, as_json)
    add_limit(validate)
    add_values(command("values", inventory, as_json))
    add_plan(command("plan", inventory, as_json))
    add_pins(command("pins"), inventory)
    add_conformance(command, inventory, as_json)
    add_nodes(command("nodes", as_json), inventory, as_json)

    rollout = command("rollout", inventory, as_json)
    add_limit(rollout)
    add_rollout(rollout)
    add_mirror(command("mirror", inventory, as_json))
    add_init(command("init", stack, as_json))
    add_rehearse(command("rehearse", inventory, as_json))
    add_restart_uncapped(command("restart-uncapped", inventory, as_json))
    add_why(command("why", source_options(), as_json))
    add_fit(command("fit", source_options(), as_json))
    command("queues", source_options(), as_json)
    add_usage(command("usage", inventory, as_json))
    add_lab(command("lab"), folder, stack, as_json)

    demo = command("demo", stack, as_json)
    demo.add_argument(
        "--report-dir", type=Path, metavar="DIR", help="keep report.json and the HTML report in this folder"
    )

    completion = command("completion")
    completion.add_argument(
        "shell", choices=("bash", "zsh", "fish"), help="the shell to print the script for"
    )
    return root
