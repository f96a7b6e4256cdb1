"""These rules find why KAI has not got as far as scheduling the pod."""

from datetime import timedelta

from aliquot.cluster import pods
from aliquot.kube import kinds
from aliquot.model.finding import Finding
from aliquot.model.modes import Mode
from aliquot.upstream import kai_messages, kube_messages
from aliquot.upstream.object_names import BINDER, KAI_CONFIG_NAME, KAI_OPERATOR, POD_GROUPER
from aliquot.upstream.pod_keys import POD_GROUP_ANNOTATION, SKIP_GROUPER_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.util.wording import count
from aliquot.why.findings import LONGEST_QUOTE, UNPLACED, Stage, duration, quote_event, quoted, rule
from aliquot.why.pod_context import PodContext
from aliquot.why.snapshot import ANYWHERE, Scope

RESPONSE_TIME = timedelta(minutes=1)
"""The time within which KAI normally acts on a pod. Its cycle is one second."""


@rule("scheduling-gated", Stage.WAITING, final=True)
def gated(context: PodContext) -> Finding | None:
    if not (gates := [gate["name"] for gate in dig(context.pod, "spec.schedulingGates", [])]):
        return None
    return Finding(
        f"The pod has the scheduling gate {', '.join(gates)}, so no scheduler looks at it.",
        "Ask the controller that set the gate why it holds the pod, or remove it from spec.schedulingGates.",
    )


@rule("kai-config-missing", *UNPLACED, final=True)
def config_missing(context: PodContext) -> Finding | None:
    operator = context.stack.operator
    if not (context.is_for_kai and operator):
        return None
    if context.snapshot.is_from_kubectl and not context.snapshot.seen(kinds.KAI_CONFIG):
        # Files cannot show that there is no Config. They can show that the operator has created nothing.
        others = context.snapshot.seen(kinds.DEPLOYMENT, context.kai.namespace)
        if context.group_name or context.scheduler_message or len(others) > 1:
            return None
        context.assume_complete(f"Deployments in {context.kai.namespace}", others)
        context.attempt(lambda: context.installed.kai_config, None)
        seen = f"has created none of KAI's services, as happens without the Config {KAI_CONFIG_NAME}"
    elif context.installed.kai_config is None:
        seen = f"has no Config {KAI_CONFIG_NAME}, and so runs none of KAI's services"
    else:
        return None
    return Finding(
        f"The operator {objects.full_name(operator)} {seen}.",
        "Run site.yml, install the chart with its hooks, or set kaiConfig.render=true and "
        "kaiConfigDeployer.enabled=false.",
        details=(
            "A Helm hook creates the Config. GitOps tools and --no-hooks skip it, and the release still looks healthy.",
        ),
    )


@rule("kai-not-installed", *UNPLACED, final=True)
def not_installed(context: PodContext) -> Finding | None:
    is_sure = Scope("Deployment", ANYWHERE, KAI_OPERATOR) in context.snapshot.covered
    if not (context.is_for_kai and is_sure) or context.stack.operator or context.installed.kai_config:
        return None
    return Finding(
        f"The pod names the scheduler {context.scheduler}, and KAI is not installed.",
        "Install it with site.yml.",
        details=(f"There is no Deployment {KAI_OPERATOR} and no Config {KAI_CONFIG_NAME}.",),
    )


@rule("pod-grouper-down", Stage.WAITING)
def grouper_down(context: PodContext) -> Finding | None:
    is_waiting = context.is_for_kai and not context.group_name
    return _down(context, POD_GROUPER, "no new pod gets the PodGroup that it needs") if is_waiting else None


@rule("scheduler-down", Stage.WAITING)
def scheduler_down(context: PodContext) -> Finding | None:
    if not context.is_for_kai:
        return None
    shards = context.snapshot.seen(kinds.SCHEDULING_SHARD)
    own = [
        objects.name(each) for each in shards if dig(each, "spec.partitionLabelValue", "") == context.shard
    ]
    return _down(context, "-".join([context.kai.scheduler_name, *own[:1]]), "no pod is given a node")


@rule("binder-down", Stage.BINDING)
def binder_down(context: PodContext) -> Finding | None:
    return _down(context, BINDER, f"the pod is not put on {context.bind_node or 'its node'}")


@rule("namespace-skipped", *UNPLACED)
def namespace_skipped(context: PodContext) -> Finding | None:
    if not (context.request.is_fraction and context.namespace in ("kube-system", context.kai.namespace)):
        return None
    return Finding(
        f"KAI's admission skips the namespace {context.namespace}, so a fraction cannot get its GPU there.",
        "Run the pod in another namespace.",
    )


@rule("sharing-disabled", *UNPLACED)
def sharing_disabled(context: PodContext) -> Finding | None:
    if not (context.request.is_fraction and context.stack.mode is Mode.DISABLED):
        return None
    return Finding(
        f"The pod asks for {context.request}, and GPU sharing is off.",
        "Ask for a whole nvidia.com/gpu, or change aliquot_sharing_mode.",
        details=(f"The Config {KAI_CONFIG_NAME} gives the mode Disabled.",),
    )


