"""Every command's help describes it and its arguments, and has examples that the parser accepts."""

import shlex
from argparse import _SubParsersAction
from itertools import takewhile

import pytest

from aliquot.cli import main
from aliquot.cli.arguments import parser
from aliquot.cli.arguments.descriptions import COMMAND_HELP


def with_subcommands(command):
    yield command
    for action in command._actions:
        if isinstance(action, _SubParsersAction):
            for each in action.choices.values():
                yield from with_subcommands(each)


COMMANDS = {command.prog: command for command in with_subcommands(parser())}


def test_each_description_belongs_to_a_command():
    assert set(COMMAND_HELP) == set(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_argument_has_help_that_says_more_than_its_default(name):
    arguments = [each for each in COMMANDS[name]._actions if not isinstance(each, _SubParsersAction)]
    assert [each.dest for each in arguments if not each.help or each.help.startswith("default")] == []


@pytest.mark.parametrize("columns", ["1", "80"])
@pytest.mark.parametrize("name", COMMANDS)
def test_help_prints_examples_of_the_command_that_parse(name, columns, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", columns)
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*name.split()[1:], "--help"])
    section = capsys.readouterr().out.partition("\nexamples:\n")[2].partition("\nexit codes:\n")[0]
    examples = list(filter(None, (shlex.split(line, comments=True) for line in section.splitlines())))

    assert len(examples) == len(COMMAND_HELP[name].examples) > 0
    for words in examples:
        assert words[: len(name.split())] == name.split()
        parser().parse_args(list(takewhile(lambda word: word != ">", words[1:])))
