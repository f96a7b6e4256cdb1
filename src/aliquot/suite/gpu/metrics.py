"""Reads an enforcer's per-fraction metrics through the API server."""

import re
import time
from collections.abc import Iterator

from aliquot.kube import ApiError, Deadline, kinds
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.outcomes import Failed, NotApplicable, Untested
from aliquot.util import objects
from aliquot.util.trees import dig

_POLL_SECONDS = 0.25
_SAMPLE = re.compile(r"^(\w+)\{(.*)\} +(\d+(?:\.\d*)?(?:[eE]\+?\d{1,2})?)(?!\S)", re.MULTILINE)


def usage_mib(page: str, pod: str) -> list[int]:
    """Return each sample about the pod, read as bytes, in MiB. It relies on no name, as they are configurable."""
    return [
        int(float(value)) // 2**20
        for name, labels, value in _SAMPLE.findall(page)
        if f'="{pod}"' in labels and "limit" not in name
    ]


class MetricsReader:
    """A MetricsReader reads the enforcer's exporter on one node."""

    def __init__(self, node: NodeUnderTest) -> None:
        exporter, enforcer = node.guarantees.exporter, node.spec.components[str(node.spec.mode.enforcer)]
        assert exporter is not None
        if not dig(enforcer.values, exporter.switch, exporter.on_by_default):
            raise NotApplicable(f"{exporter.switch} is off in the values of {enforcer.name}")
        pods = node.api.list(
            kinds.POD,
            enforcer.namespace,
            labels=exporter.selector,
            fields=f"spec.nodeName={node.name},status.phase=Running",
        )
        if not pods:
            raise Failed(
                f"{node.name}: no {exporter.component} pod of {enforcer.namespace} runs here to serve metrics.",
                "Check its DaemonSet.",
            )
        self._node, self._port = node, exporter.port
        self.namespace, self.name = enforcer.namespace, objects.name(pods[0])

    def readings(self, pod: str) -> Iterator[list[int]]:
        """Yield the pod's samples again and again, until the deadline."""
        deadline = Deadline(self._node.timeouts.metrics, self._node.api.retry_policy)
        while True:
            yield usage_mib(self._page(), pod)
            if not deadline.left():
                return
            time.sleep(_POLL_SECONDS)

    def _page(self) -> str:
        try:
            return self._node.api.through_proxy(self.name, self.namespace, self._port, "/metrics")
        except ApiError as error:
            if error.status == 403:
                raise
            raise Untested(
                f"{self._node.name}: the API server could not fetch the metrics of {self.namespace}/{self.name}: "
                f"{error.message}.",
                f"Check that the control plane may reach port {self._port} of pods.",
            ) from None
