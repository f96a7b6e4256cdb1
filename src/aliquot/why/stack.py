"""An ObservedStack is what a snapshot shows of KAI, the GPU Operator and the nodes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from aliquot.cluster import caps, nodes, pods
from aliquot.cluster.installs import image_version
from aliquot.cluster.node_admission import known_keys
from aliquot.cluster.stack import InstalledStack, KaiSettings, configured_mode, gpu_stack_namespaces
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import ADMISSION_TAINT, GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER, Pool
from aliquot.upstream import object_names, pod_keys, thresholds
from aliquot.upstream.dra import GPU_DRA_DRIVER
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.values.time_slicing import replicas_in
from aliquot.why.snapshot import NotInSnapshot, Snapshot

_T = TypeVar("_T")
_U = TypeVar("_U")


class ObservedStack:
    """The installed stack and the nodes. A property raises NotInSnapshot if the snapshot lacks what it needs."""

    def __init__(
        self,
        snapshot: Snapshot,
        pools: Sequence[Pool] = (),
        exempt: Collection[str] = (),
        admission_taint: str = ADMISSION_TAINT,
    ) -> None:
        self.snapshot = snapshot
        self.admission_keys = known_keys(admission_taint)
        self.installed = InstalledStack(snapshot)
        self.pools = pools
        """The inventory's pools, if there is an inventory."""
        self._exempt = exempt
        """The namespaces whose pods the inventory trusts with GPUs that they do not request."""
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
        self.shard_label: str = dig(config, "spec.global.nodePoolLabelKey", pod_keys.SHARD_LABEL)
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

    def shard_of(self, item: Tree) -> str:
        """Return the node pool of a node, a queue or a PodGroup. Only the shard with that value sees the object."""
        return objects.labels(item).get(self.shard_label, "")

    def version_of(self, component: str) -> str | None:
        """Return the running version of KAI, the GPU Operator or gpu-fractioning, if that was seen."""
        if component == GPU_OPERATOR:
            labels = map(objects.labels, self.snapshot.seen(kinds.CLUSTER_POLICY))
            return next((each.get(object_names.VERSION_LABEL) for each in labels), None)
        if component == GPU_FRACTIONING:
            selector = {object_names.COMPONENT_LABEL: object_names.MPSD}
            daemons = (pod for pod in self.snapshot.seen(kinds.POD) if objects.matches(pod, selector))
            return image_version(next(daemons, None), object_names.MPSD)
        return self.version if component == KAI_SCHEDULER else None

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
        return caps.RuntimeSettings.of(self.installed.cluster_policy).is_default_runtime

    @property
    def caps_nothing(self) -> bool:
        """Whether KAI was seen to be in a mode without an enforcer."""
        return self.mode is not None and not self.mode.enforcer

    @staticmethod
    def has_hami_limit(pod: Tree) -> bool:
        """Return whether KAI admitted the pod under HamiCore, which adds the variable for the limit."""
        variables = (each for container in pods.every_container(pod) for each in container.get("env", []))
        return any(each["name"] == pod_keys.HAMI_LIMIT for each in variables)

    def config_maps_of(self, pod: Tree) -> set[tuple[str, str]]:
        """Return the namespace and name of each ConfigMap that the pod's cap depends on."""
        judge = self._judge_for(pod)
        return judge.config_maps_of(pod) if judge else set()

    def judge_cap(self, pod: Tree) -> caps.CapJudgement:
        """Return the judgement of a pod that has a node and has not ended, or else one that finds nothing."""
        if not (judge := self._judge_for(pod)):
            return caps.CapJudgement()
        if not self.snapshot.has_cap_fields:
            self.note_unseen("the pods' caps: the file was saved by a version that dropped their settings")
            return caps.CapJudgement()
        config_maps = {}
        for namespace, name in judge.config_maps_of(pod):
            with suppress(NotInSnapshot):
                config_maps[namespace, name] = self.snapshot.get(kinds.CONFIG_MAP, name, namespace)
        return judge.judge(pod, config_maps)

    def _judge_for(self, pod: Tree) -> caps.CapJudge | None:
        """Return the judge for KAI's mode. A tenant may not read that, but a pod shows the mode that bound it."""
        if pods.has_ended(pod) or pods.is_leaving(pod) or not dig(pod, "spec.nodeName"):
            return None
        if self.mode and self.mode.enforcer:
            return self._judges[self.mode]
        if caps.has_devices_annotation(pod):
            return self._judges[Mode.NV_FRACTIONS]
        return self._judges[Mode.HAMI_CORE] if caps.holds_share(pod) and self.has_hami_limit(pod) else None

    @cached_property
    def _judges(self) -> dict[Mode, caps.CapJudge]:
        try:
            policy = self.installed.cluster_policy
        except NotInSnapshot:
            policy = None
        seen = {objects.name(node): node for node in self.snapshot.seen(kinds.NODE)}
        trusted = {*self._exempt, *gpu_stack_namespaces(self.kai, policy)}
        runtime = caps.RuntimeSettings.of(policy)
        reservations = self.snapshot.seen(kinds.POD, self.kai.reservation_namespace)
        return {
            mode: caps.CapJudge(mode, runtime, seen, self.pools, trusted).knowing_reservations(reservations)
            for mode in Mode
        }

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
    def largest_card_mib(self) -> int | None:
        return max(filter(None, map(self.card_mib, self.snapshot.seen(kinds.NODE))), default=None)

    @cached_property
    def occupants(self) -> dict[str, list[Tree]]:
        """The pods seen on each node. There may be more, so these can prove only that a node is full."""
        found = defaultdict(list)
        for pod in self.snapshot.seen(kinds.POD):
            if (node := dig(pod, "spec.nodeName")) and not pods.has_ended(pod):
                found[node].append(pod)
        return dict(found)

    @cached_property
    def dra_gpus(self) -> dict[str, set[tuple[str, str]]]:
        """The pool and name of each GPU that NVIDIA's DRA driver was seen to publish, by node."""
        found: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for each in self.snapshot.seen(kinds.RESOURCE_SLICE):
            if dig(each, "spec.driver") == GPU_DRA_DRIVER and (devices := dig(each, "spec.devices")):
                pool = dig(each, "spec.pool.name", "")
                found[dig(each, "spec.nodeName", "")] |= {(pool, one.get("name", "")) for one in devices}
        return dict(found)
