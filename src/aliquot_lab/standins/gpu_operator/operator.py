"""The GPU Operator: labels GPU nodes, deploys the operands, and reports on the ClusterPolicy."""

from aliquot_lab.kube.kinds import CLUSTER_POLICY, DAEMON_SET, NODE, POD, RUNTIME_CLASS
from aliquot_lab.kube.objects import Json, condition, dig, labels_of, new
from aliquot_lab.kube.signal import first, forever
from aliquot_lab.node.container import Container
from aliquot_lab.standins import crds, managed
from aliquot_lab.standins.gpu_operator import daemon_sets, nfd, operands
from aliquot_lab.standins.gpu_operator.daemon_sets import MIG_MANAGER, OPERANDS
from aliquot_lab.standins.gpu_operator.operands import DEPLOY
from aliquot_lab.standins.gpu_operator.upgrades import Upgrades

PRESENT = "nvidia.com/gpu.present"
MAJOR_VERSION_ONLY = ("rhel", "rocky", "ol")


async def main(container: Container) -> None:
    """Run the operator, the validator or a hook of the chart, which share an image."""
    match container.argv:
        case ["gpu-operator", *_]:
            causes = [CLUSTER_POLICY, NODE, DAEMON_SET, RUNTIME_CLASS]
            operator = Operator(container)
            await first(
                container.control(operator.reconcile, causes),
                container.control(operator.upgrade, [*causes, POD]),
            )
        case ["nvidia-validator"]:
            await operands.validate(container)
        case ["manage-crds", "apply"]:
            for definition in crds.gpu_operator(container.version):
                await container.api.apply(definition)
        case ["vectorAdd"]:
            container.log("cuda workload validation is successful")
        case ["cleanup-gpuclusters"]:
            container.log("no GPUCluster to delete")
        case _:
            container.log("all validations are successful")
            await forever()


class Operator:
    """Reconciles the ClusterPolicy."""

    def __init__(self, container: Container) -> None:
        self._self, self._api, self._store = container, container.api, container.store
        self._upgrades = Upgrades(container)

    async def upgrade(self) -> float | None:
        policies = self._policies()
        return await self._upgrades.reconcile(policies[0]) if policies else None

    async def reconcile(self) -> None:
        if not (policies := self._policies()):
            return
        policy = policies[0]
        for latecomer in policies[1:]:
            await self._api.set_status(latecomer, {"state": "ignored"})
        for node in self._store.all(NODE):
            await self._api.set_labels(node, self._node_labels(node))
        await managed.converge(self._self, policy, self._runtime_classes(policy), [RUNTIME_CLASS])
        nodes = self._store.all(NODE)
        gpu_node = next(filter(_has_gpu, nodes), None)
        if gpu_node:
            await self._deploy(policy, labels_of(gpu_node))
        elif any(key.startswith(nfd.PREFIX) for node in nodes for key in labels_of(node)):
            await self._report(
                policy, True, "NoGPUNodes", "No GPU node found, watching for new nodes to join"
            )
        else:
            await self._report(policy, True, "NFDLabelsMissing", "No NFD labels found")

    def _policies(self) -> list[Json]:
        return sorted(self._store.all(CLUSTER_POLICY), key=lambda obj: obj["metadata"]["creationTimestamp"])

    async def _deploy(self, policy: Json, gpu_node: dict[str, str]) -> None:
        system, release = gpu_node.get(nfd.OS_ID), gpu_node.get(nfd.OS_VERSION)
        if not (system and release):
            await self._report(policy, False, "ReconcileFailed", "unable to retrieve OS name from labels")
            return
        os_tag = system + (release.partition(".")[0] if system in MAJOR_VERSION_ONLY else release)
        wanted = {
            operand.state: daemon_sets.daemon_set(operand, policy, self._self.namespace, os_tag)
            for operand in OPERANDS
            if dig(policy, "spec", operand.key, "enabled", default=True)
        }
        await managed.converge(self._self, policy, list(wanted.values()), [DAEMON_SET])
        waiting = [state for state, obj in wanted.items() if not _satisfied(managed.live(self._self, obj))]
        if waiting:
            message = f"ClusterPolicy is not ready; states not ready: [{' '.join(waiting)}]"
            await self._report(policy, False, "OperandNotReady", message)
        else:
            message = "ClusterPolicy is ready as all resources have been successfully reconciled"
            await self._report(policy, True, "Reconciled", message)

    async def _report(self, policy: Json, ready: bool, reason: str, message: str) -> None:
        """Write the ClusterPolicy's status. A failure's reason is on the Error condition, with no generation."""
        told, blank = (reason, message), ("Ready" if ready else "Error", "")
        conditions = [
            condition(policy, "Ready", ready, *(told if ready else blank)),
            condition(policy, "Error", not ready, *(blank if ready else told)),
        ]
        state = "ready" if ready else "notReady"
        summary = {"state": state, "namespace": self._self.namespace}
        # Two writes, as upstream makes: in between, the state is new and the conditions are old or absent.
        if dig(policy, "status", "state") != state:
            policy = await self._api.patch_status(policy, summary)
        await self._api.set_status(policy, summary | {"conditions": conditions})

    def _runtime_classes(self, policy: Json) -> list[Json]:
        if daemon_sets.uses_nri(policy):
            return []
        names = [daemon_sets.runtime_class(policy)]
        if daemon_sets.uses_cdi(policy):
            names += ["nvidia-cdi", "nvidia-legacy"]
        labels = {"app.kubernetes.io/component": "gpu-operator"}
        return [new(RUNTIME_CLASS, name, owner=policy, labels=labels, handler=name) for name in names]

    def _node_labels(self, node: Json) -> dict[str, str | None]:
        labels = labels_of(node)
        roles = [operand.label for operand in OPERANDS if operand is not MIG_MANAGER]
        roles += ["dcgm", "node-status-exporter"]
        if self._self.version >= (26, 7):
            roles.append("client")
        if labels.get("nvidia.com/mig.capable") == "true":
            roles.append(MIG_MANAGER.label)
        withdrawn: dict[str, str | None] = {DEPLOY + role: None for role in roles}
        if not _has_gpu(node):
            return withdrawn | {PRESENT: "false"} if PRESENT in labels else {}
        if labels.get(DEPLOY + "operands") == "false":
            return withdrawn | {PRESENT: "true"}
        deployed = {key: labels.get(key, "true") for key in withdrawn}
        return {**deployed, PRESENT: "true"}


def _has_gpu(node: Json) -> bool:
    return labels_of(node).get(nfd.NVIDIA_PCI) == "true"


def _satisfied(daemon_set: Json | None) -> bool:
    """Return whether upstream takes a DaemonSet as ready, as it does any that wants no pods yet."""
    desired = managed.count(daemon_set, "desiredNumberScheduled")
    on_delete = dig(daemon_set, "spec", "updateStrategy", "type") == "OnDelete"
    is_current = not on_delete or managed.count(daemon_set, "updatedNumberScheduled") == desired
    return is_current and managed.count(daemon_set, "numberUnavailable") == 0
