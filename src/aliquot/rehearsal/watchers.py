"""These threads watch the cluster while site.yml runs."""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from aliquot.cluster import pods
from aliquot.errors import ClusterError
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import GPU_FRACTIONING, Spec
from aliquot.rehearsal.observed import Outages
from aliquot.upstream.node_labels import UPGRADE_DONE, UPGRADE_REQUIRED, UPGRADE_STATE_LABEL
from aliquot.upstream.object_names import FRACTIOND, ISOLATOR_WEBHOOK
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

WATCH_SECONDS = 60
RETRY_SECONDS = 0.5

_NOT_RESTARTING = (UPGRADE_DONE, UPGRADE_REQUIRED)

OnChange = Callable[[dict[str, Tree]], None]


class Watchers:
    """Runs threads that retry while the API server is away. `stop` raises any other error of theirs."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._is_over = threading.Event()
        self._callback_lock = threading.Lock()
        self._repeaters: list[threading.Thread] = []
        self._errors: list[Exception] = []

    def repeat(self, action: Callable[[], None], pause: float) -> None:
        """Call `action` again and again until `stop`, with `pause` seconds between calls."""
        self._repeaters.append(self._start(action, pause))

    def follow(self, kind: kinds.Kind, namespace: str | None, on_change: OnChange) -> None:
        """Call `on_change` with the objects by name: once before this returns, and then after each event."""

        def notify(known: dict[str, Tree]) -> None:
            with self._callback_lock:
                if not self._is_over.is_set():
                    on_change(known)

        def list_all() -> tuple[dict[str, Tree], str]:
            items, version = self._cluster.snapshot(kind, namespace)
            notify(known := {objects.name(item): item for item in items})
            return known, version

        def watch() -> None:
            known, version = list_all()
            for event, item in self._cluster.watch(kind, namespace, seconds=WATCH_SECONDS, since=version):
                if self._is_over.is_set():
                    return
                known = known | {objects.name(item): item}
                if event == "DELETED":
                    del known[objects.name(item)]
                notify(known)

        list_all()
        self._start(watch, 0.05)

    def stop(self) -> None:
        """End all callbacks. An open watch is left to time out, as it cannot be broken off."""
        with self._callback_lock:
            self._is_over.set()
        for thread in self._repeaters:
            thread.join()
        if self._errors:
            raise self._errors.pop()

    def _start(self, action: Callable[[], None], pause: float) -> threading.Thread:
        def work() -> None:
            while not self._is_over.is_set():
                wait = RETRY_SECONDS
                try:
                    with suppress(ClusterError):
                        action()
                        wait = pause
                except Exception as error:
                    self._errors.append(error)
                    return
                self._is_over.wait(wait)

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        return thread


def follow_driver_restarts(watchers: Watchers, names: Collection[str], outages: Outages) -> None:
    """Note when each of these nodes is cordoned or restarts its driver."""

    def on_change(nodes: dict[str, Tree]) -> None:
        for name in nodes.keys() & names:
            state = objects.labels(nodes[name]).get(UPGRADE_STATE_LABEL) or _NOT_RESTARTING[0]
            is_out = dig(nodes[name], "spec.unschedulable") or state not in _NOT_RESTARTING
            outages.note(name, "out of service for its driver" if is_out else None)

    watchers.follow(kinds.NODE, None, on_change)


def follow_enforcers(watchers: Watchers, specs: list[Spec], names: Collection[str], outages: Outages) -> None:
    """Note when a node has no enforcer, old or new, that would give a new container its cap."""
    namespaces = {
        str(spec.mode.enforcer): spec.components[str(spec.mode.enforcer)].namespace for spec in specs
    }
    covered: dict[str, set[str]] = {}
    ever_covered: set[str] = set()
    trouble = " and ".join(
        "no fractiond was ready" if name == GPU_FRACTIONING else "the isolator's webhook was down"
        for name in namespaces
    )

    def follow(enforcer: str) -> None:
        def on_change(found: dict[str, Tree]) -> None:
            ready = [pod for pod in found.values() if pods.trouble(pod) is None]
            covered[enforcer] = {name for name in names if any(_caps(enforcer, pod, name) for pod in ready)}
            ever_covered.update(covered[enforcer])
            for name in ever_covered:
                outages.note(name, None if any(name in each for each in covered.values()) else trouble)

        watchers.follow(kinds.POD, namespaces[enforcer], on_change)

    for enforcer in namespaces:
        follow(enforcer)


def _caps(enforcer: str, pod: Tree, node: str) -> bool:
    """Return whether this pod of the enforcer sets the caps of the node's containers."""
    owner = pods.controller(pod) or {}
    if enforcer == GPU_FRACTIONING:
        return str(owner.get("name")).endswith(f"-{FRACTIOND}") and node == pod["spec"].get("nodeName")
    return owner.get("kind") == "ReplicaSet" and f"-{ISOLATOR_WEBHOOK}-" in owner["name"]
