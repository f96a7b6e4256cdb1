"""This module runs a Python module in a child process, follows its output and events, and stops it cleanly."""

import json
import logging
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from aliquot.inventory import vault
from aliquot.resources import ROOT
from aliquot.util.files import open_private
from aliquot.util.logs import is_log_shown, tell_user
from aliquot.util.masking import concealed, known_secrets, remember, scrub
from aliquot.util.trees import Tree

GRACE_SECONDS = 240
"""A stopped process has this long to clean up. The suite must remove its pods, and KAI must free their GPUs."""
LINES_OF_A_FAILURE = 15
_POLL_SECONDS = 0.1
_EVENTS_VARIABLE = "ALIQUOT_EVENTS_FD"
_PRIVATE_VARIABLE = "ALIQUOT_PRIVATE_FD"

_log = logging.getLogger(__name__)


class ProcessResult(NamedTuple):
    """How a child process ended, with its standard output and standard error together."""

    exit_code: int
    output: str

    @property
    def last_lines(self) -> str:
        """Return the end of the output, with anything that looks like a credential masked."""
        return scrub("\n".join(self.output.strip().splitlines()[-LINES_OF_A_FAILURE:]))


def run_module(
    command: Sequence[str],
    on_event: Callable[[Tree], None],
    *,
    on_output: Callable[[str], None] | None = None,
    log: Path | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    environment: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    descriptors: Sequence[int] = (),
    new_session: bool = False,
    private: Tree | None = None,
) -> ProcessResult:
    """Run `python -m` with the command until it ends. It gets SIGTERM on `should_stop` and on any exception.

    With `new_session`, Ctrl-C reaches the child only through us, so no second signal cuts its cleanup short.
    The child gets `private` from `join_launcher`, by way of no command line and no file that has a name.
    """
    command = [*command, "-v"] if is_log_shown() else command
    _log.info("Starting %s", scrub(shlex.join(command)))
    # These are files and not pipes, so that a child whose launcher was killed can still finish cleaning up.
    with (
        _scrubbed_afterwards(log) if log else TemporaryFile() as output,
        _holding(private) as handed,
        TemporaryFile() as events,
        vault.handed_on() as passwords,
    ):
        event_reader, output_reader = _LineReader(events), _LineReader(output)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={
                **child_environment(),
                **passwords,
                **(environment or {}),
                _EVENTS_VARIABLE: str(events.fileno()),
                _PRIVATE_VARIABLE: str(handed.fileno()),
            },
            cwd=cwd,
            pass_fds=[events.fileno(), handed.fileno(), *descriptors],
            start_new_session=new_session,
        )
        try:
            while process.returncode is None:
                time.sleep(_POLL_SECONDS)
                if process.poll() is None and should_stop():
                    _stop(process)
                for line in event_reader.new_lines():
                    if "notice" in (event := json.loads(line)):
                        tell_user(event["notice"])
                    else:
                        on_event(event)
                for line in output_reader.new_lines():
                    (on_output or partial(_log.debug, "[%d] %s", process.pid))(concealed(line))
        finally:
            _stop(process)
        _log.info("%s exited with code %d", command[0], process.returncode)
        output.seek(0)
        return ProcessResult(process.returncode, concealed(output.read().decode(errors="replace")))


def join_launcher() -> Tree:
    """In a child process, mask what the launcher masks, and return the launcher's `private` data."""
    with os.fdopen(int(os.environ.pop(_PRIVATE_VARIABLE)), "rb") as file:
        handed = json.load(file)
    remember(**handed["known"])
    private: Tree = handed["private"]
    return private


@contextmanager
def _holding(private: Tree | None) -> Iterator[IO[bytes]]:
    known = {name: list(each) for name, each in asdict(known_secrets()).items()}
    with TemporaryFile() as file:
        file.write(json.dumps({"known": known, "private": private or {}}).encode())
        file.seek(0)
        yield file


@contextmanager
def _scrubbed_afterwards(log: Path) -> Iterator[IO[bytes]]:
    """Yield a log that only its owner can read. Ansible and pytest print errors of their own, and mask nothing."""
    with open_private(log) as file:
        try:
            yield file
        finally:
            file.seek(0)
            text = file.read().decode(errors="replace")
            if (safe := scrub(text)) != text:
                file.seek(0)
                file.truncate()
                file.write(safe.encode())


def send_event(**fields: object) -> None:
    """Send one event from a child process to the `on_event` of its launcher, as a line of JSON."""
    with open(int(os.environ[_EVENTS_VARIABLE]), "a", encoding="utf-8", closefd=False) as file:
        file.write(f"{json.dumps(fields)}\n")


def child_environment() -> dict[str, str]:
    """Return the environment for a new interpreter.

    A collection that ansible-galaxy installed carries the library in `src`, where Python would not look.
    """
    environment = {**os.environ, "LC_ALL": "C.UTF-8", "PYTHONUNBUFFERED": "1", "PYTEST_ADDOPTS": ""}
    if (ROOT / "src").is_dir():
        paths = [str(ROOT / "src"), os.environ.get("PYTHONPATH", "")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, and ignore every signal after the first, so that cleanup can finish."""

    def interrupt(*_: object) -> None:
        for number in former:
            signal.signal(number, lambda *_: None)  # A child would inherit SIG_IGN.
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    former = {each: handler for each in numbers if (handler := signal.getsignal(each)) != signal.SIG_IGN}
    for number in former:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End the process unless it has ended, and kill it if it outlasts the grace period."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    process.kill()
    process.wait()


class _LineReader:
    """Reads the complete lines that a child adds to a file, without moving the position that they share."""

    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor, self._offset = file.fileno(), 0

    def new_lines(self) -> Iterator[str]:
        added = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, self._offset)
        for line in added.split(b"\n")[:-1]:
            self._offset += len(line) + 1
            yield line.decode(errors="replace")
