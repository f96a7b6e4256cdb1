"""Runs the stand-in for one command of a real pod: `python3 -m tests.rig.operands COMMAND [ARG...]`."""

import signal
import sys

from tests.rig.operands import driver
from tests.rig.operands.commands import COMMANDS

# A container's first process ignores SIGTERM unless it has a handler.
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
getattr(driver, COMMANDS[sys.argv[1]])()
