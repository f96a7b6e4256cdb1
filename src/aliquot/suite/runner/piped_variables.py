"""Passes a cluster's variables from a playbook, a rehearsal or a pod to the suite's process.

They go through a file with no name, since Helm values may hold secrets.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile

from aliquot.errors import InputError
from aliquot.inventory.variables import spec_of
from aliquot.model.spec import Spec
from aliquot.util.trees import Tree


@dataclass(frozen=True)
class PipedVariables:
    """These are one cluster's inventory variables, already resolved."""

    variables: Tree = field(repr=False)
    base: Path
    """The folder in which their relative paths start."""

    @contextmanager
    def offered(self) -> Iterator[int]:
        """Provide the file descriptor to pass on to the suite, and to name in its `--variables-fd`."""
        with TemporaryFile() as file:
            file.write(json.dumps({"variables": self.variables, "base": str(self.base)}).encode())
            file.seek(0)
            yield file.fileno()

    def spec(self, cluster: str) -> Spec:
        return spec_of(cluster, self.variables, self.base)


def receive(descriptor: str) -> PipedVariables:
    """Return the variables in the file that `--variables-fd` names, or raise InputError."""
    try:
        with os.fdopen(int(descriptor), "rb") as file:
            sent = json.load(file)
        return PipedVariables(sent["variables"], Path(sent["base"]))
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"--variables-fd {descriptor}: no variables were handed over there") from None
