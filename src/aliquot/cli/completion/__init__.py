"""`aliquot completion` prints the script that makes a shell complete the command, and `complete` answers that shell."""

from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Iterator

import argcomplete

from aliquot.cli.completion.candidates import completer_for
from aliquot.model import exit_codes


def run(arguments: Namespace) -> int:
    print(argcomplete.shellcode(["aliquot"], shell=arguments.shell))
    return exit_codes.OK


def complete(root: ArgumentParser) -> None:
    """Give the shell the candidates for the word at its cursor, and end the process."""
    for command in _commands(root):
        for action in command._actions:
            if (
                action.dest == "inventory"
            ):  # argcomplete passes over an action of ours unless it is listed there
                argcomplete.safe_actions.add(type(action))
            if completer := completer_for(command.prog.split()[1:], action):
                action.completer = completer  # type: ignore[attr-defined]
    argcomplete.autocomplete(root, always_complete_options=False)


def _commands(command: ArgumentParser) -> Iterator[ArgumentParser]:
    """Yield a command's parser and those of all its subcommands."""
    yield command
    for action in command._actions:
        if isinstance(action, _SubParsersAction):
            for each in action.choices.values():
                yield from _commands(each)
