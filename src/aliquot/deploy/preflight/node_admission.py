"""These rules are about the admission taint: that nodes are born with it, can lose it, and can still be launched."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from aliquot.cluster import node_admission, node_pools, nodes
from aliquot.cluster.node_admission import ADMITTER, AdmissionReason, admission_of, has_taint
from aliquot.deploy.preflight.rule import NODE_ROLES, PreflightContext, offline_rule, rule
from aliquot.kube import ApiError, kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR, SYSTEM_NAMESPACE, Pool, Spec
from aliquot.upstream.chart_objects import NFD_WORKER_SUFFIXES
from aliquot.upstream.node_labels import NFD_PREFIX, STARTUP_TAINT_FLAGS, STARTUP_TAINT_PREFIXES
from aliquot.upstream.object_names import CLUSTER_AUTOSCALER, LIBSYNC
from aliquot.upstream.platforms import PLATFORMS
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some

ADMITTER_REACTION = timedelta(minutes=5)
"""An admitter that sees a closed node has written its condition by the time that the node is this old."""


def _warning(message: str, next_step: str, pool: Pool | None = None) -> Finding:
    return Finding(message, next_step, Level.WARNING, pool.name if pool else None)


@offline_rule
def admission_pool_taint(spec: Spec) -> Iterator[Finding]:
    """No pool declares the admission taint as its own."""
    key = spec.node_admission_taint
    for pool in spec.pools:
        if any(taint["key"] == key for taint in pool.taints):
            yield _warning(
                f"the pool {pool.name} declares the admission taint {key}. Tenants tolerate a pool's taints, and "
                "would land on nodes that are not proved",
                "Remove it from aliquot_pools. With aliquot_node_admission: true the stack tolerates it.",
                pool,
            )


@rule(roles=NODE_ROLES)
def admission_node_pools(context: PreflightContext) -> Iterator[Finding]:
    """Karpenter gives GPU nodes the admission taint as a startup taint if node admission is on, and not otherwise."""
    spec, key = context.spec, context.spec.node_admission_taint
    move = f"Put {{key: {key}, effect: NoSchedule}} in its spec.template.spec.startupTaints"
    for node_pool, pools in _node_pools(context):
        name, template = objects.name(node_pool), dig(node_pool, "spec.template.spec", {})
        lasting, startup = (
            [each for each in template.get(field, []) if each["key"] == key]
            for field in ("taints", "startupTaints")
        )
        pool = next(iter(pools), None)
        if not spec.node_admission:
            if lasting or startup:
                yield _warning(
                    f"the NodePool {name} gives its nodes the admission taint {key}, but admission is off, so the "
                    "stack would never start on them",
                    "Set aliquot_node_admission: true, or remove the taint from the NodePool.",
                    pool,
                )
        elif lasting:
            yield _warning(
                f"the NodePool {name} has {key} among its taints, so Karpenter launches no node for a tenant",
                f"{move}, and remove it from taints.",
                pool,
            )
        elif pool and not any(node_admission.is_admission_taint(each, key) for each in startup):
            seen = f"has it with the effect {startup[0].get('effect')}" if startup else "lacks it"
            yield _warning(
                f"expected the startup taint {key}:NoSchedule, and the NodePool {name} {seen}, so its nodes are "
                "open to pods before they are tested",
                f"{move}.",
                pool,
            )


@rule(roles=NODE_ROLES)
def admission_taint_set(context: PreflightContext) -> Iterator[Finding]:
    """Without Karpenter, a pool's new nodes join with the admission taint, as far as its present nodes show."""
    key = context.spec.node_admission_taint
    if not context.spec.node_admission:
        return
    watched_since = dig(_admitter(context), "metadata.creationTimestamp")
    how = PLATFORMS[context.spec.platform].startup_taint.format(key=key)
    for pool in _pools_without_karpenter(context):
        members = _members(context, pool)
        passed_by = [node for node in members if not (has_taint(node, key) or admission_of(node, key).reason)]
        late = [
            objects.name(node)
            for node in passed_by
            if watched_since and dig(node, "metadata.creationTimestamp", "") > watched_since
        ]
        if late:
            message = f"{some(late)} joined after the admitter was installed, without the taint {key}"
            yield _warning(message, how, pool)
        elif members and passed_by == members:
            message = f"none of its nodes has the taint {key} or has been admitted, so a new one may take pods untested"
            yield _warning(message, how, pool)


