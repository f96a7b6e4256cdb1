"""An in-memory cluster with closed nodes, on which the checks are scripted and all else is the product's."""

import threading
import time
from collections import Counter, defaultdict

import pytest

from aliquot.cluster.proofs.store import read_proofs
from aliquot.kube import kinds
from aliquot.nodes import admitter, rules, watching
from aliquot.nodes.metrics import AdmissionMetrics
from aliquot.nodes.node_feed import NodeFeed
from aliquot.nodes.rules import AdmitOptions
from aliquot.suite.runner import catalogue
from aliquot_lab.shapes import NodeShape
from tests.admission import TAINT
from tests.nodes.labs import state

NAMES = ("gpu-1", "gpu-2", "gpu-3")


class Scripted:
    """The cluster, and what each check does on each of its nodes."""

    def __init__(self, memory):
        self.memory, self.cluster = memory, memory.cluster
        self.acts = defaultdict(list)
        """For each node, what its next checks do: a function or an exception for each. After those they pass."""
        self.ran = []
        self.most_at_once, self._under_way, self._counting = 0, 0, threading.Lock()

    def install(self, *closed, **variables):
        self.memory.install(node_admission=True, **variables)
        self.close(*closed)
        return self

    def close(self, *names):
        for name in names:
            self.memory.edit(kinds.NODE, name, {"spec": {"taints": [TAINT]}})

    def body(self, check):
        def run(node, result):
            with self._counting:
                self.ran.append((node.name, check.id))
                self._under_way += 1
                self.most_at_once = max(self.most_at_once, self._under_way)
            try:
                act = self.acts[node.name].pop(0) if self.acts[node.name] else None
                if isinstance(act, Exception):
                    raise act
                if act:
                    act()
                result.passed("it holds")
            finally:
                with self._counting:
                    self._under_way -= 1

        return run

    def admit(self, **options):
        """Return each node's outcome of one run."""
        results = admitter.admit_nodes(
            self.cluster, self.memory.spec(), AdmitOptions(**{"timeout": 60} | options), print
        )
        return {each.node: each.outcome for each in results}

    def watch(self, **options):
        """Return a watch, whose passes the test makes, and its metrics."""
        metrics = AdmissionMetrics("lab")
        spec = self.memory.spec()
        return watching.AdmissionWatch(self.cluster, spec, AdmitOptions(**options), metrics, print), metrics

    def state(self, name):
        return state(self.cluster, name)

    @property
    def closed(self):
        return [name for name in NAMES if self.cluster.get(kinds.NODE, name) and self.state(name).tainted]

    @property
    def tries(self):
        return Counter(name for name, _ in self.ran)

    @property
    def record(self):
        return {entry.name: entry for entry in read_proofs(self.cluster).entries.values()}

    def daemon(self, name, word):
        pods = self.cluster.list(kinds.POD, fields=f"spec.nodeName={name}")
        return next(pod["metadata"] for pod in pods if word in pod["metadata"]["name"])

    def set_ready(self, name, word, ready):
        pod = self.daemon(name, word)
        status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
        self.memory.edit(kinds.POD, pod["name"], {"status": status}, pod["namespace"])

    def restart(self, name, word):
        """Replace a daemon's pod with one of the same image."""
        pod = self.daemon(name, word)
        self.memory.remove(kinds.POD, pod["name"], pod["namespace"])
        self.memory.settle()


@pytest.fixture(scope="session")
def declared_checks():
    return catalogue.checks()


@pytest.fixture
def scripted(new_memory_cluster, declared_checks, monkeypatch):
    found = Scripted(new_memory_cluster([NodeShape(name, gpus=1, labels={"name": name}) for name in NAMES]))
    monkeypatch.setattr(catalogue, "bodies", lambda: {each: found.body(each) for each in declared_checks})
    monkeypatch.setattr(NodeFeed, "follow", lambda feed, *_: (time.sleep(0.02), feed.relist()))
    monkeypatch.setattr(admitter, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(admitter, "IDLE_SECONDS", 0.02)
    monkeypatch.setattr(watching, "RETRY_SECONDS", 0)
    monkeypatch.setitem(rules._RETRY_SECONDS, rules.AdmissionReason.UNTESTED, (0, 0))
    return found
