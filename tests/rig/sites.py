"""Drives a cluster as a user would, with kubectl, the playbook and the suite. A rig and a lab both fit."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from tests.rig.lifecycle import ROOT

Object = dict[str, Any]
T = TypeVar("T")

_WAIT_SECONDS = 180
_COMMAND_SECONDS = 900


@dataclass(frozen=True)
class Site:
    name: str
    directory: Path
    inventory: Path
    enter: tuple[str, ...] = ()
    """The words before a command that let it reach the cluster."""

    @property
    def variables(self) -> Object:
        return dict(yaml.safe_load(self.inventory.read_text())["gpu_clusters"]["hosts"][self.name])

    @property
    def variables_in_cluster(self) -> Object:
        """Return the variables without those that only make sense on this machine, for a pod that runs aliquot."""
        local = ("aliquot_context", "aliquot_kubeconfig", "aliquot_helm", "aliquot_registry_ca_file")
        return {name: value for name, value in self.variables.items() if name not in local}

    def with_variables(self, label: str, **variables: object) -> "Site":
        """The same cluster under a second inventory, named after `label`, with some variables changed."""
        inventory = self.directory / f"inventory-{label}.yml"
        hosts = {self.name: self.variables | variables}
        inventory.write_text(yaml.safe_dump({"gpu_clusters": {"hosts": hosts}}))
        return replace(self, inventory=inventory)

    def run(
        self, *command: str | Path, stdin: str = "", seconds: int = _COMMAND_SECONDS
    ) -> subprocess.CompletedProcess[str]:
        words = [*self.enter, *map(str, command)]
        return subprocess.run(
            words,
            input=stdin,
            capture_output=True,
            text=True,
            cwd=ROOT,
            timeout=seconds,
            check=False,
        )

    def try_kubectl(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        options = [f"--kubeconfig={self.directory}/kubeconfig", f"--cache-dir={self.directory}/state/kubectl"]
        return self.run(self.directory / "bin/kubectl", *options, *arguments, stdin=stdin)

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        result = self.try_kubectl(*arguments, stdin=stdin)
        assert result.returncode == 0, f"{self.name}: kubectl {' '.join(arguments)}: {result.stderr}"
        return result.stdout

    def get(self, *arguments: str) -> Object:
        return dict(json.loads(self.kubectl("get", *arguments, "--output=json")))

    def items(self, *arguments: str) -> list[Object]:
        return list(self.get(*arguments)["items"])

    def install(self) -> int:
        """Run site.yml, which must succeed, and return how many tasks changed something."""
        playbook = Path(sys.executable).with_name("ansible-playbook")
        result = self.run(playbook, "-i", self.inventory, "playbooks/site.yml")
        assert result.returncode == 0, f"{self.name}: site.yml failed:\n{result.stdout}{result.stderr}"
        (changed,) = re.findall(r"ok=\d+\s+changed=(\d+)", result.stdout)
        return int(changed)

    def conform(self, *arguments: str) -> Object:
        """Run the conformance suite and return its report."""
        return self.conform_with_status(*arguments)[1]

    def conform_with_status(self, *arguments: str) -> tuple[int, Object]:
        """Run the conformance suite and return its exit code and its report."""
        reports = self.directory / f"report-{self.inventory.stem}"
        (reports / "report.json").unlink(missing_ok=True)
        options = [
            f"--ansible-inventory={self.inventory}",
            f"--cluster={self.name}",
            f"--report-dir={reports}",
        ]
        result = self.run(sys.executable, "-m", "pytest", "conformance", *options, *arguments)
        assert (reports / "report.json").exists(), f"{self.name}: no report:\n{result.stdout}{result.stderr}"
        return result.returncode, dict(json.loads((reports / "report.json").read_text()))

    def stored_writes(self, user: str = "lab-admin") -> list[str]:
        """Return every write by a user, by default the kubeconfig's, that the API server kept, from its audit log."""
        events = map(json.loads, (self.directory / "audit.log").read_text().splitlines())
        return [
            f"{event['verb']} {event['requestURI']}"
            for event in events
            if event["user"]["username"] == user
            and "dryRun=" not in event["requestURI"]
            and not event["objectRef"]["resource"].endswith("reviews")
        ]

    @contextmanager
    def namespace(self, name: str) -> Iterator[str]:
        """A namespace for pods. Afterwards they are gone, and so are the reservations of their GPUs."""
        self.kubectl("create", "namespace", name)
        try:
            wait_for("its service account", lambda: self.items("serviceaccounts", "-n", name))
            yield name
        finally:
            self.kubectl("delete", "pods", "--all", "-n", name)
            self.kubectl("delete", "namespace", name, "--wait=false")
            wait_for("free GPUs", lambda: not self.items("pods", "-n", "kai-resource-reservation"))


def by_id(report: Object) -> dict[str, Object]:
    return {check["id"]: check for check in report["checks"]}


def wait_for(what: str, look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + _WAIT_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, f"waited {_WAIT_SECONDS} s for {what}"
        time.sleep(0.5)
    return found
