"""The log of API requests and Helm calls, which `-v` shows, and the notices that are always shown."""

import logging
import sys
from collections.abc import Callable

from aliquot.util.masking import scrub

_LOGGER = logging.getLogger("aliquot")
_show_notice: Callable[[str], object] | None = None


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


def show_notices(write: Callable[[str], object] | None) -> None:
    """Pass each notice to `write` from now on, where standard error reaches nobody. None restores that."""
    global _show_notice
    _show_notice = write


def tell_user(notice: str) -> None:
    """Show a line at once, masked, since the run may be waiting for the user to act on it."""
    if _show_notice:
        _show_notice(scrub(notice))
    else:
        print(scrub(notice), file=sys.stderr, flush=True)


def is_log_shown() -> bool:
    """Return whether the log is on, so that a child process can be given `-v` too."""
    return _LOGGER.isEnabledFor(logging.DEBUG)
