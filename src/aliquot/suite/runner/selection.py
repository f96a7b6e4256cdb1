"""Defines the options that a launcher passes on to each cluster's suite."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from aliquot.errors import InputError
from aliquot.suite.declaration import OptIn, Profile
from aliquot.suite.options import parse_choice, parse_count
from aliquot.suite.runner import catalogue
from aliquot.suite.skips import parse_skips, unmatched
from aliquot.suite.timeouts import Timeouts
from aliquot.util.wording import did_you_mean


@dataclass(frozen=True)
class Selection:
    """A Selection says which checks run, on which nodes, and with which deadlines."""

    profile: Profile = Profile.FULL
    checks: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    opt_in: tuple[str, ...] = ()
    waits: tuple[str, ...] = ()
    parallel: int | None = None
    max_new_nodes: int | None = None
    skips: tuple[str, ...] = ()
    """Each is an id or a pattern, and may go on with `=REASON`."""

    @property
    def options(self) -> list[str]:
        """Return the selection as arguments for pytest, or for `aliquot conform`."""
        counts = {"parallel": self.parallel, "max-new-nodes": self.max_new_nodes}
        lists = {"check": self.checks, "node": self.nodes, "opt-in": self.opt_in, "wait": self.waits}
        lists["skip"] = self.skips
        return [
            *[f"--profile={self.profile}"] * (self.profile is not Profile.FULL),
            *(f"--{flag}={entry}" for flag, entries in lists.items() for entry in entries),
            *(f"--{flag}={number}" for flag, number in counts.items() if number is not None),
        ]

    @property
    def narrowing(self) -> str | None:
        """Return the selection as a report's `scope.selection` has it."""
        words = [f"--check {each}" for each in self.checks] + [f"--node {each}" for each in self.nodes]
        return " ".join(words) or None

    def validate(self) -> None:
        """Raise InputError for what every cluster's suite would refuse, so that none need be started."""
        Timeouts.overridden(self.waits)
        for name in self.opt_in:
            parse_choice("--opt-in", name, OptIn)
        for flag, number in (("--parallel", self.parallel), ("--max-new-nodes", self.max_new_nodes)):
            if number is not None:
                parse_count(flag, str(number))
        for message in unmatched(parse_skips(self.skips), catalogue.ids() if self.skips else ()):
            raise InputError(f"--skip {message}")
        known = catalogue.checks() if self.checks else []
        for pattern in self.checks:
            named = [check for check in known if fnmatchcase(check.id, pattern)]
            if not named:
                hint = did_you_mean(pattern, [check.id for check in known])
                raise InputError(f"--check {pattern}: no check has such an id.{hint}")
            if not any(self.profile.includes(check.profile) for check in named):
                raise InputError(f"--check {pattern}: the {self.profile} profile has no such check")
