"""These rules find what only a prediction can meet. All others are those of `aliquot why`, under the same ids."""

from collections.abc import Iterator

from aliquot.cluster import nodes, pods
from aliquot.cluster.caps.limits import container_of
from aliquot.fit.planned_pod import PlannedPod
from aliquot.fit.workloads import PlannedWorkload
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.modes import Mode
from aliquot.model.queues import UNLIMITED
from aliquot.upstream import pod_keys, thresholds, workload_kinds
from aliquot.upstream.node_labels import NVIDIA_PREFIX
from aliquot.util import objects, quantity, versions
from aliquot.util.masking import scalars
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.why import fit
from aliquot.why.findings import quoted, rule
from aliquot.why.quota_violations import chain_of, priority_class, tree_of
from aliquot.why.rules import binding, placement, requests, running, workloads


def unquoted(workload: PlannedWorkload) -> Finding | None:
    """Find text that YAML reads as a number or a boolean, as it does `gpu-fraction: 0.5`."""
    found = {
        f"{key}: {str(value).lower()}": None
        for item in (workload.item, *(each.pod for each in workload.pod_sets))
        for key, value in (objects.labels(item) | objects.annotations(item)).items()
        if isinstance(value, int | float)
    }
    for pod in (each.pod for each in workload.pod_sets):
        places = {f"nodeSelector: {key}": value for key, value in dig(pod, "spec.nodeSelector", {}).items()}
        for container in pods.every_container(pod):  # A variable's value may be a secret.
            places |= {f"env: {each.get('name')}": each.get("value") for each in container.get("env") or ()}
        found |= {place: None for place, value in places.items() if isinstance(value, int | float)}
    if not found:
        return None
    return Finding(
        "The API server takes only text in labels, annotations, node selectors and variables, and these are not text.",
        'Put each in quotes, as in gpu-fraction: "0.5".',
        details=tuple(found),
        id="value-not-quoted",
    )


def refused_by_kubernetes(context: PlannedPod, written: Tree) -> Finding | None:
    """Find what the API server itself refuses of a GPU pod as it is `written`. It stands in for a dry run."""
    faults, snapshot = [], context.snapshot
    for container in pods.every_container(written):
        limits, asked = (dig(container, f"resources.{key}", {}) for key in ("limits", "requests"))
        for name, amount in (asked | limits).items():
            if not str(name).startswith(NVIDIA_PREFIX):
                continue
            if quantity.parse(str(amount)).denominator != 1:
                faults.append(
                    f"{name} is {amount}, and must be whole. For a part of a GPU, use the annotation "
                    f"{pod_keys.FRACTION_ANNOTATION}."
                )
            elif name not in limits or quantity.parse(str(asked.get(name, amount))) != quantity.parse(
                str(amount)
            ):
                faults.append(f"The request of {name} needs a limit of the same amount.")
    if any(
        path[-1].startswith(NVIDIA_PREFIX) for path, _ in scalars(dig(written, "spec.resources", {}), ("",))
    ):
        faults.append("A GPU is under the pod's resources, and belongs under a container's.")
    named = dig(context.pod, "spec.priorityClassName")
    if (
        named
        and snapshot.is_complete(kinds.PRIORITY_CLASS)
        and not snapshot.peek(kinds.PRIORITY_CLASS, named)
    ):
        faults.append(f"The PriorityClass {named} does not exist.")
    if not faults:
        return None
    return Finding(
        "The API server refuses its pods.",
        "Correct the template.",
        details=tuple(faults),
        id=workloads.pod_refused.id,
    )


@rule(requests.invalid.id)
def refused_by_kai(context: PlannedPod) -> Finding | None:
    """Find what KAI's webhook refuses beyond the request's own faults. It stands in for a dry run."""
    if not (context.is_for_kai and (faults := list(_further_faults(context)))):
        return None
    return Finding(
        f"KAI cannot use the pod's request: {'; '.join(faults)}.", "Correct the pod's annotations."
    )


def _further_faults(context: PlannedPod) -> Iterator[str]:
    request, written = context.request, objects.annotations(context.pod)
    if request.is_fraction and container_of(context.pod) is None:
        yield f"it has no container named {request.container}"
    if len({key.split(".")[2] for key in written if key.startswith(pod_keys.NV_FRACTIONS_PREFIX)}) > 1:
        yield "its annotations name several containers, and only one can have a fraction"
    if request.limit_mib and (request.fraction or request.memory_mib):
        yield f"a container's {pod_keys.LIMIT_SUFFIX} goes only with its {pod_keys.REQUEST_SUFFIX}"
    elif request.limit_mib and request.mib and request.limit_mib < request.mib:
        yield "its limit is below its request"
    if pods.compute_mode(context.pod) not in (pod_keys.TIME_SLICING, pod_keys.SM_SHARING):
        yield f"its compute mode must be {pod_keys.TIME_SLICING} or {pod_keys.SM_SHARING}"


