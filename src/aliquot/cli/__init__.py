"""The `aliquot` command. Each subcommand is a module, imported only when it runs."""

import atexit
import errno
import gc
import importlib
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence
from configparser import MissingSectionHeaderError
from contextlib import suppress
from io import TextIOWrapper

from aliquot.cli.arguments import parser
from aliquot.errors import AliquotError, InputError, RefusedError
from aliquot.inventory import vault_options
from aliquot.model import exit_codes
from aliquot.util.garbage import collect_seldom
from aliquot.util.logs import show_log
from aliquot.util.masking import concealed

INTERRUPTED, BROKEN_PIPE = 130, 141
"""The exit codes with which a shell reports SIGINT and SIGPIPE."""
_LAB_EXTRA = ("aiohttp", "cryptography", "rattler")
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF, errno.EAGAIN)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit code. An expected failure is printed without a traceback."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed, as by `>&-`
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w"))
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if "_ARGCOMPLETE" in os.environ:  # the shell asks for completions
        from aliquot.cli.completion import complete

        complete(parser())
    try:
        try:
            return _run(parser().parse_args(argv))
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # the reader has left, as `head` does
        return BROKEN_PIPE
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
            return _fail(
                f"cannot write {error.filename or 'the output'}: {error.strerror}", exit_codes.UNKNOWN
            )
        if (
            type(error).__name__ == "AnsibleOptionsError"
        ):  # raised by importing Ansible. Further lines quote the file
            is_not_ini = isinstance(error.__context__, MissingSectionHeaderError)
            advice = " It must be INI in UTF-8, with no byte order mark." * is_not_ini
            return _fail(str(error).splitlines()[0] + advice, exit_codes.BAD_INPUT)
        if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
            return _fail(f"cannot use {str(error.filename)[:80]}...: {error.strerror}", exit_codes.BAD_INPUT)
        if argv is not None:
            raise
        # Python would exit with 1, which stands for a finding.
        return _fail(f"this is a fault in aliquot:\n{traceback.format_exc()}", exit_codes.UNKNOWN)
    finally:
        _discard_unwritten()


def _run(arguments: Namespace) -> int:
    show_log((lambda line: print(line, file=sys.stderr)) if arguments.verbose else None)
    collect_seldom()
    atexit.register(gc.freeze)  # or Python would search every object for garbage on its way out
    try:
        command = importlib.import_module(f"aliquot.cli.{arguments.module or arguments.command}")
        _unlock_vault(arguments)
        return int(command.run(arguments))
    except ModuleNotFoundError as error:
        if error.name not in _LAB_EXTRA:
            raise
        return _fail(
            f"{error.name} is missing. Install aliquot with its extra, as aliquot[lab].", exit_codes.BAD_INPUT
        )
    except InputError as error:
        return _fail(error, exit_codes.BAD_INPUT)
    except RefusedError as error:
        return _fail(error, exit_codes.FINDING)
    except AliquotError as error:
        return _fail(error, exit_codes.UNKNOWN)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)


def _unlock_vault(arguments: Namespace) -> None:
    """Read the vault passwords that the options name. With none, the first inventory reads the configured ones."""
    given = arguments.vault_id, arguments.vault_password_file, arguments.ask_vault_password
    vault_options.remember(*given)
    if any(given):
        from aliquot.inventory import vault  # Ansible is slow to load

        vault.unlock(*given)


def _discard_unwritten() -> None:
    """Drop the output that cannot be written. Python would try again at exit, and change the exit code to 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _fail(reason: object, code: int) -> int:
    with suppress(OSError):  # the exit code then has to say it alone
        print(f"aliquot: {concealed(str(reason))}", file=sys.stderr)
    return code
