"""Runs a script in a pod or on a node. This is the suite's only use of pytest-testinfra."""

import os
import shlex
import shutil
import sys
import threading
from base64 import b64encode
from collections.abc import Callable
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import Any

import testinfra

from aliquot.inventory import vault_options
from aliquot.inventory.loader import Inventory, NodeHost
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.outcomes import Untested
from aliquot.util import objects
from aliquot.util.trees import Tree

Answers = dict[str, str]
"""The lines of `key=value` that a script printed."""

_LAST_LINE = "end=1"


class Shell:
    """A Shell runs scripts in the pods and on the hosts of one cluster. A script that cannot run is Untested."""

    def __init__(self, cluster: ClusterUnderTest, inventory: str | None, is_configured: bool = False) -> None:
        """With `is_configured` and no inventory, the hosts are those of the inventories in Ansible's settings."""
        self._has_inventory = bool(inventory) or is_configured
        self._cluster, self._inventory = cluster, inventory and str(Path(inventory).expanduser())
        self._cache: dict[tuple[str, str], Answers | Untested] = {}

    @cached_property
    def hosts(self) -> list[NodeHost]:
        """Return the inventory's hosts for the selected nodes."""
        found = Inventory(self._inventory).node_hosts(self._cluster.spec.name) if self._has_inventory else []
        return [host for host in found if self._cluster.is_selected(host.node)]

    def in_pod(self, pod: Tree, container: str, script: str) -> Answers:
        """Run the script in a container with `kubectl exec`, and return what it printed."""
        if not shutil.which("kubectl"):
            raise Untested("--opt-in exec needs kubectl on PATH")
        spec = self._cluster.spec
        words = ["kubectl", f"--context={spec.context}"]
        words += [f"--kubeconfig={spec.kubeconfig}"] if spec.kubeconfig else []
        words += ["exec", "-n", objects.namespace(pod), objects.name(pod), "-c", container, "--"]
        words += ["/bin/sh", "-c", f"{script}\necho {_LAST_LINE}"]
        # Testinfra's kubectl backend would let a shell expand the context and the kubeconfig's path.
        local = testinfra.get_host("local://")
        return self._answers(objects.full_name(pod), lambda: local.run(shlex.join(words)))

    def on_node(self, host: NodeHost, script: str) -> Answers:
        """Run the script on a host, once for each run of the suite, and return what it printed.

        Ansible itself connects, so its vault, become and jump hosts apply.
        """
        if (host.name, script) not in self._cache:
            _find_ansible_beside_python()
            remote = testinfra.get_host(
                f"ansible://{host.name}", ansible_inventory=self._inventory, force_ansible=True
            )
            whole = f"root={shlex.quote(host.root)}\n{script}\necho {_LAST_LINE}\n"
            # Encoded, because Ansible would parse the text for quotes, options and templates.
            command = f"echo {b64encode(whole.encode()).decode()} | base64 -d | sh"
            try:
                self._cache[host.name, script] = self._answers(host.name, lambda: remote.run(command))
            except Untested as failure:
                self._cache[host.name, script] = failure
        if isinstance(answers := self._cache[host.name, script], Untested):
            raise answers
        return answers

    def _answers(self, where: str, run: Callable[[], Any]) -> Answers:
        """Call `run` and parse its output. Testinfra has no deadlines, so it runs in a thread that can be left."""
        outcome: Future[Any] = Future()

        def work() -> None:
            try:
                outcome.set_result(run())
            except Exception as error:  # its backends raise anything from KeyError to RuntimeError
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        seconds = self._cluster.timeouts.command
        try:
            result = outcome.result(seconds)
        except TimeoutError:
            raise Untested(f"{where}: waited {seconds:g} s for a shell; last seen: no answer") from None
        except Exception:  # its text may quote the host's variables
            named = ["-i", str(self._inventory)] if self._inventory else []
            ping = shlex.join(["ansible", *named, *vault_options.given(), where, "-m", "ping"])
            raise Untested(f"{where}: cannot connect.", f"Try: {ping}") from None
        lines = result.stdout.splitlines()
        if _LAST_LINE not in lines:
            raise Untested(f"{where}: no shell ran: {' '.join(result.stderr.split())[:300]}")
        return {key: value.strip() for key, _, value in (line.partition("=") for line in lines)}


def _find_ansible_beside_python() -> None:
    """Put the programs of this Python's environment on PATH, as it need not have been activated."""
    folder = str(Path(sys.executable).parent)
    if folder not in os.environ.get("PATH", "").split(os.pathsep):
        os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), folder])
