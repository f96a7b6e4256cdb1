"""An ObservedStack is what a snapshot shows of KAI, the GPU Operator and the nodes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

from aliquot.cluster import nodes, pods
from aliquot.cluster.installs import image_version
from aliquot.cluster.stack import InstalledStack, KaiSettings, configured_mode
from aliquot.kube import kinds
from aliquot.model.spec import Pool
from aliquot.upstream import object_names, thresholds
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.values.time_slicing import replicas_in
from aliquot.why.snapshot import NotInSnapshot, Snapshot

_T = TypeVar("_T")
_U = TypeVar("_U")


class ObservedStack:
    """The installed stack and the nodes. A property raises NotInSnapshot if the snapshot lacks what it needs."""

    def __init__(self, snapshot: Snapshot, pools: Sequence[Pool] = ()) -> None:
        self.snapshot = snapshot
        self.installed = InstalledStack(snapshot)
        self.pools = pools
        """The inventory's pools, if there is an inventory."""
        self.operator = next(
            (
                each
                for each in snapshot.seen(kinds.DEPLOYMENT)
                if objects.name(each) == object_names.KAI_OPERATOR
            ),
            None,
        )
        self.version = image_version(self.operator)
        """KAI's version, if its operator was seen."""
        self._seen_config = config = snapshot.peek(kinds.KAI_CONFIG, object_names.KAI_CONFIG_NAME)
        self.kai = KaiSettings.of(
            config, objects.namespace(self.operator) if self.operator else object_names.KAI_NAMESPACE
        )
        """KAI's settings. Unlike `installed.kai`, they are the defaults if the Config was not seen."""
        self.mode = configured_mode(config) if config else None
        self.not_seen: dict[str, None] = {}
        """What the rules needed and did not see. This and `assumed` are sets that keep their order."""
        self.assumed: dict[str, None] = {}

    def attempt(self, read: Callable[[], _T], default: _U) -> _T | _U:
        """Return what `read` returns. If that needs something that was not seen, note it and return the default."""
        try:
            return read()
        except NotInSnapshot as error:
            self.note_unseen(error)
            return default

    def note_unseen(self, what: NotInSnapshot | str) -> None:
        self.not_seen[str(what)] = None

    def services(self, name: str) -> list[Tree]:
        """Return KAI's Deployments of a name. The scheduler has one for each shard."""
        return [
            each
            for each in self.snapshot.list(kinds.DEPLOYMENT, self.kai.namespace)
            if objects.name(each) == name
            or (name == self.kai.scheduler_name and objects.name(each).startswith(f"{name}-"))
        ]

    @property
    def binder_has_cdi(self) -> bool | None:
        """Whether KAI's binder passes GPUs as CDI devices, or None if that was not seen."""
        binder = self.snapshot.peek(kinds.DEPLOYMENT, object_names.BINDER, self.kai.namespace)
        arguments = [
            word for container in objects.containers(binder or {}) for word in container.get("args", [])
        ]
        setting: bool | None = dig(self._seen_config, "spec.binder.cdiEnabled")
        return "true" in arguments[0] if arguments else setting

    @property
    def is_nvidia_the_default_runtime(self) -> bool | None:
        """Whether the toolkit makes nvidia the default runtime, or None if the host has its own toolkit."""
        if not ((policy := self.installed.cluster_policy) and dig(policy, "spec.toolkit.enabled", True)):
            return None
        for variable in dig(policy, "spec.toolkit.env", []):
            return variable.get("value", "").lower() in ("true", "1")
        return not self.installed.has_cdi

    @property
    def profiles_place(self) -> tuple[str, str] | None:
        """The name and namespace of the device plugin's ConfigMap."""
        name = dig(self.installed.cluster_policy, "spec.devicePlugin.config.name")
        return (
            (
                name,
                dig(self.installed.cluster_policy, "status.namespace", object_names.GPU_OPERATOR_DEPLOYMENT),
            )
            if name
            else None
        )

    @property
    def slices_by_profile(self) -> dict[str, int]:
        """The slices of each GPU under each of the device plugin's time-slicing profiles."""
        place = self.profiles_place
        profiles = dig(self.snapshot.get(kinds.CONFIG_MAP, *place), "data", {}) if place else {}
        return {name: slices for name, text in profiles.items() if (slices := replicas_in(text))}

    def card_mib(self, node: Tree) -> int | None:
        """Return the memory of each of the node's GPUs, as KAI counts it."""
        mib = nodes.card_mib(node) or 0
        return (
            mib - mib % 100 if versions.below(self.version, thresholds.KAI_EXACT_CARD_MEMORY) else mib
        ) or None

    @cached_property
    def occupants(self) -> dict[str, list[Tree]]:
        """The pods seen on each node. There may be more, so these can prove only that a node is full."""
        found = defaultdict(list)
        for pod in self.snapshot.seen(kinds.POD):
            if (node := dig(pod, "spec.nodeName")) and not pods.has_ended(pod):
                found[node].append(pod)
        return dict(found)
