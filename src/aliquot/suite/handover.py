"""A cluster's variables on their way from a playbook or a pod to the suite's process.

They go through a file with no name, since Helm values may hold secrets.
"""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from aliquot.errors import InputError
from aliquot.problems import Problems
from aliquot.spec import Spec
from aliquot.trees import Tree
from aliquot.variables import read_spec


@dataclass(frozen=True)
class Handover:
    variables: Tree = field(repr=False)
    base: Path
    """Where their relative paths start."""

    def encode(self) -> bytes:
        return json.dumps({"variables": self.variables, "base": str(self.base)}).encode()

    def spec(self, cluster: str) -> Spec:
        problems = Problems(cluster)
        if (spec := read_spec(self.variables, self.base, problems)) is None:
            raise problems.as_error()
        return spec


def receive(descriptor: str) -> Handover:
    try:
        with os.fdopen(int(descriptor), "rb") as file:
            sent = json.load(file)
        return Handover(sent["variables"], Path(sent["base"]))
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"--variables-fd {descriptor}: no variables were handed over there") from None
