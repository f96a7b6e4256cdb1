"""Finds the exporters' pods, and fetches their pages through the API server."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from aliquot.cluster.memory_use.figures import MemoryFigures, NodeReading, Unread, UnreadCause, parse_page
from aliquot.cluster.pods import UNFINISHED, controller
from aliquot.cluster.stack import InstalledStack
from aliquot.errors import ClusterError
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import GPU_OPERATOR, Spec
from aliquot.upstream import exporters
from aliquot.upstream.exporters import DCGM_EXPORTER, EXPORTER_OF_MODE, FRACTIONING_EXPORTER, Exporter
from aliquot.util import objects
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree, dig

START_TIME = timedelta(minutes=5)
"""How long an exporter's pod may take to become Ready. The DCGM exporter's probe alone waits 45 s."""
MOST_FAILURES = 16
"""An exporter that has failed on this many nodes and answered on none is given up. Behind a firewall, each try
takes half a minute."""
_LONGEST_DETAIL = 200


class ExporterScraper:
    """Reads the exporters of one cluster. It lists their pods once, and sends at most two requests for a reading.

    `namespaces` says where each component of the stack is installed. The exporter of one that it leaves out is
    looked for in all namespaces. Threads may share a scraper.
    """

    def __init__(
        self, cluster: Cluster, mode: Mode | None, namespaces: Mapping[str, str] | None = None
    ) -> None:
        self._cluster = cluster
        self._enforcer = enforcer_exporter(cluster, mode)
        self._pods = {
            each: self._find(each, (namespaces or {}).get(each.installed_by))
            for each in (self._enforcer, DCGM_EXPORTER)
            if each
        }
        self._failures: Counter[Exporter] = Counter()
        self._last_failure: dict[Exporter, Unread] = {}
        self._has_answered: set[Exporter] = set()

    def read(self, node: str) -> NodeReading:
        """Return a node's figures. The cards' come from the enforcer's page if it has them, as that is fresh."""
        of_pods = self._scrape(self._enforcer, node) if self._enforcer else Unread(UnreadCause.NO_ENFORCER)
        if isinstance(of_pods, MemoryFigures) and of_pods.by_card:
            return NodeReading(of_pods, of_pods)
        return NodeReading(of_pods, self.read_cards(node))

    def read_cards(self, node: str) -> MemoryFigures | Unread:
        """Return the DCGM exporter's figures for a node. Only these name the pod that has each whole card."""
        return self._scrape(DCGM_EXPORTER, node)

    def _find(self, exporter: Exporter, namespace: str | None) -> dict[str, Tree] | Unread:
        """Return the exporter's pod on each node. During a rollout that is the Ready one."""
        try:
            found = self._cluster.list(
                kinds.POD, namespace, labels=exporter.selector, fields=UNFINISHED, keep=_if_of_a_daemon_set
            )
        except ApiError as error:
            return _failure(exporter, error)
        found.sort(key=lambda pod: (not objects.is_deleting(pod), objects.holds(pod, "Ready")))
        return {dig(pod, "spec.nodeName", ""): pod for pod in found}

    def _scrape(self, exporter: Exporter, node: str) -> MemoryFigures | Unread:
        if isinstance(pods := self._pods[exporter], Unread):
            return pods
        if (pod := pods.get(node)) is None:
            return Unread(UnreadCause.ABSENT if pods else UnreadCause.NOT_INSTALLED, exporter)
        if self._failures[exporter] >= MOST_FAILURES and exporter not in self._has_answered:
            return self._last_failure[exporter]
        running = _as_run_by(pod, exporter)
        try:
            page = self._cluster.through_proxy(
                objects.name(pod), objects.namespace(pod), running.port, running.path
            )
        except ClusterError as error:
            failure = _failure(exporter, error)
            if failure.cause is not UnreadCause.FORBIDDEN and _is_starting(pod, error):
                return Unread(UnreadCause.STARTING, exporter)
            self._last_failure[exporter] = failure
            self._failures[exporter] += 1
            return failure
        self._has_answered.add(exporter)
        return parse_page(page, running)


