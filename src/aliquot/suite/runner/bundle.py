"""What is saved of the cluster when a check fails, before clean-up removes the pods that show it.

A bundle is what `aliquot why` reads and nothing more, which is its redaction: no environment, command, volume,
Secret or tenant's log is in it.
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
from aliquot.suite.runner.report import BUNDLES
from aliquot.util import objects
from aliquot.util.masking import scrub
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
    def __init__(self, cluster: ClusterUnderTest, folder: Path | None) -> None:
        self._cluster, self._folder = cluster, folder
        self._saved: Counter[str] = Counter()
        self._counting = threading.Lock()

    @contextmanager
    def watching(
        self, check: Check, result: CheckResult, node: NodeUnderTest | None = None
    ) -> Iterator[None]:
        """Also for a check that ends untested while it has pods, since they show what held it up."""
        try:
            yield
        except (Failed, Untested) as stop:
            probes = [probe.name for probe in node.probes] if node else []
            if isinstance(stop, Failed) or (probes and not isinstance(stop, NoFreeGpu)):
                self._save(check, result, node.name if node else None, probes)
            raise

    def _save(self, check: Check, result: CheckResult, node: str | None, probes: Collection[str]) -> None:
        if not (self._folder and self._take_turn(check)):
            return
        file = f"{BUNDLES}/{'.'.join(filter(None, [check.id, node]))[:200]}.json"
        try:
            tree, digest = self._gather(probes)
            (self._folder / BUNDLES).mkdir(exist_ok=True)
            (self._folder / file).write_text(json.dumps(tree) + "\n")
        except (AliquotError, OSError) as error:  # the check's own result stands
            result.record(bundle_not_saved=str(error))
        else:
            result.bundle = {"file": file, **digest}

    def _take_turn(self, check: Check) -> bool:
        with self._counting:
            has_turn = self._saved[check.id] < MOST_FOR_A_CHECK and self._saved.total() < MOST_FOR_A_RUN
            self._saved[check.id] += has_turn
            return has_turn

    def _gather(self, probes: Collection[str]) -> tuple[Tree, Tree]:
        cluster, api = self._cluster, self._cluster.cluster
        ours = (
            api.list(kinds.POD, NAMESPACE, labels=f"{RUN_LABEL}={cluster.workspace.run_id}") if probes else []
        )
        ours = sorted((pod for pod in ours if objects.name(pod) in probes), key=_is_well)[:MOST_PODS]
        places = {cluster.kai_namespace, *(each.namespace for each in cluster.spec.components.values())}
        keep = _sample({dig(pod, "spec.nodeName") for pod in ours})
        stack = [pod for place in sorted(places) for pod in api.list(kinds.POD, place, keep=keep)]
        ailing = [pod for pod in stack if not _is_well(pod)][:MOST_PODS]
        snapshot = gather_pods(api, [*ours, *ailing], stack, cluster.kai_namespace)

        logs = {}
        for pod in ours:
            with suppress(AliquotError):  # a container that never started has none
                container = objects.containers(pod)[0]["name"]
                text = scrub(api.logs(objects.name(pod), NAMESPACE, container=container, tail=LOG_LINES))
                logs[objects.full_name(pod)] = "\n".join(
                    line[:LONGEST_LINE] for line in text.splitlines() if line
                )
        snapshot.logs |= logs
        named = {pod["metadata"]["uid"] for pod in (*ours, *ailing)}
        events = [
            f"{dig(event, 'involvedObject.name')}: {event.get('reason')}: {event.get('message', '')[:LONGEST_LINE]}"
            for event in snapshot.seen(kinds.EVENT)
            if dig(event, "involvedObject.uid") in named
        ]
        names = [objects.full_name(pod) for pod in (*ours, *ailing)]
        return as_list(snapshot), {"pods": names, "logs": logs, "events": events[-MOST_EVENTS:]}


def _sample(nodes: Collection[str]) -> Keep:
    """Of the stack's pods, those on these nodes, and of the others so many that are well and so many that are not."""
    taken = Counter[bool]()

    def keep(pod: Tree) -> Tree | None:
        taken[is_well := _is_well(pod)] += 1
        return pod if taken[is_well] <= MOST_OF_THE_STACK or dig(pod, "spec.nodeName") in nodes else None

    return keep


def _is_well(pod: Tree) -> bool:
    return dig(pod, "status.phase") == "Succeeded" or not pods.trouble(pod)
