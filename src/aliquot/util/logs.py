"""The log of API requests and Helm calls, which `-v` shows."""

import logging
from collections.abc import Callable

from aliquot.util.masking import scrub

_LOGGER = logging.getLogger("aliquot")


class _LineHandler(logging.Handler):
    def __init__(self, write: Callable[[str], object]) -> None:
        super().__init__()
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        self._write(scrub(record.getMessage()))


def show_log(write: Callable[[str], object] | None) -> None:
    """Pass each line of aliquot's log, masked, to `write` from now on. None turns that off again."""
    _LOGGER.handlers = [each for each in _LOGGER.handlers if not isinstance(each, _LineHandler)]
    _LOGGER.setLevel(logging.DEBUG if write else logging.NOTSET)
    _LOGGER.propagate = not write  # or pytest's and Ansible's own handlers would repeat each line
    if write:
        _LOGGER.addHandler(_LineHandler(write))


def is_log_shown() -> bool:
    """Return whether the log is on, so that a child process can be given `-v` too."""
    return _LOGGER.isEnabledFor(logging.DEBUG)