@rule("pod-not-grouped", Stage.WAITING, last_resort=True)
def not_grouped(context: PodContext) -> Finding | None:
    if not context.is_for_kai or context.group_name or context.scheduler_message:
        return None
    complaints = context.snapshot.events(context.pod, kai_messages.POD_GROUPER_WARNING)
    if not (complaints or (context.age > RESPONSE_TIME and context.stack.services(POD_GROUPER))):
        return None
    if complaints and kube_messages.FORBIDDEN.search(complaints[0].get("message", "")):
        return Finding(
            "The API server refuses a request of KAI's pod grouper, so the pod lacks the PodGroup that it needs.",
            "Fix what the refusal names. If it is about the queue, correct the label of the pod's workload.",
            details=(
                quoted(
                    f"Event {kai_messages.POD_GROUPER_WARNING}", complaints[0]["message"][-LONGEST_QUOTE:]
                ),
            ),
        )
    return Finding(
        "KAI's pod grouper runs, but has not given the pod the PodGroup that it needs.",
        f"Read `kubectl logs -n {context.kai.namespace} deployment/pod-grouper`. It must be allowed to read "
        "the pod's owners, and global.namespaceLabelSelector and podLabelSelector must select the pod.",
        details=(
            f"After {duration(context.age)} it has no {POD_GROUP_ANNOTATION} annotation.",
            *map(quote_event, complaints[:1]),
        ),
    )


@rule("pod-group-missing", Stage.WAITING, final=True)
def group_missing(context: PodContext) -> Finding | None:
    if not context.group_name or context.scheduler_message or context.group:
        return None
    # The pod grouper leaves alone a pod that names a PodGroup and has no owner, or that opts out.
    opts_out = any(
        objects.annotations(each).get(SKIP_GROUPER_ANNOTATION) == "true"
        for each in (context.pod, *context.owners)
    )
    is_left_alone = opts_out or not dig(context.pod, "metadata.ownerReferences")
    if not (is_left_alone or context.age > RESPONSE_TIME):
        return None
    return Finding(
        f"The pod names the PodGroup {context.group_name}, which does not exist, so the scheduler does not see it.",
        f"Create that PodGroup, or create the pod again without the annotation {POD_GROUP_ANNOTATION}, which a copy "
        "of another pod brings along."
        if is_left_alone
        else f"Delete the pod, so that its replacement gets a PodGroup. If it does not, read `kubectl logs -n "
        f"{context.kai.namespace} deployment/{POD_GROUPER}`.",
    )


@rule("gang-incomplete", Stage.WAITING)
def gang_incomplete(context: PodContext) -> Finding | None:
    if (
        context.scheduler_message
        or not (group := context.group)
        or (needed := dig(group, "spec.minMember", 1)) <= len(context.gang)
    ):
        return None
    events = context.snapshot.events(group, kai_messages.GANG_NOT_READY)
    if not (events or context.snapshot.is_complete(kinds.POD, context.namespace)):
        raise context.snapshot.not_seen_error("Pod", context.namespace)
    return Finding(
        f"The pod's gang needs {needed} pods before any starts, and has {count(len(context.gang), 'pod')}.",
        "Raise the workload's parallelism, lower kai.scheduler/batch-min-member, or ask `aliquot why` about the "
        "workload to see why its other pods are missing.",
        details=(f"PodGroup {context.group_name} has minMember {needed}.", *map(quote_event, events[:1])),
    )


def _down(context: PodContext, name: str, effect: str) -> Finding | None:
    """Return a finding if one of KAI's services has no replica available."""
    found, namespace = context.stack.services(name), context.kai.namespace
    if any(dig(each, "status.availableReplicas") or dig(each, "status.readyReplicas") for each in found):
        return None
    if not found:
        if not context.snapshot.is_complete(kinds.DEPLOYMENT, namespace):
            raise context.snapshot.not_seen_error("Deployment", namespace, name)
        if context.installed.kai_config is None:
            return None
        return Finding(
            f"KAI's {name} has no Deployment in {namespace}, so {effect}.",
            f"Read `kubectl logs -n {namespace} deployment/{KAI_OPERATOR}`, which should have created it.",
        )
    service = objects.name(found[0])
    own = [
        pod
        for pod in context.snapshot.seen(kinds.POD, namespace)
        if objects.labels(pod).get("app") == service
    ]
    return Finding(
        f"KAI's {service} is down, so {effect}.",
        f"Read `kubectl logs -n {namespace} deployment/{service}` and its events, then run site.yml.",
        details=(
            f"Deployment {namespace}/{service} has 0 of {dig(found[0], 'spec.replicas', 1)} replicas available.",
            *(f"Pod {objects.name(pod)}: {pods.trouble(pod) or 'Ready'}" for pod in own[:2]),
        ),
    )
