"""What the gates share: Deployments that have rolled out, and daemons on the nodes of each pool."""

from collections.abc import Collection, Iterator

from aliquot.cluster import nodes, pods
from aliquot.cluster.installs import image_version, is_pinned_tag
from aliquot.cluster.stack import ComponentWorkloads
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition
from aliquot.model.spec import Component, PoolKind
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some


class Workloads(ComponentWorkloads):
    """One component's workloads, with the conditions that gates put on them."""

    def __init__(self, context: GateContext, component: Component) -> None:
        super().__init__(context.cluster, component)

    def rolled_out(self, name: str) -> Iterator[UnmetCondition]:
        """Every replica is current and available, and runs the pinned version."""
        subject = f"Deployment {self.component.namespace}/{name}"
        deployment = self.deployments.get(name)
        if deployment is None:
            yield UnmetCondition(subject, "it to exist", "none")
            return
        tag = image_version(deployment)
        # Preflight reports another owner's version; waiting would not change it.
        if tag and self.component.managed and not is_pinned_tag(tag, self.component):
            yield UnmetCondition(subject, f"version {self.component.version}", f"image tag {tag}")
            return
        wanted = max(1, dig(deployment, "spec.replicas", 1))
        status = deployment.get("status", {})
        counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas")}
        if counts != {wanted} or status.get("observedGeneration") != deployment["metadata"]["generation"]:
            ailing = [pod for pod in self.deployment_pods(deployment) if pods.trouble(pod)]
            seen = f"{status.get('availableReplicas', 0)} available, {status.get('updatedReplicas', 0)} up to date"
            troubles = "".join(
                f" ({trouble})" for trouble in sorted({str(pods.trouble(pod)) for pod in ailing})
            )
            failure = objects.condition(deployment, "ReplicaFailure").get("message", "")
            yield UnmetCondition(
                subject, f"{wanted} available and up to date", seen + troubles, failure, tuple(ailing)
            )

    def daemons_on(
        self, suffix: str, targets: Collection[Tree], *, current: bool = True
    ) -> Iterator[UnmetCondition]:
        """Each of these nodes has a Ready pod of the DaemonSet's current template."""
        daemon_set = self.daemon_set(suffix)
        if daemon_set is None:
            if targets:
                yield UnmetCondition(f"DaemonSet {self.component.namespace}/*{suffix}", "it to exist", "none")
            return
        by_node = self.daemon_pods(daemon_set)
        # Source: kubernetes/api@v0.34.3 apps/v1/types.go extensions/v1beta1/types.go
        generation = objects.annotations(daemon_set).get("deprecated.daemonset.template.generation")
        status = daemon_set.get("status", {})
        # A template that was changed and changed back has a new generation, and its pods are still current.
        if not current or (
            status.get("observedGeneration") == daemon_set["metadata"]["generation"]
            and status.get("updatedNumberScheduled") == status.get("desiredNumberScheduled")
        ):
            generation = None
        expected = f"a Ready pod of {objects.name(daemon_set)}"
        for node in map(objects.name, targets):
            pod = by_node.get(node)
            if pod is None:
                advice = "Compare the node's taints and labels with the DaemonSet; declare taints in aliquot_pools."
                yield UnmetCondition(f"node {node}", expected, "no pod", advice, (daemon_set,))
            elif trouble := pods.trouble(pod):
                yield UnmetCondition(f"node {node}", expected, trouble, suspects=(pod,))
            elif generation and objects.labels(pod).get("pod-template-generation", generation) != generation:
                yield UnmetCondition(
                    f"node {node}", expected, "a pod of the previous template", suspects=(daemon_set,)
                )


def judged_nodes(
    look: GateContext, every_node: list[Tree], only: PoolKind | None = None
) -> tuple[list[Tree], list[UnmetCondition]]:
    """The nodes that a gate answers for, and the pools that should have such a node but do not."""
    live: list[Tree] = []
    empty: list[UnmetCondition] = []
    for members in nodes.by_pool(look.spec.pools, every_node):
        pool = members.pool
        if only in (None, pool.kind):
            live += members.live
            absent = some(f"{name} ({reason})" for name, reason in members.left_out.items())
            if absent:
                look.remarks.append(f"pool {pool.name}: left out {absent}")
            if not members.live and not pool.autoscaled:
                advice = (
                    "If its nodes have a taint of your own, or it scales from zero, say so in aliquot_pools."
                )
                seen = f"only {absent}" if absent else "none"
                empty.append(UnmetCondition(f"pool {pool.name}", "a Ready GPU node", seen, advice))
    return live, empty


def condition_met(item: Tree, kind: str, subject: str) -> Iterator[UnmetCondition]:
    """A condition is True, and about the object as it is now."""
    condition = objects.condition(item, kind)
    generation = item["metadata"].get("generation")
    if condition.get("status") != "True":
        yield UnmetCondition(subject, f"{kind}=True", spell_condition(condition))
    elif generation and condition.get("observedGeneration", generation) != generation:
        yield UnmetCondition(
            subject, f"{kind} at generation {generation}", f"generation {condition['observedGeneration']}"
        )


def spell_condition(condition: Tree) -> str:
    if not condition:
        return "no such condition"
    message = f": {condition['message']}" if condition.get("message") else ""
    return f"{condition.get('status')}, {condition.get('reason')}{message}"
