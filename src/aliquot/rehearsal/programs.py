"""Running site.yml and the conformance suite, each in a process of its own as a user does."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from aliquot.errors import ClusterError
from aliquot.launch.processes import run_module
from aliquot.rehearsal.stacks import DeclaredStack
from aliquot.resources import CONFORMANCE, PLAYBOOKS
from aliquot.suite.runner import report
from aliquot.suite.runner.piped_variables import PipedVariables
from aliquot.util.trees import Tree

LINES_OF_A_FAILURE = 15

_TASK = re.compile(r"TASK \[aliquot\.gpu\.(\w+) : ")
_FAILURE = re.compile(r"fatal: \[.*?\]: FAILED! => (\{.*)")
_ANSIBLE_SETTINGS = {
    "ANSIBLE_CALLBACK_RESULT_FORMAT": "json",
    "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false",
    "ANSIBLE_VERBOSITY": "0",
}


@dataclass(frozen=True)
class Programs:
    scratch: Path
    """A private folder for the inventory."""
    reports: Path
    """Each run gets a folder of its own in here."""

    def converge(self, stack: DeclaredStack, name: str, on_role: Callable[[str], None]) -> str | None:
        """Why site.yml failed, if it did."""

        def on_line(line: str) -> None:
            if match := _TASK.match(line):
                on_role(match[1])

        command = ["ansible", "playbook", "-i", str(stack.write(self.scratch)), str(PLAYBOOKS / "site.yml")]
        code, lines = self._run([*command, "--diff"], self.reports / name / "site.log", on_line)
        if code == 0:
            return None
        for match in filter(None, map(_FAILURE.match, lines)):
            with suppress(ValueError, KeyError):
                return str(json.loads(match[1])["msg"]).removeprefix(f"{stack.cluster}: ")
        return "".join(lines[-LINES_OF_A_FAILURE:]).strip()

    def conform(self, stack: DeclaredStack, name: str, profile: str) -> Tree:
        """The suite gets no inventory, to which Ansible would add the current folder's host_vars."""
        folder = self.reports / name
        options = [f"--cluster={stack.cluster}", f"--report-dir={folder}", f"--profile={profile}"]
        with PipedVariables(stack.variables, stack.base).offered() as descriptor:
            command = ["pytest", str(CONFORMANCE), *options, f"--variables-fd={descriptor}"]
            _, lines = self._run(command, folder / "conformance.log", lambda _: None, descriptor)
        try:
            return dict(json.loads((folder / report.FILE_NAME).read_text()))
        except FileNotFoundError:
            raise ClusterError(
                f"the suite wrote no report:\n{''.join(lines[-LINES_OF_A_FAILURE:])}"
            ) from None

    def forget(self, name: str) -> None:
        """Remove what an earlier rehearsal's run of this name left, and nothing else."""
        for file in ("site.log", "conformance.log", report.FILE_NAME):
            (self.reports / name / file).unlink(missing_ok=True)

    def _run(
        self, command: list[str], log: Path, on_line: Callable[[str], None], *descriptors: int
    ) -> tuple[int, list[str]]:
        log.parent.mkdir(exist_ok=True)
        lines = []
        with log.open("w", encoding="utf-8", buffering=1) as copy:

            def keep(line: str) -> None:
                lines.append(f"{line}\n")
                copy.write(lines[-1])
                on_line(line)

            return run_module(command, keep, _ANSIBLE_SETTINGS, apart=True, descriptors=descriptors), lines
