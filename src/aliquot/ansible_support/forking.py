"""Prepares ansible-playbook's process, which loads the plugins once and then forks a worker for each task.

What a worker imports, compiles or caches ends with it. What is done here, every worker inherits.
"""

import gc
from pathlib import Path

from ansible import constants

import aliquot.kube.credentials  # noqa: F401  The client imports it only at its first request.
from aliquot.inventory.variables import read_spec
from aliquot.model.problems import Problems
from aliquot.upstream import pins

POLL_SECONDS = 0.005
"""How often Ansible looks whether a task has ended. At its default of 1 ms, waiting takes 4% of a core."""


def prepare_for_workers() -> None:
    """Fill the caches that every task needs, and cut the CPU time that Ansible spends between and during tasks."""
    sample = {"context": "sample", "pins": max(pins.shipped()), "sharing_mode": "Disabled"}
    read_spec({f"aliquot_{name}": value for name, value in sample.items()}, Path(), Problems("aliquot"))
    _, origin = constants.config.get_config_value_and_origin("DEFAULT_INTERNAL_POLL_INTERVAL")
    if origin == "default":
        constants.DEFAULT_INTERNAL_POLL_INTERVAL = POLL_SECONDS
    # Otherwise each worker, and the exit, would search all the loaded modules for garbage.
    gc.freeze()
