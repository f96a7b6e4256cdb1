"""Saves a bundle of the cluster's objects when a check fails, before clean-up removes the pods that show why.

A bundle has what `aliquot why` reads and nothing more, so no command, Secret or tenant's log is in it. Of a pod's
variables and volumes it has only those that bear on its cap.
"""

import json
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from aliquot.cluster import pods
from aliquot.errors import AliquotError
from aliquot.kube import kinds
from aliquot.kube.client import Keep
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.declaration import Check
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.outcomes import CheckResult, Failed, NoFreeGpu, Untested
from aliquot.suite.pods.manifests import NAMESPACE, RUN_LABEL
from aliquot.suite.pods.probe_specs import PROBE
from aliquot.suite.runner.report import BUNDLES
from aliquot.util import objects
from aliquot.util.files import write_atomically
from aliquot.util.masking import concealed, scrub
from aliquot.util.trees import Tree, dig
from aliquot.why.collection import gather_pods
from aliquot.why.dump import as_list

MOST_FOR_A_CHECK = 2
MOST_FOR_A_RUN = 20
MOST_OF_THE_STACK = 200
MOST_PODS = 4
MOST_EVENTS = 20
LOG_LINES = 10
LONGEST_LINE = 400


class BundleWriter:
    """A BundleWriter saves the bundles of one run into its report folder, up to a limit."""

    def __init__(self, cluster: ClusterUnderTest, folder: Path | None) -> None:
        self._cluster, self._folder = cluster, folder
        self._saved: Counter[str] = Counter()
        self._counting = threading.Lock()

    @contextmanager
    def watching(
        self, check: Check, result: CheckResult, node: NodeUnderTest | None = None
    ) -> Iterator[None]:
        """Save a bundle if the block fails, or if it ends untested while it has pods, which show the cause."""
        try:
            yield
        except (Failed, Untested) as ended:
            probes = [probe.name for probe in node.probes] if node else []
            if isinstance(ended, Failed) or (probes and not isinstance(ended, NoFreeGpu)):
                self._save(check, result, node.name if node else None, probes)
            raise

    def _save(self, check: Check, result: CheckResult, node: str | None, probes: Collection[str]) -> None:
        if not (self._folder and self._reserve(check)):
            return
        file = f"{BUNDLES}/{'.'.join(filter(None, [check.id, node]))[:200]}.json"
        try:
            tree, digest = self._gather(probes)
            (self._folder / BUNDLES).mkdir(exist_ok=True)
            write_atomically(self._folder / file, json.dumps(concealed(tree)) + "\n", is_private=True)
        except (AliquotError, OSError) as error:  # the check's own result stands
            result.record(bundle_not_saved=str(error))
        else:
            result.bundle = {"file": file, **digest}

    def _reserve(self, check: Check) -> bool:
        with self._counting:
            is_allowed = self._saved[check.id] < MOST_FOR_A_CHECK and self._saved.total() < MOST_FOR_A_RUN
            self._saved[check.id] += is_allowed
            return is_allowed

    def _gather(self, probes: Collection[str]) -> tuple[Tree, Tree]:
        """Return the bundle's content, and its summary for the report."""
        cluster, api = self._cluster, self._cluster.api
        of_this_run = f"{RUN_LABEL}={cluster.workspace.run_id}"
        ours = api.list(kinds.POD, NAMESPACE, labels=of_this_run) if probes else []
        ours = sorted((pod for pod in ours if objects.name(pod) in probes), key=_is_healthy)[:MOST_PODS]
        namespaces = {cluster.kai_namespace, *(each.namespace for each in cluster.spec.components.values())}
        keep = _sample({dig(pod, "spec.nodeName") for pod in ours})
        stack = [pod for each in sorted(namespaces) for pod in api.list(kinds.POD, each, keep=keep)]
        unhealthy = [pod for pod in stack if not _is_healthy(pod)][:MOST_PODS]
        snapshot = gather_pods(api, [*ours, *unhealthy], stack, cluster.kai_namespace)

        logs = {}
        for pod in ours:
            with suppress(AliquotError):  # a container that never started has none
                names = [each["name"] for each in objects.containers(pod)]
                container = PROBE if PROBE in names else names[0]
                text = scrub(api.logs(objects.name(pod), NAMESPACE, container=container, tail=LOG_LINES))
                logs[objects.full_name(pod)] = "\n".join(
                    line[:LONGEST_LINE] for line in text.splitlines() if line
                )
        snapshot.logs |= logs
        named = {pod["metadata"]["uid"] for pod in (*ours, *unhealthy)}
        events = [
            f"{dig(event, 'involvedObject.name')}: {event.get('reason')}: {event.get('message', '')[:LONGEST_LINE]}"
            for event in snapshot.seen(kinds.EVENT)
            if dig(event, "involvedObject.uid") in named
        ]
        names = [objects.full_name(pod) for pod in (*ours, *unhealthy)]
        return as_list(snapshot), {"pods": names, "logs": logs, "events": events[-MOST_EVENTS:]}


def _sample(nodes: Collection[str]) -> Keep:
    """Return a filter that keeps the pods on these nodes, and a limited number of healthy and other pods."""
    taken = Counter[bool]()

    def keep(pod: Tree) -> Tree | None:
        taken[is_healthy := _is_healthy(pod)] += 1
        return pod if taken[is_healthy] <= MOST_OF_THE_STACK or dig(pod, "spec.nodeName") in nodes else None

    return keep


def _is_healthy(pod: Tree) -> bool:
    return dig(pod, "status.phase") == "Succeeded" or not pods.trouble(pod)
