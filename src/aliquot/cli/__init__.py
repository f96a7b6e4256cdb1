"""The `aliquot` command. Each subcommand is a module, imported only when it runs."""

import atexit
import gc
import importlib
import os
import sys
from argparse import Namespace
from collections.abc import Sequence

from aliquot.cli.arguments import parser
from aliquot.errors import AliquotError, InputError, RefusedError
from aliquot.model import exit_codes
from aliquot.util.logs import show_log
from aliquot.util.masking import concealed

INTERRUPTED, BROKEN_PIPE = 130, 141
"""The exit codes with which a shell reports SIGINT and SIGPIPE."""
_OBJECTS_PER_COLLECTION = 100_000
"""Replaces Python's 700. With the freeze at exit, it saves a tenth of `aliquot validate` on 100 clusters."""
_LAB_EXTRA = ("aiohttp", "cryptography", "rattler")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit code. An expected failure is printed without a traceback."""
    arguments = parser().parse_args(argv)
    show_log((lambda line: print(line, file=sys.stderr)) if arguments.verbose else None)
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # or Python would search them all once more
    try:
        command = importlib.import_module(f"aliquot.cli.{arguments.module or arguments.command}")
        _unlock_vault(arguments)
        code = int(command.run(arguments))
        sys.stdout.flush()
        return code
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
    except BrokenPipeError:  # the reader has left, as `head` does. Python would flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)


def _unlock_vault(arguments: Namespace) -> None:
    """Read the vault passwords that the options name. With none, the first inventory reads the configured ones."""
    if any(given := (arguments.vault_id, arguments.vault_password_file, arguments.ask_vault_password)):
        from aliquot.inventory import vault  # Ansible is slow to load

        vault.unlock(*given)


def _fail(reason: object, code: int) -> int:
    print(f"aliquot: {concealed(str(reason))}", file=sys.stderr)
    return code
