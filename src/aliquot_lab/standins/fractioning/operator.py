"""The GPU Fractioning operator. Its version checks only report: the daemons are deployed regardless."""

from aliquot_lab.kube.kinds import CLUSTER_POLICY, DAEMON_SET, FRACTIONING_CONFIG, NODE, POD
from aliquot_lab.kube.objects import (
    Json,
    condition,
    covers,
    dig,
    env_of,
    find_condition,
    holds,
    is_deleting,
    labels_of,
    name_of,
    node_of,
)
from aliquot_lab.kube.selectors import has_labels
from aliquot_lab.node.container import Container
from aliquot_lab.standins import crds, managed
from aliquot_lab.standins.fractioning.daemon_sets import COMPONENTS, MANAGED_BY, daemon_set
from aliquot_lab.standins.fractioning.daemons import DRIVER_LABEL, OLDEST_DRIVER
from aliquot_lab.standins.gpu_operator.daemon_sets import uses_nri
from aliquot_lab.standins.gpu_operator.upgrades import UPGRADE_STATE
from aliquot_lab.versions import parse_version

NODE_CONDITION = "gpu-fractioning.nvidia.com/Ready"
FINALIZER = "gpu-fractioning.nvidia.com/cleanup-node-conditions"
OLDEST_OPERANDS = {"toolkit": "v1.20.1", "devicePlugin": "v0.20.1"}
OLDEST_GPU_OPERATOR = "v26.7.1"
Verdict = tuple[bool, str, str]


async def main(container: Container) -> None:
    if container.argv[0] == "crd-upgrader":
        for definition in crds.fractioning(container.version):
            await container.api.apply(definition)
    else:
        own_pods = container.store.changes(POD, container.namespace)
        causes = (FRACTIONING_CONFIG, DAEMON_SET, own_pods, NODE, CLUSTER_POLICY)
        await container.control(Operator(container).reconcile, causes)


