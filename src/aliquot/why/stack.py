"""What a snapshot shows of KAI, the GPU Operator and the nodes. A property raises NotSeen where it cannot tell."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from aliquot.cluster import nodes, pods
from aliquot.cluster.facts import KAI_CONFIG_NAME, configured_mode, offers_cdi
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import Pool
from aliquot.upstream.object_names import BINDER, GPU_OPERATOR_DEPLOYMENT, KAI_OPERATOR
from aliquot.upstream.pod_keys import QUEUE_LABEL, RESERVATION_NAMESPACE, SCALING_NAMESPACE, SCHEDULER_NAME
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.values.time_slicing import replicas_in
from aliquot.why.request import Request
from aliquot.why.snapshot import Snapshot

KAI_NAMESPACE = SCHEDULER_NAME
OPERATOR = KAI_OPERATOR


class ObservedStack:
    def __init__(self, snapshot: Snapshot, pools: Sequence[Pool] = ()) -> None:
        self.snapshot = snapshot
        self.pools = pools
        """The inventory's, if there is one."""
        self._seen_config = snapshot.peek(kinds.KAI_CONFIG, KAI_CONFIG_NAME)
        self.scheduler_name = self._setting("global.schedulerName", SCHEDULER_NAME)
        self.queue_label = self._setting("global.queueLabelKey", QUEUE_LABEL)
        self.scaling_namespace = self._setting("nodeScaleAdjuster.args.nodeScaleNamespace", SCALING_NAMESPACE)
        self.reservation_namespace = self._setting(
            "binder.resourceReservation.namespace", RESERVATION_NAMESPACE
        )
        self.operator = next(
            (each for each in snapshot.seen(kinds.DEPLOYMENT) if objects.name(each) == OPERATOR), None
        )
        self.namespace = self._setting(
            "namespace", objects.namespace(self.operator) if self.operator else KAI_NAMESPACE
        )
        self.mode: Mode | None = configured_mode(self._seen_config) if self._seen_config else None

    def _setting(self, path: str, default: str) -> str:
        return str(dig(self._seen_config, f"spec.{path}") or default)

    @property
    def config(self) -> Tree | None:
        return self.snapshot.find(kinds.KAI_CONFIG, KAI_CONFIG_NAME)

    @cached_property
    def version(self) -> str | None:
        """KAI's, if it was seen."""
        images = [each.get("image", "") for each in objects.containers(self.operator or {})]
        return objects.image_tag(images[0]) if images else None

    def services(self, name: str) -> list[Tree]:
        """KAI's Deployments of a name. The scheduler has one for each shard."""
        return [
            each
            for each in self.snapshot.every(kinds.DEPLOYMENT, self.namespace)
            if objects.name(each) == name
            or (name == self.scheduler_name and objects.name(each).startswith(f"{name}-"))
        ]

    @property
    def policy(self) -> Tree | None:
        return max(self.snapshot.every(kinds.CLUSTER_POLICY), key=self.snapshot.age, default=None)

    @property
    def has_cdi(self) -> bool:
        return offers_cdi(self.policy)

    @property
    def binder_has_cdi(self) -> bool | None:
        binder = self.snapshot.peek(kinds.DEPLOYMENT, BINDER, self.namespace)
        said = [word for container in objects.containers(binder or {}) for word in container.get("args", [])]
        setting: bool | None = dig(self._seen_config, "spec.binder.cdiEnabled")
        return "true" in said[0] if said else setting

    @property
    def is_nvidia_the_default_runtime(self) -> bool | None:
        """None where the host has its own toolkit: the API does not show how that is set up."""
        if not ((policy := self.policy) and dig(policy, "spec.toolkit.enabled", True)):
            return None
        for variable in dig(policy, "spec.toolkit.env", []):
            return variable.get("value", "").lower() in ("true", "1")
        return not self.has_cdi

    @property
    def runtime_class(self) -> str:
        return str(dig(self.policy, "spec.operator.runtimeClass", "nvidia"))

    @property
    def profiles_place(self) -> tuple[str, str] | None:
        """The name and namespace of the device plugin's ConfigMap."""
        name = dig(self.policy, "spec.devicePlugin.config.name")
        return (name, dig(self.policy, "status.namespace", GPU_OPERATOR_DEPLOYMENT)) if name else None

    @property
    def slices_by_profile(self) -> dict[str, int]:
        place = self.profiles_place
        profiles = dig(self.snapshot.find(kinds.CONFIG_MAP, *place), "data", {}) if place else {}
        return {name: slices for name, text in profiles.items() if (slices := replicas_in(text))}

    def pool_of(self, node: Tree) -> Pool | None:
        return nodes.pool_of(node, self.pools)

    def card_mib(self, node: Tree) -> int | None:
        """The memory of each GPU, as KAI counts it."""
        mib = nodes.card_mib(node) or 0
        return (mib - mib % 100 if versions.below(self.version, "v0.18") else mib) or None

    @cached_property
    def occupants(self) -> dict[str, list[tuple[Tree, Request]]]:
        """The pods seen on each node. There may be more, so this proves only that a node is full."""
        found = defaultdict(list)
        for pod in self.snapshot.seen(kinds.POD):
            if (node := dig(pod, "spec.nodeName")) and not pods.has_ended(pod):
                found[node].append((pod, Request.of(pod)))
        return dict(found)