def enforcer_exporter(cluster: Cluster, mode: Mode | None) -> Exporter | None:
    """Return the exporter that reports on single pods in this mode, if one does."""
    exporter = EXPORTER_OF_MODE.get(mode) if mode else None
    return _as_configured(cluster) if exporter is FRACTIONING_EXPORTER else exporter


def component_namespaces(spec: Spec, installed: InstalledStack) -> dict[str, str]:
    """Return the namespace of each component. Someone else's may be elsewhere than the inventory says."""
    return {
        name: min(found) if len(found := installed.namespaces(name)) == 1 else component.namespace
        for name, component in spec.components.items()
    }


def is_turned_off(exporter: Exporter, spec: Spec, installed: InstalledStack) -> bool:
    """Return whether the exporter is not meant to run, so that its silence is nobody's fault."""
    component = spec.components[exporter.installed_by]
    if not dig(component.values, exporter.switch, exporter.on_by_default):
        return True
    if exporter.installed_by != GPU_OPERATOR or component.managed:
        return False
    # The inventory has no values for a GPU Operator that someone else installs.
    policy = installed.cluster_policy
    return not (policy and dig(policy, f"spec.{DCGM_EXPORTER.switch}", True))


def _as_configured(cluster: Cluster) -> Exporter:
    """Return metricsd with the port, path and metric name that the live GpuFractioningConfig gives it."""
    exporter, agent = FRACTIONING_EXPORTER, {}
    with suppress(ApiError):  # A user who may not read it gets the defaults.
        agent = dig(InstalledStack(cluster).fractioning_config, "spec.metricsAgent", {})
    assert exporter.of_pods is not None
    name = dig(agent, "metricNames.gpuMemoryUsedBytes", "").strip() or exporter.of_pods.name
    return replace(
        exporter,
        port=_port_of(agent.get("address", "")) or exporter.port,
        path="/" + (agent.get("path", "").strip() or exporter.path).removeprefix("/"),
        of_pods=replace(exporter.of_pods, name=name),
    )


def _as_run_by(pod: Tree, exporter: Exporter) -> Exporter:
    """Return the exporter with the port and the sampling interval that its pod's command line and variables set."""
    settings = pod["settings"]
    address = settings.get(exporters.DCGM_ADDRESS_VARIABLE) or settings.get(exporters.ISOLATOR_ADDRESS_FLAG)
    milliseconds = settings.get(exporters.DCGM_INTERVAL_VARIABLE, "")
    return replace(
        exporter,
        port=_port_of(address or "") or exporter.port,
        lag_seconds=int(milliseconds) / 1000 if milliseconds.isdecimal() else exporter.lag_seconds,
    )


def _port_of(address: str) -> int | None:
    port = address.rpartition(":")[2]
    return int(port) if port.isdecimal() else None


def _if_of_a_daemon_set(pod: Tree) -> Tree | None:
    """Return what a scrape needs of a DaemonSet's pod, with its flags and variables under `settings`."""
    if dig(controller(pod), "kind") != "DaemonSet":
        return None
    settings: dict[str, str] = {}
    for container in objects.containers(pod):
        words = [*container.get("command", ()), *container.get("args", ())]
        settings |= dict(word.removeprefix("--").partition("=")[::2] for word in words)
        settings |= {each["name"]: each.get("value", "") for each in container.get("env", ())}
    return {
        "metadata": pod["metadata"],
        "spec": {"nodeName": pod["spec"].get("nodeName")},
        "status": {"conditions": [objects.condition(pod, "Ready")]},
        "settings": settings,
    }


def _is_starting(pod: Tree, error: ClusterError) -> bool:
    """Return whether the exporter did not answer because its pod is new or is being replaced."""
    is_gone = isinstance(error, ApiError) and error.status == 404 and error.is_status
    age = datetime.now(UTC) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
    return is_gone or objects.is_deleting(pod) or (age < START_TIME and not objects.holds(pod, "Ready"))


def _failure(exporter: Exporter, error: ClusterError) -> Unread:
    if isinstance(error, ApiError) and error.status == 403 and error.is_status:
        return Unread(UnreadCause.FORBIDDEN, exporter)
    message = error.message if isinstance(error, ApiError) else str(error)
    return Unread(UnreadCause.UNREACHABLE, exporter, scrub(message)[:_LONGEST_DETAIL])
