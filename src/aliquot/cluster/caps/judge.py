"""A CapJudge decides, container by container, whether a pod can take GPU memory that is not booked for it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Self

from aliquot.cluster import nodes, pods
from aliquot.cluster.caps import access, limits, variables
from aliquot.cluster.caps.access import AccessRoute, DeviceAccess, RuntimeSettings
from aliquot.cluster.caps.judgement import CapCause, CapFault, CapJudgement
from aliquot.cluster.caps.limits import LimitReading
from aliquot.cluster.caps.variables import ConfigMaps, Place
from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.model.gpu_request import GpuRequest
from aliquot.model.modes import Mode
from aliquot.model.spec import Pool, PoolKind
from aliquot.upstream import pod_keys
from aliquot.upstream.device_access import ARGO_HELPER, ARGO_WORKFLOW_LABEL, PROXY_CONTAINER
from aliquot.upstream.node_labels import COUNT_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

_NOTHING_READ: ConfigMaps = MappingProxyType({})
_NOTHING_FOUND = CapJudgement()


def holds_share(pod: Tree) -> bool:
    """Return whether the pod is a fraction, or has what KAI gives to one. A tenant can edit its own annotations."""
    if pods.is_fraction(pod) or has_devices_annotation(pod):
        return True
    return bool(pods.groups_of(pod)) and not pods.requests_gpus(pod)


def has_devices_annotation(pod: Tree) -> bool:
    """Return whether the pod names GPUs for fractiond to give it, as KAI's binder does under NvFractions."""
    return any(
        key.startswith(pod_keys.NV_FRACTIONS_PREFIX) and key.endswith(f".{pod_keys.DEVICES_SUFFIX}")
        for key in objects.annotations(pod)
    )


def is_running(pod: Tree) -> bool:
    """Return whether any container of the pod may be running. While an init container runs, the phase is Pending."""
    if pods.has_ended(pod) or not dig(pod, "spec.nodeName"):
        return False
    return dig(pod, "status.phase") in ("Running", "Unknown") or any(
        "running" in each.get("state", {}) for each in pods.statuses(pod)
    )


