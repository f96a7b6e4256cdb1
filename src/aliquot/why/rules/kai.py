"""KAI has not got as far as judging the pod."""

from datetime import timedelta

from aliquot.cluster import pods
from aliquot.cluster.facts import KAI_CONFIG_NAME
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.upstream.object_names import BINDER, POD_GROUPER
from aliquot.upstream.pod_keys import POD_GROUP_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.util.wording import count
from aliquot.why.findings import UNPLACED, Finding, Stage, lasting, rule, told
from aliquot.why.pod_context import PodContext
from aliquot.why.snapshot import ANYWHERE, Scope
from aliquot.why.stack import OPERATOR

PROMPT = timedelta(minutes=1)
"""KAI's cycle is one second."""


@rule("scheduling-gated", Stage.WAITING, final=True)
def gated(case: PodContext) -> Finding | None:
    if not (gates := [gate["name"] for gate in dig(case.pod, "spec.schedulingGates", [])]):
        return None
    return Finding(
        f"The pod has the scheduling gate {', '.join(gates)}, so no scheduler looks at it.",
        fix="Ask the controller that set the gate why it holds the pod, or remove it from spec.schedulingGates.",
    )


@rule("kai-config-missing", *UNPLACED, final=True)
def config_missing(case: PodContext) -> Finding | None:
    operator = case.stack.operator
    if not (case.is_for_kai and operator):
        return None
    if case.snapshot.is_from_kubectl and not case.snapshot.seen(kinds.KAI_CONFIG):
        # Files cannot show that there is no Config. They can show that the operator has created nothing.
        others = case.snapshot.seen(kinds.DEPLOYMENT, case.stack.namespace)
        if case.group_name or case.said or len(others) > 1:
            return None
        case.assume_whole(f"Deployments in {case.stack.namespace}", others)
        case.attempt(lambda: case.stack.config, None)
        seen = f"has created none of KAI's services, as happens without the Config {KAI_CONFIG_NAME}"
    elif case.stack.config is None:
        seen = f"has no Config {KAI_CONFIG_NAME}, and so runs none of KAI's services"
    else:
        return None
    return Finding(
        f"The operator {objects.full_name(operator)} {seen}.",
        [
            "A Helm hook creates the Config. GitOps tools and --no-hooks skip it, and the release still looks healthy."
        ],
        "Run site.yml, install the chart with its hooks, or set kaiConfig.render=true and "
        "kaiConfigDeployer.enabled=false.",
    )


@rule("kai-not-installed", *UNPLACED, final=True)
def not_installed(case: PodContext) -> Finding | None:
    is_sure = Scope("Deployment", ANYWHERE, OPERATOR) in case.snapshot.covered
    if not (case.is_for_kai and is_sure) or case.stack.operator or case.stack.config:
        return None
    return Finding(
        f"The pod names the scheduler {case.scheduler}, and KAI is not installed.",
        [f"There is no Deployment {OPERATOR} and no Config {KAI_CONFIG_NAME}."],
        "Install it with site.yml.",
    )


@rule("pod-grouper-down", Stage.WAITING)
def grouper_down(case: PodContext) -> Finding | None:
    is_waiting = case.is_for_kai and not case.group_name
    return _down(case, POD_GROUPER, "no new pod gets the PodGroup that it needs") if is_waiting else None


@rule("scheduler-down", Stage.WAITING)
def scheduler_down(case: PodContext) -> Finding | None:
    return _down(case, case.stack.scheduler_name, "no pod is given a node") if case.is_for_kai else None


@rule("binder-down", Stage.BINDING)
def binder_down(case: PodContext) -> Finding | None:
    return _down(case, BINDER, f"the pod is not put on {case.bind_node or 'its node'}")


@rule("namespace-skipped", *UNPLACED)
def namespace_skipped(case: PodContext) -> Finding | None:
    if not (case.request.is_fraction and case.namespace in ("kube-system", case.stack.namespace)):
        return None
    return Finding(
        f"KAI's admission skips the namespace {case.namespace}, so a fraction cannot be delivered there.",
        fix="Run the pod in another namespace.",
    )


@rule("sharing-disabled", *UNPLACED)
def sharing_disabled(case: PodContext) -> Finding | None:
    if not (case.request.is_fraction and case.stack.mode is Mode.DISABLED):
        return None
    return Finding(
        f"The pod asks for {case.request}, and GPU sharing is off.",
        [f"The Config {KAI_CONFIG_NAME} gives the mode Disabled."],
        "Ask for a whole nvidia.com/gpu, or change aliquot_sharing_mode.",
    )


@rule("pod-not-grouped", Stage.WAITING, last_resort=True)
def not_grouped(case: PodContext) -> Finding | None:
    if not case.is_for_kai or case.group_name or case.said:
        return None
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go
    complaints = case.snapshot.events(case.pod, "PodGrouperWarning")
    age = case.snapshot.age(case.pod)
    if not (complaints or (age > PROMPT and case.stack.services(POD_GROUPER))):
        return None
    return Finding(
        "KAI's pod grouper runs, but has not given the pod the PodGroup that it needs.",
        [
            f"After {lasting(age)} it has no {POD_GROUP_ANNOTATION} annotation.",
            *map(told, complaints[:1]),
        ],
        f"Read `kubectl logs -n {case.stack.namespace} deployment/pod-grouper`. It must be allowed to read the pod's "
        "owners, and global.namespaceLabelSelector and podLabelSelector must take in the pod.",
    )


@rule("gang-incomplete", Stage.WAITING)
def gang_incomplete(case: PodContext) -> Finding | None:
    if (
        case.said
        or not (group := case.group)
        or (needed := dig(group, "spec.minMember", 1)) <= len(case.gang)
    ):
        return None
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/cache/status_updater/default_status_updater.go
    events = case.snapshot.events(group, "NotReady")
    if not (events or case.snapshot.is_whole(kinds.POD, case.namespace)):
        raise case.snapshot.lack(Scope("Pod", case.namespace))
    return Finding(
        f"The pod's gang needs {needed} pods before any starts, and has {count(len(case.gang), 'pod')}.",
        [f"PodGroup {case.group_name} has minMember {needed}.", *map(told, events[:1])],
        "Raise the workload's parallelism, lower kai.scheduler/batch-min-member, or ask `aliquot why` about the "
        "workload to see why its other pods are missing.",
    )


def _down(case: PodContext, name: str, effect: str) -> Finding | None:
    found, namespace = case.stack.services(name), case.stack.namespace
    if any(dig(each, "status.availableReplicas") or dig(each, "status.readyReplicas") for each in found):
        return None
    if not found:
        if not case.snapshot.is_whole(kinds.DEPLOYMENT, namespace):
            raise case.snapshot.lack(Scope("Deployment", namespace, name))
        if case.stack.config is None:
            return None
        return Finding(
            f"KAI's {name} has no Deployment in {namespace}, so {effect}.",
            fix=f"Read `kubectl logs -n {namespace} deployment/{OPERATOR}`, which should have created it.",
        )
    service = objects.name(found[0])
    own = [
        pod for pod in case.snapshot.seen(kinds.POD, namespace) if objects.labels(pod).get("app") == service
    ]
    return Finding(
        f"KAI's {service} is down, so {effect}.",
        [
            f"Deployment {namespace}/{service} has 0 of {dig(found[0], 'spec.replicas', 1)} replicas available.",
            *(f"Pod {objects.name(pod)}: {pods.trouble(pod) or 'Ready'}" for pod in own[:2]),
        ],
        f"Read `kubectl logs -n {namespace} deployment/{service}` and its events, then run site.yml.",
    )
