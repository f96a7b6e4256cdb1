"""The driver upgrade controller: takes each node with an outdated driver pod through its states."""

import math
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from aliquot_lab.kube.client import ApiError, path_of
from aliquot_lab.kube.kinds import DAEMON_SET, NODE, POD
from aliquot_lab.kube.objects import (
    Json,
    annotations_of,
    containers_of,
    dig,
    env_of,
    holds,
    is_deleting,
    is_finished,
    labels_of,
    name_of,
    node_of,
)
from aliquot_lab.kube.store import for_each
from aliquot_lab.node.container import Container
from aliquot_lab.standins import managed
from aliquot_lab.standins.gpu_operator.daemon_sets import DRIVER, REVISION, VALIDATOR

UPGRADE_STATE = "nvidia.com/gpu-driver-upgrade-state"
SKIP = "nvidia.com/gpu-driver-upgrade.skip"
WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
DONE, REQUIRED, FAILED = "upgrade-done", "upgrade-required", "upgrade-failed"
CORDON, EVICT, DRAIN = "cordon-required", "pod-deletion-required", "drain-required"
RESTART, VALIDATE, UNCORDON = "pod-restart-required", "validation-required", "uncordon-required"
AT_REST = ("", DONE, REQUIRED)


class Upgrades:
    """The upgrade controller. Each step returns the node's next state, or None while it must stay."""

    def __init__(self, operator: Container) -> None:
        self._self, self._api, self._store = operator, operator.api, operator.store
        self._rules: Json = {}
        self._entered: dict[str, float] = {}
        self._steps: dict[str, Callable[[Json], Awaitable[str | None]]] = {
            "": self._notice,
            DONE: self._notice,
            REQUIRED: self._admit,
            CORDON: self._cordon,
            EVICT: self._evict_gpu_pods,
            DRAIN: self._drain,
            RESTART: self._restart,
            VALIDATE: self._validate,
            FAILED: self._recover,
            UNCORDON: self._uncordon,
        }

    async def reconcile(self, policy: Json) -> float | None:
        self._rules = dig(policy, "spec", "driver", "upgradePolicy", default={})
        if not (self._daemon_set() and self._rules.get("autoUpgrade")):
            await for_each(
                self._store.all(NODE), lambda node: self._api.set_labels(node, {UPGRADE_STATE: None})
            )
            return None
        await for_each(self._store.all(NODE), self._advance)
        return 1 if any(_state(node) in (EVICT, DRAIN) for node in self._store.all(NODE)) else None

    async def _advance(self, node: Json) -> None:
        if (step := self._steps.get(_state(node))) and (state := await step(node)) and state != _state(node):
            self._entered[name_of(node)] = time.monotonic()
            await self._api.set_labels(node, {UPGRADE_STATE: state})

    async def _notice(self, node: Json) -> str | None:
        if not (pod := self._driver_pod(node)):
            return None
        if self._is_current(pod):
            return DONE
        if node["spec"].get("unschedulable"):
            await self._api.patch(node, {"metadata": {"annotations": {WAS_CORDONED: "true"}}})
        return REQUIRED

    async def _admit(self, node: Json) -> str | None:
        """Start a node's upgrade if a slot is free. A failed node keeps its slot, and so can stop the rollout."""
        nodes = [each for each in self._store.all(NODE) if _state(each)]
        busy = [each for each in nodes if _state(each) not in AT_REST]
        away = [
            each
            for each in nodes
            if _state(each) == CORDON or each["spec"].get("unschedulable") or not holds(each)
        ]
        allowed = str(self._rules.get("maxUnavailable", "25%"))
        most_away = math.ceil(len(nodes) * int(allowed[:-1]) / 100) if allowed.endswith("%") else int(allowed)
        has_slot = len(busy) < (self._rules.get("maxParallelUpgrades") or math.inf) and len(away) < most_away
        if labels_of(node).get(SKIP) == "true" or not (has_slot or node["spec"].get("unschedulable")):
            return None
        return CORDON

    async def _cordon(self, node: Json) -> str:
        """Cordon a node. From v26.7 a change that leaves the driver's own settings alone evicts nothing."""
        await self._api.patch(node, {"spec": {"unschedulable": True}})
        pod, template = self._driver_pod(node), self._daemon_set()["spec"]["template"]
        is_cosmetic = pod is not None and _driver_settings(pod) == _driver_settings(template)
        return RESTART if is_cosmetic and self._self.version >= (26, 7) else EVICT

    async def _evict_gpu_pods(self, node: Json) -> str | None:
        """Evict the pods that request a GPU: no fraction, but its reservation pod, which has no controller."""
        otherwise = DRAIN if dig(self._rules, "drain", "enable") else FAILED
        return await self._evict(
            node, list(filter(_asks_for_gpu, self._tenants(node))), "gpuPodDeletion", otherwise
        )

    async def _drain(self, node: Json) -> str | None:
        return await self._evict(node, self._tenants(node), "drain", FAILED)

    async def _evict(self, node: Json, pods: list[Json], section: str, otherwise: str) -> str | None:
        if not pods:
            return RESTART
        rules = self._rules.get(section, {})
        waited = time.monotonic() - self._entered.setdefault(name_of(node), time.monotonic())
        if any(_is_protected(pod, rules) for pod in pods) or waited > (
            rules.get("timeoutSeconds", 300) or math.inf
        ):
            return otherwise
        for pod in pods:
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
            try:
                if not is_deleting(pod):
                    await self._api.request("POST", f"{path_of(pod)}/eviction", eviction)
            except ApiError as error:
                if error.status not in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.NOT_FOUND):
                    raise
        return None

    async def _restart(self, node: Json) -> str | None:
        if not (pod := self._driver_pod(node)):
            return None
        if not self._is_current(pod):
            await self._api.delete(pod)
        return VALIDATE if self._is_current(pod) and holds(pod) else None

    async def _validate(self, node: Json) -> str | None:
        validators = (pod for pod in self._store.all(POD) if labels_of(pod).get("app") == VALIDATOR.name)
        return UNCORDON if any(node_of(pod) == name_of(node) and holds(pod) for pod in validators) else None

    async def _recover(self, node: Json) -> str | None:
        pod = self._driver_pod(node)
        return UNCORDON if pod and self._is_current(pod) and holds(pod) else None

    async def _uncordon(self, node: Json) -> str:
        stays = WAS_CORDONED in annotations_of(node) or None
        await self._api.patch(
            node, {"metadata": {"annotations": {WAS_CORDONED: None}}, "spec": {"unschedulable": stays}}
        )
        return DONE

    def _daemon_set(self) -> Json:
        return self._store.get(DAEMON_SET, DRIVER.name, self._self.namespace) or {}

    def _driver_pod(self, node: Json) -> Json | None:
        daemon_set, pods = self._daemon_set(), self._store.pods_on(name_of(node))
        return next((pod for pod in pods if managed.is_owner(daemon_set, pod) and not is_deleting(pod)), None)

    def _is_current(self, pod: Json) -> bool:
        return annotations_of(pod).get(REVISION) == annotations_of(
            self._daemon_set()["spec"]["template"]
        ).get(REVISION)

    def _tenants(self, node: Json) -> list[Json]:
        here = self._store.pods_on(name_of(node))
        return [pod for pod in here if _controller(pod) != DAEMON_SET.name and not is_finished(pod)]


def _state(node: Json) -> str:
    return labels_of(node).get(UPGRADE_STATE, "")


def _controller(pod: Json) -> str:
    return next(
        (ref["kind"] for ref in pod["metadata"].get("ownerReferences", []) if ref.get("controller")), ""
    )


def _asks_for_gpu(pod: Json) -> bool:
    limits = (
        name for spec in pod["spec"]["containers"] for name in dig(spec, "resources", "limits", default={})
    )
    return any(name.startswith(("nvidia.com/gpu", "nvidia.com/mig-")) for name in limits)


def _is_protected(pod: Json, rules: Json) -> bool:
    has_local_data = any("emptyDir" in volume for volume in pod["spec"].get("volumes", []))
    return not (_controller(pod) or rules.get("force")) or (
        has_local_data and not rules.get("deleteEmptyDir")
    )


def _driver_settings(pod: Json) -> list[tuple[str, dict[str, str]]]:
    return [(spec["image"], env_of(spec)) for spec in containers_of(pod)]