class Operator:
    """Reconciles the GpuFractioningConfig."""

    def __init__(self, container: Container) -> None:
        self._self, self._api, self._store = container, container.api, container.store

    async def reconcile(self) -> None:
        if not (config := self._store.get(FRACTIONING_CONFIG, "default")):
            return
        finalizers = config["metadata"].get("finalizers", [])
        if is_deleting(config):
            if FINALIZER in finalizers:
                for node in self._store.all(NODE):
                    await self._withdraw(node)
                others = [name for name in finalizers if name != FINALIZER]
                await self._api.patch(config, {"metadata": {"finalizers": others}})
            return
        if FINALIZER not in finalizers:
            config = await self._api.patch(config, {"metadata": {"finalizers": [*finalizers, FINALIZER]}})
        policy = next(iter(self._store.all(CLUSTER_POLICY)), None)
        nri_mode = policy is not None and uses_nri(policy)
        wanted = {name: daemon_set(self._self, config, name, nri_mode) for name in COMPONENTS}
        await managed.converge(self._self, config, list(wanted.values()), [DAEMON_SET])
        for node in self._store.all(NODE):
            await self._update_node_condition(node)
        verdicts = {
            f"{name.title()}Ready": _rollout(managed.live(self._self, wanted[name])) for name in wanted
        }
        await self._report(config, verdicts | {"Ready": self._overall(verdicts, policy)})

    async def _report(self, config: Json, verdicts: dict[str, Verdict]) -> None:
        upgrading = any(map(_is_upgrading, self._store.all(NODE)))
        verdicts["DriverUpgradeInProgress"] = (
            upgrading,
            "DriverUpgrading" if upgrading else "NoDriverUpgrade",
            "",
        )
        seen = {"observedGeneration": config["metadata"]["generation"]}
        conditions = [condition(config, kind, *verdict, **seen) for kind, verdict in verdicts.items()]
        await self._api.set_status(config, seen | {"conditions": conditions})

    def _overall(self, components: dict[str, Verdict], policy: Json | None) -> Verdict:
        if policy and (objection := self._incompatibility(policy)):
            return False, *objection
        if unready := [
            f"{kind} ({message})" for kind, (ready, _, message) in components.items() if not ready
        ]:
            # An unhealthy ClusterPolicy replaces the reason, but only of a condition that is False already.
            if policy and (ailment := _policy_error(policy)):
                return False, "GPUOperatorNotReady", ailment
            return False, "ComponentNotReady", f"not ready: {', '.join(unready)}"
        return True, "AllComponentsReady", "all components are ready"

    def _incompatibility(self, policy: Json) -> tuple[str, str] | None:
        """Return why the ClusterPolicy does not suit. It reads what is declared, never what a node has."""
        allowed = env_of(policy["spec"].get("toolkit", {})).get("NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES", "")
        if uses_nri(policy) and self._self.namespace not in allowed.split(","):
            return (
                "ManagementCDINamespaceNotAllowed",
                f"{self._self.namespace} may not use management devices",
            )
        if self._self.env.get("SKIP_GPU_STACK_VERSION_CHECKS") == "true":
            return None
        for operand, oldest in OLDEST_OPERANDS.items():
            reason, version = "GPUOperandVersionUnsupported", dig(policy, "spec", operand, "version")
            if not version:
                operand, oldest, reason = "GPU Operator", OLDEST_GPU_OPERATOR, "GPUOperatorVersionUnsupported"
                version = labels_of(policy).get("app.kubernetes.io/version", "")
            if () < parse_version(version) < parse_version(oldest):
                return reason, f"{operand} {version} is older than {oldest}"
        return None

    async def _update_node_condition(self, node: Json) -> None:
        """Set a node's condition from the daemon pods that exist, so it goes stale when there are none."""
        pods = self._store.all(POD, self._self.namespace)
        daemons = [pod for pod in pods if node_of(pod) == name_of(node) and has_labels(pod, MANAGED_BY)]
        if _is_upgrading(node):
            await self._withdraw(node)
        elif daemons:
            wanted = condition(node, NODE_CONDITION, *_node_verdict(node, daemons))
            if not covers(find_condition(node, NODE_CONDITION), wanted):
                await self._api.patch_status(node, {"conditions": [wanted]})

    async def _withdraw(self, node: Json) -> None:
        if find_condition(node, NODE_CONDITION):
            await self._api.patch_status(node, {"conditions": [{"type": NODE_CONDITION, "$patch": "delete"}]})


def _policy_error(policy: Json) -> str:
    """Return what is wrong with the ClusterPolicy, in its own words if it has any, or an empty string."""
    if holds(policy, "Error"):
        return str(dig(find_condition(policy, "Error"), "message") or "the ClusterPolicy reports an error")
    is_ready = dig(policy, "status", "state") == "ready" and (
        holds(policy) or not find_condition(policy, "Ready")
    )
    return "" if is_ready else "the ClusterPolicy is not ready"


def _is_upgrading(node: Json) -> bool:
    return labels_of(node).get(UPGRADE_STATE, "upgrade-done") != "upgrade-done"


def _rollout(daemons: Json | None) -> Verdict:
    ready, desired = managed.count(daemons, "numberReady"), managed.count(daemons, "desiredNumberScheduled")
    if desired == 0:
        return True, "NoTargetNodes", "no nodes match the node selector"
    reason = "AllPodsReady" if ready == desired else "PartiallyAvailable" if ready else "RolloutInProgress"
    return ready == desired, reason, f"{ready} of {desired} pods ready"


def _node_verdict(node: Json, daemons: list[Json]) -> Verdict:
    if not (unready := next((pod for pod in daemons if not holds(pod)), None)):
        return True, "AllDaemonsReady", "all gpu-fractioning daemons are ready"
    branch = labels_of(node).get(DRIVER_LABEL, "")
    if branch.isdecimal() and int(branch) < OLDEST_DRIVER:
        return False, "GPUDriverVersionUnsupported", f"driver {branch} is older than {OLDEST_DRIVER}"
    statuses = dig(unready, "status", "containerStatuses", default=[])
    waiting = next(filter(None, (dig(status, "state", "waiting", "reason") for status in statuses)), None)
    phase = unready["status"]["phase"]
    return False, waiting or (phase if phase != "Running" else "NotReady"), f"{name_of(unready)} is not ready"
