"""The conditions that several gates share: Deployments have rolled out, and daemons run on each pool's nodes."""

from collections.abc import Collection, Iterator

from aliquot.cluster import nodes, pods
from aliquot.cluster.installs import image_version, is_pinned_tag
from aliquot.cluster.node_admission import admission_of
from aliquot.cluster.stack import ComponentWorkloads
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition, missing
from aliquot.model.spec import Component, PoolKind
from aliquot.upstream.object_names import TEMPLATE_GENERATION_ANNOTATION, TEMPLATE_GENERATION_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some


class Workloads(ComponentWorkloads):
    """One component's workloads, with the conditions that gates put on them."""

    def __init__(self, context: GateContext, component: Component) -> None:
        super().__init__(context.cluster, component)

    def rolled_out(self, name: str) -> Iterator[UnmetCondition]:
        """Require every replica of a Deployment to be up to date, available and on the pinned version."""
        subject = f"Deployment {self.component.namespace}/{name}"
        deployment = self.deployments.get(name)
        if deployment is None:
            yield missing(subject)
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
            unready = tuple(filter(pods.trouble, self.deployment_pods(deployment)))
            seen = f"{status.get('availableReplicas', 0)} available, {status.get('updatedReplicas', 0)} up to date"
            seen += "".join(f" ({each})" for each in sorted({str(pods.trouble(pod)) for pod in unready}))
            if failure := objects.condition(deployment, "ReplicaFailure").get("message"):
                seen += f": {failure}"
            yield UnmetCondition(subject, f"{wanted} available and up to date", seen, suspects=unready)

    def daemons_on(
        self, suffix: str, targets: Collection[Tree], *, current: bool = True
    ) -> Iterator[UnmetCondition]:
        """Require a Ready pod of the DaemonSet on each target node, of the current template if `current`."""
        daemon_set = self.daemon_set(suffix)
        if daemon_set is None:
            if targets:
                yield missing(f"DaemonSet {self.component.namespace}/*{suffix}")
            return
        by_node = self.daemon_pods(daemon_set)
        generation = objects.annotations(daemon_set).get(TEMPLATE_GENERATION_ANNOTATION)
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
                next_step = "Compare the node's taints and labels with the DaemonSet; declare taints in aliquot_pools."
                yield UnmetCondition(f"node {node}", expected, "no pod", next_step, (daemon_set,))
            elif trouble := pods.trouble(pod):
                yield UnmetCondition(f"node {node}", expected, trouble, suspects=(pod,))
            elif generation and objects.labels(pod).get(TEMPLATE_GENERATION_LABEL, generation) != generation:
                yield UnmetCondition(
                    f"node {node}", expected, "a pod of the previous template", suspects=(daemon_set,)
                )


def pools_to_check(context: GateContext, every_node: list[Tree]) -> list[nodes.PoolNodes]:
    """Return each pool's nodes. One that has failed admission or is quarantined is left out, as a cordoned one is.

    A node that only waits for admission is checked, since it needs the stack. So are those of a pool with no other.
    """
    pools = nodes.by_pool(context.spec.pools, every_node)
    for members in pools if context.spec.node_admission else ():
        states = [admission_of(node, context.spec.node_admission_taint) for node in members.live]
        closed = {each.node: f"closed, {each.reason}" for each in states if each.is_out_of_service}
        if len(closed) < len(members.live):
            members.live = [node for node in members.live if objects.name(node) not in closed]
            members.left_out |= closed
    return pools


def nodes_to_check(
    context: GateContext, every_node: list[Tree], only: PoolKind | None = None
) -> tuple[list[Tree], list[UnmetCondition]]:
    """Return the pools' nodes that a gate checks, and an unmet condition for each pool that wrongly has none."""
    live: list[Tree] = []
    empty: list[UnmetCondition] = []
    for members in pools_to_check(context, every_node):
        pool = members.pool
        if only in (None, pool.kind):
            live += members.live
            absent = some(f"{name} ({reason})" for name, reason in members.left_out.items())
            if absent:
                context.remarks.append(f"pool {pool.name}: left out {absent}")
            if not members.live and not pool.autoscaled:
                next_step = (
                    "If its nodes have a taint of your own, or it scales from zero, say so in aliquot_pools."
                )
                seen = f"only {absent}" if absent else "none"
                empty.append(UnmetCondition(f"pool {pool.name}", "a Ready GPU node", seen, next_step))
    return live, empty


def condition_met(item: Tree, kind: str, subject: str) -> Iterator[UnmetCondition]:
    """Require a status condition to be True, and to be about the object's current generation."""
    condition = objects.condition(item, kind)
    generation = item["metadata"].get("generation")
    if condition.get("status") != "True":
        yield UnmetCondition(subject, f"{kind}=True", describe_condition(condition))
    elif generation and condition.get("observedGeneration", generation) != generation:
        yield UnmetCondition(
            subject, f"{kind} at generation {generation}", f"generation {condition['observedGeneration']}"
        )


def describe_condition(condition: Tree) -> str:
    """Return a status condition's status, reason and message as one line."""
    if not condition:
        return "no such condition"
    message = f": {condition['message']}" if condition.get("message") else ""
    return f"{condition.get('status')}, {condition.get('reason')}{message}"