@dataclass(frozen=True)
class CapJudge:
    """A CapJudge holds what the judgement needs to know of a cluster. It has no connection to one."""

    mode: Mode
    """In a mode without an enforcer there is no cap to judge, and no pod has a fault."""
    runtime: RuntimeSettings = field(default_factory=RuntimeSettings)
    nodes: Mapping[str, Tree] = field(default_factory=dict)
    pools: Sequence[Pool] = ()
    """The inventory's pools. Without them, any GPU node counts as fractional."""
    trusted_namespaces: Collection[str] = ()
    """The namespaces whose pods may use GPUs without requesting any, as those of the GPU stack do."""
    reserved: Mapping[str, str] = field(default_factory=dict)
    """The UUID of each shared GPU by KAI's id, as far as the reservation pods were seen."""

    def knowing_reservations(self, seen: Iterable[Tree]) -> Self:
        """Return a judge that also holds each fraction to the GPUs that these pods reserve. Others are passed over."""
        stacks = (pod for pod in seen if objects.namespace(pod) in self.trusted_namespaces)
        return replace(self, reserved={**self.reserved, **pods.reserved_uuids(stacks)})

    def judge(self, pod: Tree, config_maps: ConfigMaps = _NOTHING_READ) -> CapJudgement:
        """Return the judgement of any pod. One without a node is judged on what admission must have given it."""
        if not self.mode.enforcer:
            return _NOTHING_FOUND
        if holds_share(pod):
            return self._judge_fraction(pod, config_maps)
        return self._judge_other(pod, config_maps) if self._may_reach_shared_gpus(pod) else _NOTHING_FOUND

    def config_maps_of(self, pod: Tree) -> set[Place]:
        """Return the ConfigMaps that the pod's judgement depends on."""
        if not (self.mode.enforcer and (holds_share(pod) or self._may_reach_shared_gpus(pod))):
            return set()
        own = limits.container_of(pod) if holds_share(pod) else None
        judged = [each for each in _live_containers(pod) if each is not own]
        # fractiond overwrites the variables of the container that gets the share.
        judged += [own] if own and self.mode is Mode.HAMI_CORE else []
        return {
            (objects.namespace(pod), name) for each in judged for name in variables.config_map_names(each)
        }

    def _judge_fraction(self, pod: Tree, config_maps: ConfigMaps) -> CapJudgement:
        request, own = read_gpu_request(pod), limits.container_of(pod)
        if own is None:
            return CapJudgement(faults=(limits.NO_SUCH_CONTAINER,))
        node = self.nodes.get(dig(pod, "spec.nodeName", ""))
        card_mib, is_bound = nodes.card_mib(node) if node else None, bool(dig(pod, "spec.nodeName"))
        if self.mode is Mode.HAMI_CORE:
            reading = limits.read_hami_core(pod, own, card_mib, is_bound, config_maps)
        else:
            reading = limits.read_nv_fractions(pod, own, card_mib, is_bound)
        if is_bound:
            reading.faults += self._placement_faults(pod, request, node)
        self._judge_own_gpus(pod, own, config_maps, reading)
        undecided = self._judge_other_containers(pod, own, config_maps, reading)
        return CapJudgement(
            own["name"],
            reading.request_mib or (request.booked_mib(card_mib) if card_mib else None),
            reading.limit_mib,
            tuple(reading.faults),
            reading.unread,
            undecided,
            tuple(reading.warnings),
        )

    def _placement_faults(self, pod: Tree, request: GpuRequest, node: Tree | None) -> Iterator[CapFault]:
        pool = nodes.pool_of(node, self.pools) if node else None
        if pool and pool.kind is not PoolKind.FRACTIONAL:
            text = f"runs in the {pool.kind} pool {pool.name}, where no enforcer is required or proved"
            yield CapFault(CapCause.NO_ENFORCER, text)
        if not request.has_fraction_annotation:
            text = "has a share of a GPU and no longer asks for one, so KAI books nothing for it"
            yield CapFault(CapCause.INVALID_REQUEST, text)
        elif not pods.is_fraction(pod):
            text = "names its own GPU and limit under another scheduler, so KAI has booked nothing for it"
            yield CapFault(CapCause.NOT_BOOKED, text)

    def _judge_own_gpus(self, pod: Tree, own: Tree, config_maps: ConfigMaps, reading: LimitReading) -> None:
        """Add to the reading how the share's container reaches GPUs on which nothing is booked for it."""
        name, booked = own["name"], len(pods.groups_of(pod)) or read_gpu_request(pod).device_count
        ways = [access.fractiond_devices(pod, own)] if self.mode is Mode.NV_FRACTIONS else []
        asked = self._asked_of_runtime(pod, own, config_maps, has_share=True)
        # fractiond overwrites the variable, but takes away neither an annotation nor a mount.
        if self.mode is Mode.HAMI_CORE or (
            asked and asked.route in (AccessRoute.ANNOTATION, AccessRoute.MOUNT)
        ):
            ways.append(asked)
        node = self.nodes.get(dig(pod, "spec.nodeName", ""))
        if node and objects.labels(node).get(COUNT_LABEL) == str(booked):
            return  # The node has no other GPU.
        uuids = {self.reserved.get(group, "") for group in pods.groups_of(pod)}
        for way in ways:
            if way and way.exceeds(booked, uuids):
                text = f"gets GPUs that are not booked for it, through {way.means}"
                reading.faults.append(CapFault(CapCause.OTHER_GPUS, text, name))
        if access.is_privileged(own):
            text = f"is privileged in its container {name}, which can therefore open every GPU of the node"
            reading.faults.append(CapFault(CapCause.PRIVILEGED, text, name))

    def _judge_other_containers(
        self, pod: Tree, own: Tree, config_maps: ConfigMaps, reading: LimitReading
    ) -> tuple[str, ...]:
        """Add to the reading the containers that get GPUs without a share. Return those that may."""
        undecided, meant = [], meant_container(pod)
        for container in _live_containers(pod):
            if container is own:
                continue
            name = container["name"]
            asked = self._asked_of_runtime(pod, container, config_maps, has_share=True)
            if self.mode is Mode.NV_FRACTIONS:
                asked = access.fractiond_devices(pod, container) or asked
            if asked and (asked.devices or _takes_kais_variable(pod, container)):
                text = f"gives GPUs to its container {name}, which has no share, through {asked.means}"
                reading.faults.append(CapFault(CapCause.OTHER_CONTAINER, text, name))
            elif asked:
                undecided.append(name)
            if container is meant:
                text = f"names no container, so its share went to {own['name']}, which comes first, and not to {name}"
                outcome = (
                    ", where nothing caps the GPUs that the image asks for" if asked else ", which has no GPU"
                )
                fault = CapFault(CapCause.WRONG_CONTAINER, text + outcome, name)
                # A default container alone does not show that the first was not meant to have the share.
                (reading.faults if asked and is_helper(pod, own) else reading.warnings).insert(0, fault)
            elif access.is_privileged(container):
                text = f"has the privileged container {name}, which can open the node's GPUs if it brings a driver"
                reading.warnings.append(CapFault(CapCause.PRIVILEGED, text, name))
        return tuple(undecided)

    def _may_reach_shared_gpus(self, pod: Tree) -> bool:
        """Return whether a pod without a share runs where the runtime may give it the fractions' GPUs."""
        node = self.nodes.get(dig(pod, "spec.nodeName", ""))
        if node is None or objects.namespace(pod) in self.trusted_namespaces:
            return False
        if not self.runtime.has_nri_plugin and self.runtime.runs_under_nvidia(pod, has_share=False) is False:
            return False
        if not self.pools:
            return nodes.is_gpu_node(node)
        pool = nodes.pool_of(node, self.pools)
        return pool is not None and pool.kind is PoolKind.FRACTIONAL

    def _judge_other(self, pod: Tree, config_maps: ConfigMaps) -> CapJudgement:
        """Judge a pod that holds no share, and runs beside those that do."""
        faults: list[CapFault] = []
        warnings: list[CapFault] = []
        # A node's monitoring agent sees every GPU by design.
        is_agent = dig(pods.controller(pod), "kind") == "DaemonSet"
        is_runtime_known = self.runtime.runs_under_nvidia(pod, has_share=False) is not None
        for container in _live_containers(pod):
            name = container["name"]
            asked = self._asked_of_runtime(pod, container, config_maps, has_share=False)
            if not asked or (asked.route is AccessRoute.IMAGE and not asked.devices):
                continue
            if _requests_devices(container):
                # The device plugin's choice replaces the image's. Under CDI it may also win over the pod's.
                text = f"asks for GPUs besides its own in its container {name}, through {asked.means}"
                if asked.devices and asked.route is not AccessRoute.IMAGE:
                    is_certain = self.runtime.has_nri_plugin or not self.runtime.has_cdi
                    found = faults if is_certain and is_runtime_known and not is_agent else warnings
                    found.append(CapFault(CapCause.OTHER_GPUS, text, name))
            elif not (is_runtime_known and asked.devices):
                doubt = "its value cannot be read" if is_runtime_known else "its runtime may be NVIDIA's"
                text = f"may give GPUs to its container {name}, which requests none, through {asked.means}: {doubt}"
                warnings.append(CapFault(CapCause.NO_REQUEST, text, name))
            else:
                text = f"gives GPUs to its container {name}, which requests none, through {asked.means}"
                (warnings if is_agent else faults).append(CapFault(CapCause.NO_REQUEST, text, name))
        return CapJudgement(faults=tuple(faults), warnings=tuple(warnings))

    def _asked_of_runtime(
        self, pod: Tree, container: Tree, config_maps: ConfigMaps, has_share: bool
    ) -> DeviceAccess | None:
        resolved = variables.resolve(pod, container, config_maps)
        return access.runtime_devices(pod, container, resolved, self.runtime, has_share)