@rule(roles=NODE_ROLES)
def admission_taint_lifted(context: PreflightContext) -> Iterator[Finding]:
    """The admission taint can be removed through the Kubernetes API, and is on no node outside the pools."""
    spec, key = context.spec, context.spec.node_admission_taint
    if not spec.node_admission:
        return
    platform = PLATFORMS[spec.platform]
    how = platform.startup_taint.format(key=key)
    for pool in _pools_without_karpenter(context):
        members = _members(context, pool)
        closed = next((node for node in members if has_taint(node, key)), None)
        if closed and context.facts.cluster.may("patch", "", "nodes", None):
            if refusal := _refusal_to_lift(context, closed):
                message = f"a dry run could not remove {key} from node {objects.name(closed)}: {refusal}"
                yield _warning(message, how, pool)
        elif platform.keeps_pool_taints and not any(
            admission_of(node, key).reason is AdmissionReason.PROVED for node in members
        ):
            message = (
                f"on {spec.platform}, {key} cannot be lifted if it is one of the node pool's plain taints"
            )
            yield _warning(message, how, pool)
    # Until NFD has labelled a node, nobody knows whether it has a GPU.
    strays = [
        objects.name(node)
        for node in context.facts.nodes
        if has_taint(node, key) and not nodes.pool_of(node, spec.pools)
        if any(label.startswith(NFD_PREFIX) for label in objects.labels(node))
    ]
    if strays:
        yield _warning(
            f"{some(strays)}: has the taint {key} and is in no pool, so nothing will prove it and lift the taint",
            "Set the taint only on the GPU nodes of the pools, and remove it from these.",
        )


@rule(roles=NODE_ROLES)
def admission_scale_up(context: PreflightContext) -> Iterator[Finding]:
    """Cluster Autoscaler treats the admission taint as a startup taint, so that a pool can grow from zero."""
    spec, key = context.spec, context.spec.node_admission_taint
    if not spec.node_admission or key.startswith(STARTUP_TAINT_PREFIXES):
        return
    if not (pools := [pool for pool in _pools_without_karpenter(context) if pool.autoscaled]):
        return
    rename = (
        f"Set aliquot_node_admission_taint: {node_admission.AUTOSCALER_TAINT}, and give the nodes that taint"
    )
    found = [each for each in context.facts.deployments if CLUSTER_AUTOSCALER in objects.name(each)]
    if any(_is_told_of(context, each, key) for each in found):
        return
    for pool in pools:
        yield _warning(
            f"no Cluster Autoscaler is known to treat {key} as a startup taint. No tenant tolerates it, so the "
            "pool would not grow from zero",
            f"{rename}. Or add {STARTUP_TAINT_FLAGS[0]}={key} to the Deployment {objects.full_name(found[0])}."
            if found
            else f"{rename}.",
            pool,
        )


@rule(roles=NODE_ROLES)
def admission_tolerated(context: PreflightContext) -> Iterator[Finding]:
    """The daemons that someone else installs tolerate the admission taint, and the controllers have a node."""
    key = context.spec.node_admission_taint
    if not context.spec.node_admission:
        return
    for place, tolerations in _others_tolerations(context):
        if not objects.tolerates(tolerations, node_admission.taint(key)):
            yield _warning(
                f"{place} does not tolerate the taint {key}, so a node that has it could never be proved",
                f"Have its owner add {{key: {key}, operator: Exists, effect: NoSchedule}}.",
            )
    if context.facts.nodes and all(has_taint(node, key) for node in context.facts.nodes):
        yield _warning(
            f"every node has the taint {key}, so the operators and KAI have nowhere to start",
            "Remove it from a node with no GPU.",
        )


@rule(roles=NODE_ROLES)
def admission_admitter(context: PreflightContext) -> Iterator[Finding]:
    """An admitter runs in the cluster if nodes wait for admission, or a pool is autoscaled."""
    spec, key = context.spec, context.spec.node_admission_taint
    if not spec.node_admission:
        return
    waiting = [
        objects.name(node)
        for node in context.facts.nodes
        if has_taint(node, key) and admission_of(node, key).reason is not AdmissionReason.QUARANTINED
    ]
    autoscaled = [pool.name for pool in spec.pools if pool.autoscaled]
    if not (waiting or autoscaled):
        return
    if dig(admitter := _admitter(context), "status.availableReplicas"):
        if unseen := [objects.name(node) for node in context.facts.nodes if _is_overlooked(node, key)]:
            yield _warning(
                f"the Deployment {SYSTEM_NAMESPACE}/{ADMITTER} is available, but has never looked at "
                f"{some(unseen)}, which the taint {key} keeps closed",
                f"Check that the chart's variables have aliquot_node_admission_taint: {key}, and read its log.",
            )
        return
    closed = some(waiting) or f"the new nodes of {some(autoscaled)}"
    seen = "has no available pod" if admitter else "does not exist"
    mend = "Read its events" if admitter else "Install charts/gpu-conformance with admission.enabled"
    yield _warning(
        f"the Deployment {SYSTEM_NAMESPACE}/{ADMITTER} {seen}, so the taint {key} would stay on {closed}",
        f"{mend}, or run `aliquot nodes admit` for each new node.",
    )


