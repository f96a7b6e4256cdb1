"""Declares and reads the suite's command-line options."""

from argparse import SUPPRESS
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeVar

import pytest

from aliquot.errors import InputError
from aliquot.resources import CONFORMANCE
from aliquot.suite.declaration import OptIn, Profile
from aliquot.suite.skips import parse_skips, skip_reason
from aliquot.suite.timeouts import Timeouts

_Choice = TypeVar("_Choice", bound=StrEnum)
_NARROWING = {
    "checks": "--check",
    "nodes": "--node",
    "keyword": "-k",
    "markexpr": "-m",
    "deselect": "--deselect",
    "ignore": "--ignore",
    "ignore_glob": "--ignore-glob",
    "lf": "--lf",
    "stepwise": "--stepwise",
}


@dataclass(frozen=True)
class Options:
    """These are the options of one run of the suite, parsed and validated."""

    timeouts: Timeouts = field(default_factory=Timeouts)
    profile: Profile = Profile.FULL
    checks: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    opted_in: frozenset[OptIn] = frozenset()
    parallel: int = 4
    max_new_nodes: int = 1
    skips: Mapping[str, str] = field(default_factory=dict)
    """The reason for each id or pattern to skip. The options of a ClusterUnderTest also have the inventory's."""
    lease_holder: str = ""
    """The launcher's own name in the Lease of site.yml or of a rehearsal."""

    def skip_reason(self, check_id: str) -> str | None:
        """Return the user's reason for skipping a check, or None if it is not skipped."""
        return skip_reason(self.skips, check_id)


def add_options(parser: pytest.Parser) -> None:
    """Add the suite's options to pytest's parser. --ansible-inventory comes from pytest-testinfra."""
    add = parser.getgroup("aliquot", "GPU sharing conformance").addoption
    add("--cluster", metavar="NAME", help="the inventory host to test")
    add("--report-dir", metavar="DIR", help="where to write report.json")
    add(
        "--profile",
        default=Options.profile,
        metavar="NAME",
        help=f"how much to test: one of {', '.join(Profile)}",
    )
    add(
        "--check",
        dest="checks",
        action="append",
        default=[],
        metavar="ID",
        help="run only this check, or those that match a pattern such as 'stack.*'",
    )
    add(
        "--skip",
        dest="skips",
        action="append",
        default=[],
        metavar="ID[=REASON]",
        help="skip this check, or those that match a pattern",
    )
    add(
        "--node",
        dest="nodes",
        action="append",
        default=[],
        metavar="NAME",
        help="test only this node; may be repeated",
    )
    add(
        "--opt-in",
        action="append",
        default=[],
        metavar="NAMES",
        help=f"also run these riskier kinds of check: any of {','.join(OptIn)}",
    )
    add("--parallel", default=Options.parallel, metavar="N", help="how many nodes to test at a time")
    add(
        "--max-new-nodes",
        default=Options.max_new_nodes,
        metavar="N",
        help="the most nodes that --opt-in scale-up may ask an autoscaler for",
    )
    add("--variables-fd", help=SUPPRESS)  # see runner/piped_variables.py
    add("--lease-holder", default="", help=SUPPRESS)
    add(
        "--wait",
        action="append",
        default=[],
        metavar="NAME=SECONDS",
        help="change a deadline, as in start=600 for a slow image pull",
    )


def read_options(config: pytest.Config) -> Options:
    """Return the validated options. pytest's parser validates none, so that a bad value also leaves a report."""
    if config.getoption("numprocesses", None):
        raise InputError("the checks share a GPU and cannot be split among processes: use --parallel, not -n")
    opt_ins = [name for names in config.getoption("opt_in") for name in names.split(",")]
    return Options(
        timeouts=Timeouts.overridden(config.getoption("wait")),
        profile=parse_choice("--profile", config.getoption("profile"), Profile),
        checks=tuple(config.getoption("checks")),
        nodes=tuple(dict.fromkeys(config.getoption("nodes"))),
        opted_in=frozenset(parse_choice("--opt-in", name, OptIn) for name in opt_ins),
        parallel=parse_count("--parallel", str(config.getoption("parallel"))),
        max_new_nodes=parse_count("--max-new-nodes", str(config.getoption("max_new_nodes"))),
        skips=parse_skips(config.getoption("skips")),
        lease_holder=config.getoption("lease_holder"),
    )


def selection(config: pytest.Config) -> str | None:
    """Return the arguments, other than the profile, that make this run narrower than the whole suite."""
    here = config.invocation_params.dir
    is_whole = any(CONFORMANCE.is_relative_to((here / argument).resolve()) for argument in config.args)
    parts = [] if is_whole else list(config.args)
    for name, flag in _NARROWING.items():
        value = config.getoption(name, None)
        for entry in value if isinstance(value, list) else filter(None, [value]):
            parts.append(flag if entry is True else f"{flag} {entry}")
    return " ".join(parts) or None


def parse_choice(flag: str, text: str, choices: type[_Choice]) -> _Choice:
    """Return the member of `choices` that the text names, or raise InputError."""
    try:
        return choices(text)
    except ValueError:
        raise InputError(f"{flag} {text}: choose from {', '.join(choices)}") from None


def parse_count(flag: str, text: str) -> int:
    """Return the text as a whole number above 0, or raise InputError."""
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise InputError(f"{flag} {text}: write a whole number above 0")
    return int(text)