def _live_containers(pod: Tree) -> list[Tree]:
    """Return the containers that run or will run, with init containers, sidecars and ephemeral ones."""
    codes = {each["name"]: dig(each, "state.terminated.exitCode") for each in pods.every_status(pod)}
    policy = dig(pod, "spec.restartPolicy", "Always")

    def is_live(container: Tree, restarts: str) -> bool:
        code, restarts = codes.get(container["name"]), container.get("restartPolicy", restarts)
        return code is None or restarts == "Always" or (restarts == "OnFailure" and code != 0)

    return [
        *(each for each in dig(pod, "spec.initContainers", []) if is_live(each, "OnFailure")),
        *(each for each in objects.containers(pod) if is_live(each, policy)),
        *(each for each in dig(pod, "spec.ephemeralContainers", []) if is_live(each, "Never")),
    ]


def _requests_devices(container: Tree) -> bool:
    """Return whether the container itself requests whole GPUs, slices, MIG devices or a DRA claim."""
    alone = {"spec": {"containers": [container]}}
    return pods.requests_gpus(alone) or bool(dig(container, "resources.claims"))


def is_helper(pod: Tree, container: Tree) -> bool:
    """Return whether a container is one that a service mesh, a storage driver or a workflow engine adds."""
    is_argos = container["name"] == ARGO_HELPER and ARGO_WORKFLOW_LABEL in objects.labels(pod)
    return is_argos or bool(PROXY_CONTAINER.search(container["name"]))


def meant_container(pod: Tree) -> Tree | None:
    """Return the container for which the share was meant, if another got it only by coming first.

    That is the one which the pod names as its default, or else the first that is no helper.
    """
    annotations, containers = objects.annotations(pod), objects.containers(pod)
    is_unnamed = pod_keys.CONTAINER_NAME_ANNOTATION not in annotations and bool(
        annotations.keys() & {pod_keys.FRACTION_ANNOTATION, pod_keys.MEMORY_ANNOTATION}
    )
    if not (is_unnamed and containers and limits.container_of(pod) is containers[0]):
        return None
    default = annotations.get(pod_keys.DEFAULT_CONTAINER_ANNOTATION)
    candidates = [each for each in containers if each["name"] == default]
    meant = next(iter(candidates or (each for each in containers if not is_helper(pod, each))), None)
    return None if meant is containers[0] else meant


def _takes_kais_variable(pod: Tree, container: Tree) -> bool:
    """Return whether KAI points the container at the pod's GPU, as it does for each that ever came first."""
    prefix = objects.annotations(pod).get(pod_keys.CONFIG_MAP_ANNOTATION)
    variable = variables.resolve(pod, container, _NOTHING_READ).get(pod_keys.VISIBLE_DEVICES)
    return bool(prefix and variable and (variable.config_map or "").startswith(prefix))
