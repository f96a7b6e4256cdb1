"""The parser class, and the options that several commands share."""

import shutil
import sys
from argparse import SUPPRESS, Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from aliquot.cli.arguments.descriptions import COMMAND_HELP
from aliquot.model.modes import Mode

MODES = [mode.value for mode in Mode]
PROFILES = ("read-only", "smoke", "full")
OPT_INS = "pending, reclaim, exec, scale-up, kernel-fault"
_NEVER_EMPTY = frozenset(
    (
        "--inventory",
        "--cluster",
        "--context",
        "--kubeconfig",
        "--namespace",
        "--node",
        "--check",
        "--skip",
        "--pod",
    )
)
CLUSTER_HELP = "the cluster's host name in the inventory"
WAIT_HELP = "change one of the suite's deadlines, as in start=600 for a slow image pull; may be repeated"


class CommandParser(ArgumentParser):
    """A parser that accepts `-v`, and whose help ends with examples and exit codes.

    Its subcommands get this class too, so `-v` can come before or after them.
    """

    def __init__(self, **options: Any) -> None:
        self._help = COMMAND_HELP[options["prog"]]
        super().__init__(description=f"{self._help.summary} {self._help.details}", **options)
        about = "show each API request and Helm call on standard error"
        self.add_argument("-v", "--verbose", action="store_true", default=SUPPRESS, help=about)

    def format_help(self) -> str:
        width = max(shutil.get_terminal_size().columns - 2, 40)
        return super().format_help() + self._help.closing_sections(width)

    def _get_values(self, action: Action, arg_strings: list[str]) -> Any:
        # An unset shell variable must not stand for the default, which is another cluster or a wider scope.
        if _NEVER_EMPTY.intersection(action.option_strings) and not all(map(str.strip, arg_strings)):
            raise ArgumentError(action, "is empty. Give it a value, or leave it out")
        return super()._get_values(action, arg_strings)


class _OneInventory(Action):
    """Keeps the last -i, and says so, since Ansible would read them all."""

    def __call__(
        self, _: ArgumentParser, given: Namespace, path: Any, option_string: str | None = None
    ) -> None:
        if (earlier := getattr(given, self.dest, path)) != path:
            advice = "To read several inventories, name their folder or list them in ANSIBLE_INVENTORY."
            print(
                f"aliquot: warning: only the last -i counts, so {earlier} is not read. {advice}",
                file=sys.stderr,
            )
        setattr(given, self.dest, path)


def subcommands(
    parent: ArgumentParser, dest: str, *, required: bool = False
) -> Callable[..., ArgumentParser]:
    """Return a function that adds a subcommand to `parent`, given its name and the parsers of its shared options."""
    choices = parent.add_subparsers(dest=dest, required=required, title=f"{dest}s", metavar=dest.upper())

    def add(name: str, *shared: ArgumentParser) -> ArgumentParser:
        prog = f"{parent.prog} {name}"
        return choices.add_parser(name, prog=prog, help=COMMAND_HELP[prog].summary, parents=shared)

    return add


def add_limit(options: Any) -> None:
    """Add --limit to a command, or to one of its groups of options."""
    about = "use only the clusters that this Ansible host pattern selects"
    options.add_argument("--limit", metavar="PATTERN", help=about)


def add_inventory(command: ArgumentParser, alternatives: Any = None) -> None:
    """Add -i and Ansible's vault options. `alternatives` is the group of options that -i excludes, if any.

    Their defaults are the root's, since an action's own would undo an option that was given before it.
    """
    about = "the Ansible inventory; default: the one that ANSIBLE_INVENTORY or ansible.cfg names"
    (alternatives or command).add_argument(
        "-i", "--inventory", action=_OneInventory, type=Path, default=SUPPRESS, metavar="INV", help=about
    )
    add = partial(command.add_argument, default=SUPPRESS)
    about = "where to get an Ansible Vault password: a file, a script or `prompt`"
    add("--vault-id", action="append", metavar="[LABEL@]SOURCE", help=about)
    about = "a file that holds a vault password, or a script that prints it"
    add("--vault-password-file", "--vault-pass-file", action="append", metavar="FILE", help=about)
    add(
        "-J", "--ask-vault-password", "--ask-vault-pass", action="store_true", help="ask for a vault password"
    )


def source_options() -> ArgumentParser:
    """Return the options that say where a command that only reads gets its objects."""
    source = ArgumentParser(add_help=False)
    one = source.add_mutually_exclusive_group()
    add_inventory(source, one)
    one.add_argument(
        "--context", help="read the cluster of this kubeconfig context; the current context is never assumed"
    )
    one.add_argument(
        "--from",
        dest="files",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="read saved `kubectl get` output, as YAML or JSON: files, folders, or - for standard input",
    )
    source.add_argument("--cluster", metavar="NAME", help=CLUSTER_HELP)
    source.add_argument(
        "--kubeconfig",
        type=Path,
        help="the kubeconfig for --context; default: $KUBECONFIG, then ~/.kube/config",
    )
    return source