def _admitter(context: PreflightContext) -> Tree | None:
    return context.facts.cluster.get(kinds.DEPLOYMENT, ADMITTER, SYSTEM_NAMESPACE)


def _is_overlooked(node: Tree, key: str) -> bool:
    """Return whether the node is closed, is not new, and has no condition from an admitter."""
    if not has_taint(node, key) or admission_of(node, key).reason or objects.is_deleting(node):
        return False
    born = datetime.fromisoformat(node["metadata"]["creationTimestamp"])
    return datetime.now(UTC) - born > ADMITTER_REACTION


def _members(context: PreflightContext, pool: Pool) -> list[Tree]:
    return [node for node in context.facts.nodes if nodes.pool_of(node, context.spec.pools) is pool]


def _node_pools(context: PreflightContext) -> list[tuple[Tree, list[Pool]]]:
    """Return each of Karpenter's NodePools, with the pools that it launches nodes for."""
    try:
        found = context.facts.node_pools
    except ApiError as error:
        if context.spec.node_admission or error.status != 403:
            raise
        return []  # With admission off, no run needs the right to list them for this alone.
    return [(each, node_pools.pools_of(each, context.spec.pools, context.facts.nodes)) for each in found]


def _pools_without_karpenter(context: PreflightContext) -> list[Pool]:
    launched = [pool for _, pools in _node_pools(context) for pool in pools]
    return [pool for pool in context.spec.pools if pool not in launched]


def _refusal_to_lift(context: PreflightContext, node: Tree) -> str | None:
    key = context.spec.node_admission_taint
    kept = [each for each in node["spec"]["taints"] if not node_admission.is_admission_taint(each, key)]
    try:
        context.facts.cluster.patch(kinds.NODE, objects.name(node), {"spec": {"taints": kept}}, dry_run=True)
    except ApiError as error:
        return error.message if error.status in (400, 403, 422) else None
    return None


def _is_told_of(context: PreflightContext, entry: Tree, key: str) -> bool:
    """Return whether a Cluster Autoscaler's command line names the key as a startup taint."""
    deployment = context.facts.cluster.get(kinds.DEPLOYMENT, objects.name(entry), objects.namespace(entry))
    words = [
        word
        for container in objects.containers(deployment or {})
        for argument in (*container.get("command", ()), *container.get("args", ()))
        for word in argument.replace("=", " ").split()
    ]
    return any(flag in STARTUP_TAINT_FLAGS and value == key for flag, value in pairwise(words))


def _others_tolerations(context: PreflightContext) -> Iterator[tuple[str, list[Tree]]]:
    """Yield each setting or DaemonSet of the stack that is not aliquot's to change, with its tolerations."""
    facts, theirs = context.facts, {each.name for each in context.spec.stack if not each.managed}
    if GPU_OPERATOR in theirs and facts.cluster_policy:
        tolerations = dig(facts.cluster_policy, "spec.daemonsets.tolerations", [])
        yield "the ClusterPolicy's spec.daemonsets.tolerations", tolerations
    if GPU_FRACTIONING in theirs and (config := facts.stack.fractioning_config):
        yield "the GpuFractioningConfig's spec.tolerations", dig(config, "spec.tolerations", [])
    operator = context.spec.components[GPU_OPERATOR]
    has_own_nfd = operator.managed and dig(operator.values, "nfd.enabled") is not False
    suffixes = (*(() if has_own_nfd else NFD_WORKER_SUFFIXES), *([f"-{LIBSYNC}"] * (HAMI_ISOLATOR in theirs)))
    for daemon_set in facts.cluster.list(kinds.DAEMON_SET) if suffixes else ():
        if objects.name(daemon_set).endswith(suffixes):
            tolerations = dig(daemon_set, "spec.template.spec.tolerations", [])
            yield f"the DaemonSet {objects.full_name(daemon_set)}", tolerations
