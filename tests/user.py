import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from aliquot.cli import main

BASE = {"context": "prod", "pins": "2026-11", "sharing_mode": "NvFractions", "platform": "generic"}


@dataclass
class User:
    """Someone with a folder, an inventory of one cluster named prod, and the command line."""

    folder: Path
    capture: pytest.CaptureFixture

    def file(self, name, content):
        text = content if isinstance(content, str | bytes) else yaml.safe_dump(content)
        (self.folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return name

    def inventory(self, **variables):
        settings = {f"aliquot_{name}": value for name, value in (BASE | variables).items()}
        return str(self.folder / self.file("hosts.yml", {"gpu_clusters": {"hosts": {"prod": settings}}}))

    def run(self, *arguments):
        code = main(arguments)
        return code, *self.capture.readouterr()

    def problems(self, **variables):
        """Lines of `severity: where: message`; the exit code must agree with them."""
        code, out, _ = self.run("validate", "--json", "-i", self.inventory(**variables))
        found = [
            f"{each['severity']}: {each['where']}: {each['message']}" for each in json.loads(out)["problems"]
        ]
        assert code == (2 if any(line.startswith("error") for line in found) else 0)
        return found

    def only_problem(self, **variables):
        (problem,) = self.problems(**variables)
        return problem

    def values(self, component, **variables):
        code, out, err = self.run("values", "-i", self.inventory(**variables), "prod", component)
        assert code == 0, err
        return yaml.safe_load(out)