@rule("setting-ignored")
def setting_ignored(context: PlannedPod) -> Finding | None:
    mode, request = context.stack.mode, context.request
    if not request.is_fraction or mode in (None, Mode.NV_FRACTIONS, Mode.DISABLED):
        return None
    own, written = f"{pod_keys.NV_FRACTIONS_PREFIX}{request.container}.", objects.annotations(context.pod)
    keys = [key for key in written if key.endswith(pod_keys.PORTION_LIMIT_SUFFIX)]
    keys += [own + pod_keys.LIMIT_SUFFIX] * (request.limit_mib not in (None, request.mib))
    keys += [own + pod_keys.COMPUTE_MODE_SUFFIX] * (pods.compute_mode(context.pod) == pod_keys.SM_SHARING)
    if not keys:
        return None
    return Finding(
        f"The cluster's mode is {mode}, and only {Mode.NV_FRACTIONS} acts on {some(keys)}.",
        "Remove it, and request all the memory that the pod may need.",
    )


@rule("several-slices")
def several_slices(context: PlannedPod) -> Finding | None:
    node = context.snapshot.peek(kinds.NODE, context.node_name or "")
    if not (node and context.request.gpus > 1 and nodes.replicas_on(node) > 1):
        return None
    return Finding(
        f"On {context.node_name} the pod's {context.request.gpus} GPUs are time slices, which may all be of one GPU. "
        "A device plugin can also be set to refuse that.",
        "Ask for one slice, or select a pool with whole GPUs.",
    )


def unsizable(context: PlannedPod, node: Tree) -> Finding | None:
    """Find a fraction that KAI would place and then fail to bind, for lack of the label with the GPUs' memory."""
    is_old = versions.below(context.stack.version, thresholds.KAI_CONTAINER_KEYS)
    if is_old or not (context.request.is_fraction and context.stack.version) or nodes.card_mib(node):
        return None
    found = binding.label_missing(f"KAI cannot size the pod's fraction on {objects.name(node)}", [])
    return Finding(found.message, found.next_step, id=binding.bind_lacks_label.id)


def blocked_by_scaling_pod(context: PlannedPod) -> Finding | None:
    """Find a scaling pod without a node, for a fraction that needs a GPU which is not shared yet."""
    seen = context.snapshot.seen(kinds.POD, context.kai.scaling_namespace)
    if not (stuck := [pod for pod in seen if not (dig(pod, "spec.nodeName") or pods.has_ended(pod))]):
        return None
    return Finding(
        "The pod needs a GPU that is not shared yet, and KAI's binder opens none while a scaling pod has no node.",
        "Unless a node is coming for the Pending fraction that the scaling pod is named after, fix or delete that.",
        details=(some(map(objects.full_name, stuck), 3),),
        id=binding.scaling_pod_blocks.id,
    )


def may_evict(context: PlannedPod) -> Finding | None:
    """Find preemptible pods that KAI might evict for a pod that finds no room."""
    if not (context.request.wants_gpu and (chain := chain_of(context))):
        return None
    own, tree = chain[0].shares["gpu"], tree_of(context)
    borrowers = [
        queue.name
        for queue in tree.values()
        if not queue.children and queue is not chain[0] and (share := queue.shares["gpu"]).quota != UNLIMITED
        if share.used > max(share.quota, share.non_preemptible)
    ]
    reasons = []
    if borrowers and (own.quota == UNLIMITED or own.used < own.quota):
        reasons.append(
            f"Queue {chain[0].name} is below its quota, and these are above theirs: {some(borrowers)}."
        )
    lowest = min(pod_keys.KAI_PRIORITIES.values())
    named = priority_class(context) or ""
    priority = dig(
        context.snapshot.peek(kinds.PRIORITY_CLASS, named), "value", pod_keys.KAI_PRIORITIES.get(named, 0)
    )
    if priority > lowest and own.used > own.non_preemptible:
        reasons.append(f"Queue {chain[0].name} has preemptible pods, whose priority may be below {named}.")
    if not reasons:
        return None
    return Finding(
        "It may start at once all the same, if KAI evicts preemptible pods to make room.",
        level=Level.WARNING,
        details=tuple(reasons),
        id="may-evict",
    )


def admission_warning(warnings: list[str]) -> Finding | None:
    if not warnings:
        return None
    details = tuple(quoted("The dry run", each) for each in warnings)
    return Finding(
        "The API server has a warning for it.", "", Level.WARNING, details=details, id="admission-warning"
    )


def missing_objects(names: list[str], namespace: str) -> Finding:
    return Finding(
        f"Its pods need {some(names)}, which neither the namespace {namespace} nor the manifest has.",
        "Create that first, correct the name, or mark the reference optional.",
        id=running.volume_source_missing.id,
    )


def gang_incomplete(minimum: int, pods_at_once: int) -> Finding:
    return Finding(
        f"Its gang needs {minimum} pods before any starts, and it runs {count(pods_at_once, 'pod')} at once.",
        f"Raise the workload's parallelism or replicas, or lower its minimum, as in {pod_keys.MIN_MEMBER_ANNOTATION}.",
        id="gang-incomplete",
    )


def gang_ignored(workload: PlannedWorkload, kai_version: str | None) -> Finding | None:
    """Find an annotation for a gang that KAI does not read, so that the pods would start one by one."""
    key, since = pod_keys.MIN_MEMBER_ANNOTATION, workload_kinds.DEPLOYMENT_GANGS_FROM
    on_owner, on_pods = (
        any(objects.annotations(each).get(key, "1") != "1" for each in places)
        for places in (workload.owners, [each.pod for each in workload.pod_sets])
    )
    if not (on_owner or on_pods):
        return None
    if (workload.api_group, workload.kind) in workload_kinds.KINDS_WITHOUT_GANGS:
        where, next_step = f"for a {workload.kind}", "Submit each run as a Job that has the annotation."
    elif workload.is_a(kinds.DEPLOYMENT) and versions.below(kai_version, since):
        where, next_step = f"for a Deployment before {since}", "Upgrade KAI, or use a Job."
    elif workload.is_a(kinds.JOB, kinds.DEPLOYMENT) and not on_owner:
        where, next_step = "in a pod template", f"Move the annotation to the {workload.kind}'s own metadata."
    else:
        return None
    return Finding(
        f"KAI does not read {key} {where}, so the pods would start one by one.",
        next_step,
        Level.WARNING,
        id="gang-ignored",
    )


def gang_does_not_fit(placed: int, minimum: int) -> Finding:
    return Finding(
        f"There is room for {placed} of the gang's {minimum} pods, which start all together or not at all.",
        "Lower the gang's minimum, ask for less in each pod, or add GPUs.",
        id=placement.gang_does_not_fit.id,
    )


def too_many_replicas(placed: int, wanted: int) -> Finding:
    return Finding(
        f"Even with no other pod in its way, only {placed} of its {wanted} pods can run at once.",
        "Lower the replicas, ask for less in each pod, or fix the problem that is listed next.",
        id="too-many-replicas",
    )


def no_replicas() -> Finding:
    return Finding(
        "It has no replicas, so no pod starts until it is scaled up. The answer is about its first pod.",
        level=Level.WARNING,
        id=workloads.wants_none.id,
    )


def affinity_unmet() -> Finding:
    return Finding(
        "The pod's required affinity or anti-affinity to other pods rules out every node that has room.",
        "Make that rule a preferred one, or lower the replicas.",
        id=placement.no_node_fits.id,
    )


def no_node(found: fit.NodeFit) -> Finding:
    return Finding("No node takes the pod.", details=tuple(found.summary()), id=placement.no_node_fits.id)


def held_back(workload: PlannedWorkload, gates: list[str]) -> Finding | None:
    """Find a workload whose pods wait for a controller, such as Kueue, to let them go."""
    if gates:
        message, id = (
            f"Its pods have the scheduling gate {some(gates)}, and wait until that is removed.",
            "scheduling-gated",
        )
    elif workload.is_suspended:
        message, id = (
            "It is suspended or paused, and creates no pod until it is resumed.",
            "workload-suspended",
        )
    else:
        return None
    return Finding(message, level=Level.NOTE, id=id)


def rollout_needs_room(running: int) -> Finding:
    return Finding(
        f"It has {count(running, 'pod')} already. If its template changes, the rolling update starts a new pod before "
        "it stops an old one, and there is no room for that.",
        "Set spec.strategy.rollingUpdate.maxUnavailable to 1, or spec.strategy.type to Recreate.",
        Level.WARNING,
        id="rollout-needs-room",
    )
