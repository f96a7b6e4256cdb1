"""Runs `aliquot fit` against a lab, applies the same manifest, and watches what becomes of it."""

import io
import json
from contextlib import redirect_stdout
from dataclasses import dataclass

from aliquot.cli import main
from aliquot.kube import Cluster, kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.fit import support
from tests.lab.driver import eventually
from tests.why.world import OPEN


@dataclass
class Stage:
    lab: object
    cluster: Cluster

    def aliquot(self, *words, kubeconfig=None):
        """Return a command's exit code and JSON, as the lab's administrator or as the user of another kubeconfig."""
        with redirect_stdout(out := io.StringIO()):
            code = main(
                [
                    *map(str, words),
                    "--json",
                    "--context=lab",
                    f"--kubeconfig={kubeconfig or self.lab.kubeconfig}",
                ]
            )
        return code, json.loads(out.getvalue() or "null")

    def fit(self, *items, options=(), kubeconfig=None):
        (path := self.lab.directory / "manifest.json").write_text("\n".join(map(json.dumps, items)))
        return self.aliquot("fit", path, *options, kubeconfig=kubeconfig)

    def create(self, kind, name, namespace=None, *, metadata=None, **fields):
        own = {"name": name, "namespace": namespace, **(metadata or {})}
        item = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": own, **fields}
        return eventually(lambda: self.cluster.create(item))

    def queue(self, name="vision", **gpu):
        self.create(kinds.QUEUE, name, spec={"resources": {"gpu": OPEN | gpu, "cpu": OPEN, "memory": OPEN}})

    def pods(self, namespace):
        return [pod for pod in self.cluster.list(kinds.POD, namespace) if not objects.is_deleting(pod)]

    def running(self, namespace):
        return sum(objects.holds(pod, "Ready") for pod in self.pods(namespace))

    def booked(self, queue):
        return dig(self.cluster.get(kinds.QUEUE, queue), "status.allocated", {}).get("nvidia.com/gpu")


def in_default(item):
    item["metadata"]["namespace"] = "default"
    return item


def named(answer):
    """Return the ids in the JSON of one workload, or of a diagnosis."""
    keys = ("problems", "causes", "waiting", "warnings")
    return [each["id"] for key in keys for each in answer.get(key, [])]


def canary():
    """Return a pod that any node takes. Once it runs, the scheduler has seen all that was created before it."""
    return in_default(support.pod({}, name="canary", queue="default-queue"))
