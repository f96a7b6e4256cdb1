"""Running ansible-playbook and pytest of this environment, as a user would."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from aliquot.resources import ROOT

GRACE_SECONDS = 60
_PLAIN_OUTPUT = {
    "ANSIBLE_FORCE_COLOR": "false",
    "ANSIBLE_NOCOLOR": "true",
    "ANSIBLE_NOCOWS": "true",
    "ANSIBLE_STDOUT_CALLBACK": "default",
}
"""So that a playbook's output can be read, whatever the user has configured."""


def run_module(
    command: Sequence[str],
    on_line: Callable[[str], None],
    environment: Mapping[str, str] | None = None,
    *,
    apart: bool = False,
    folder: Path | None = None,
    descriptors: Sequence[int] = (),
) -> int:
    """Run `python -m`, hand over each line of its output, and return its exit code.

    With `apart`, Ctrl-C reaches it only through us, so that no second signal cuts its cleaning up short.
    """
    with subprocess.Popen(
        [sys.executable, "-m", *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=child_environment() | _PLAIN_OUTPUT | dict(environment or {}),
        start_new_session=apart,
        cwd=folder,
        pass_fds=descriptors,
    ) as process:
        try:
            for line in process.stdout or ():
                on_line(line.rstrip("\n"))
        except BaseException:
            process.send_signal(signal.SIGTERM)
            try:
                process.communicate(timeout=GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
            raise
    return process.returncode


def child_environment() -> dict[str, str]:
    """For a new interpreter. In a collection that ansible-galaxy installed, the library is not on its path."""
    environment = {**os.environ, "LC_ALL": "C.UTF-8", "PYTHONUNBUFFERED": "1", "PYTEST_ADDOPTS": ""}
    if (ROOT / "src").is_dir():
        paths = [str(ROOT / "src"), os.environ.get("PYTHONPATH", "")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment
