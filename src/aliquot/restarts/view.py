"""Reads what the decision to restart a fraction depends on."""

from collections import defaultdict
from functools import cache, cached_property

from aliquot.cluster import pods
from aliquot.cluster.nodes import card_mib
from aliquot.cluster.proofs.entries import NodeRecord, ProofRecord
from aliquot.cluster.proofs.fingerprint import ENFORCER_DAEMONS
from aliquot.cluster.proofs.store import read_proofs
from aliquot.cluster.webhooks import PodWebhook, WebhookRole, read_pod_webhooks
from aliquot.deploy import lock
from aliquot.kube import Cluster, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import Spec
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.options import Options
from aliquot.suite.timeouts import Timeouts
from aliquot.upstream.node_labels import MEMORY_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.why.live_queues import LiveQueue, read_queues


class RestartView(ClusterUnderTest):
    """The cluster as the suite sees it, at one moment. Each fact is read once, so make a new view to see a change."""

    def __init__(self, cluster: Cluster, spec: Spec) -> None:
        # A card that is over its bookings singles out no pod, so there is no use in waiting for its next sample.
        super().__init__(cluster, spec, Options(Timeouts(metrics=0), skips=spec.skip_checks))
        self.get, self.list = cache(cluster.get), cache(cluster.list)

    @cached_property
    def record(self) -> ProofRecord:
        return read_proofs(self.api).excusing(self.options.skip_reason)

    def entry_of(self, node: str) -> NodeRecord:
        """Return the node's entry in the record of proofs, which is empty if it has none."""
        return self.record.entries.get(dig(self.nodes.get(node), "metadata.uid")) or NodeRecord(node)

    def why_broken(self, node: str) -> str | None:
        """Return why a fraction that started on the node now would get no cap, or None if no reason is known."""
        if failures := self.entry_of(node).failures:
            return f"{node} has failed {', '.join(sorted(failures))}, and has not passed since"
        if node not in self.nodes or not objects.holds(self.nodes[node], "Ready"):
            return f"{node} is not Ready"
        if missing := sorted(set(ENFORCER_DAEMONS[self.spec.mode]) - self._ready_daemons[node]):
            return f"{node} has no Ready pod of {' or '.join(missing)}"
        return None if card_mib(self.nodes[node]) else f"{node} lacks the label {MEMORY_LABEL}"

    @cached_property
    def _ready_daemons(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for namespace in self.installed.namespaces(str(self.spec.mode.enforcer)):
            for pod in self.api.list(kinds.POD, namespace):
                owner = pods.controller(pod)
                if owner and owner["kind"] == "DaemonSet" and not pods.trouble(pod):
                    found[dig(pod, "spec.nodeName")].add(owner["name"].rpartition("-")[2])
        return found

    @cached_property
    def change_in_progress(self) -> str | None:
        """Return a sentence that says who is changing the stack, or None if nobody is."""
        for name, who in ((lock.NAME, "site.yml"), (lock.REHEARSAL, "a rehearsal")):
            if rival := lock.Lock(self.api, "", name=name).rival():
                return f"{who} is changing the cluster: {rival.message}"
        return None

    @cached_property
    def webhooks(self) -> tuple[PodWebhook, ...]:
        return tuple(
            each
            for each in read_pod_webhooks(self.api, self.installed.kai.scheduler_name)
            if each.role is not WebhookRole.ISOLATOR or self.spec.mode is Mode.HAMI_CORE
        )

    @cached_property
    def queues(self) -> dict[str, LiveQueue]:
        return read_queues(self.api.list(kinds.QUEUE))
