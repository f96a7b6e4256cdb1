"""What each gate waits for, and what it accepts of a node outside its pools, decided on objects in memory."""

from types import SimpleNamespace

import pytest

from aliquot.cluster.admission import Admission
from aliquot.cluster.effective_spec import resolve_spec
from aliquot.cluster.facts import Facts
from aliquot.deploy.gates.enforcers import config_is_ready
from aliquot.deploy.gates.kai_scheduler import dependencies_are_met
from aliquot.deploy.gates.registry import GATES
from aliquot.deploy.gates.waiting import GateContext
from aliquot.kube import kinds


def with_conditions(spec=None, **conditions):
    entries = [
        {"type": kind, "status": status, "reason": reason, "message": "any words"}
        for kind, (status, reason) in conditions.items()
    ]
    return {"metadata": {}, "spec": spec or {}, "status": {"conditions": entries}}


def fractioning(reason, mpsd="PartiallyAvailable"):
    return with_conditions(
        Ready=(str(reason == "AllComponentsReady"), reason),
        FractiondReady=("True", "AllPodsReady"),
        MpsdReady=(str(mpsd == "AllPodsReady"), mpsd),
    )


def kai(mode="NvFractions", **spec):
    spec["global"] = {"gpuSharingMode": mode}
    return with_conditions(spec, DependenciesFulfilled=("False", "dependencies_missing"))


def context_with(by_kind):
    return GateContext(SimpleNamespace(get=lambda kind, _name: by_kind.get(kind)), None, None)


CONFIGS = [
    (fractioning("ComponentNotReady"), True),
    (fractioning("GPUOperatorNotReady"), True),
    (fractioning("GPUOperatorNotReady", mpsd="RolloutInProgress"), True),
    (fractioning("GPUOperatorNotReady", mpsd="AllPodsReady"), False),  # the ClusterPolicy is unreadable
    (fractioning("ComponentNotReady", mpsd="ReconcileError"), False),
    (fractioning("GPUOperandVersionUnsupported"), False),
]


@pytest.mark.parametrize(("config", "is_accepted"), CONFIGS)
def test_the_fractioning_gate_accepts_unready_pods_only_on_nodes_that_it_does_not_check(config, is_accepted):
    context = context_with({})
    assert (not list(config_is_ready(context, config, has_other_nodes=True))) == is_accepted
    assert bool(context.remarks) == is_accepted
    assert list(config_is_ready(context, config, has_other_nodes=False))


@pytest.mark.parametrize(
    ("config", "is_accepted"),
    [*CONFIGS, (None, False), (fractioning("AllComponentsReady", "AllPodsReady"), False)],
)
def test_kais_gate_reads_the_fractioning_config_and_not_its_own_message(config, is_accepted):
    context = context_with({kinds.FRACTIONING_CONFIG: config})
    assert (not list(dependencies_are_met(context, kai()))) == is_accepted
    assert bool(context.remarks) == is_accepted


def test_a_broken_node_hides_no_other_missing_dependency_of_kai():
    broken = {kinds.FRACTIONING_CONFIG: fractioning("ComponentNotReady")}
    monitored = kai(prometheus={"enabled": True})
    assert list(dependencies_are_met(context_with(broken), kai("HamiCore")))
    assert list(dependencies_are_met(context_with(broken), monitored))
    assert not list(dependencies_are_met(context_with(broken | {kinds.CRD: {"metadata": {}}}), monitored))


@pytest.mark.parametrize(
    ("status", "words", "by_kai", "by_policy"),
    [
        (403, 'admission webhook "admission.kai-scheduler.svc" denied the request: any words', True, False),
        (400, 'admission webhook "admission.example.com" denied the request: any words', False, True),
        (403, "a quota, a policy or RBAC, in words that nobody has seen", False, True),
        (422, "a policy, in words that nobody has seen", False, True),
        (500, "a webhook that is down, in words that nobody has seen", False, False),
        (403, 'pod rejected: RuntimeClass "nvidia" not found', False, False),
        (403, "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead", False, False),
        (
            422,
            'Pod "x" is invalid: spec.containers[0].volumeMounts[1].mountPath: must be unique',
            False,
            False,
        ),
        (403, 'serviceaccount "default" not found', False, False),
    ],
)
def test_a_refused_dry_run_is_attributed_to_a_policy_by_its_status(status, words, by_kai, by_policy):
    answer = Admission(None, words, status)
    assert (answer.is_refused_by_kai, answer.is_refused_by_policy) == (by_kai, by_policy)


def unmet_by(memory, gate):
    context = GateContext(memory.cluster, *resolve_spec(memory.spec(), Facts(memory.cluster)))
    with memory.writing_nothing():
        return list(GATES[gate].check(context))


@pytest.mark.parametrize(
    "gate", ["gpu_operator", "gpu_pools", "gpu_fractioning", "kai_scheduler", "sharing_mode"]
)
def test_a_healthy_stack_passes(memory, gate):
    assert unmet_by(memory.install(), gate) == []


def test_the_isolators_gate_needs_its_webhook_to_change_a_pod(memory):
    memory.install(sharing_mode="HamiCore")
    assert unmet_by(memory, "hami_isolator") == []
    memory.store.admission.append(lambda pod, _: pod["spec"].pop("volumes", None))
    (unmet,) = unmet_by(memory, "hami_isolator")
    assert (unmet.subject, [each["kind"] for each in unmet.suspects]) == ("a half-GPU pod (dry run)", ["Pod"])


@pytest.mark.parametrize(
    ("gate", "removed", "subject", "has_next_step"),
    [
        ("gpu_operator", (kinds.CLUSTER_POLICY, "cluster-policy"), "ClusterPolicy", False),
        ("gpu_operator", (kinds.RUNTIME_CLASS, "nvidia"), "RuntimeClass nvidia", False),
        ("gpu_fractioning", (kinds.FRACTIONING_CONFIG, "default"), "GpuFractioningConfig default", True),
        ("kai_scheduler", (kinds.KAI_CONFIG, "kai-config"), "Config kai-config", True),
        (
            "kai_scheduler",
            (kinds.DEPLOYMENT, "binder", "kai-scheduler"),
            "Deployment kai-scheduler/binder",
            False,
        ),
        (
            "kai_scheduler",
            (kinds.VALIDATING_WEBHOOKS, "kai-queue-validation-v2"),
            "ValidatingWebhookConfiguration kai-queue-validation-v2",
            False,
        ),
    ],
)
def test_a_missing_object_is_the_only_unmet_condition(memory, gate, removed, subject, has_next_step):
    memory.install().remove(*removed)
    (unmet,) = unmet_by(memory, gate)
    assert (unmet.subject, unmet.seen, bool(unmet.next_step)) == (subject, "none", has_next_step)


def test_a_node_is_blamed_for_its_lowest_unready_operand_alone(memory):
    memory.install()
    for pod in memory.cluster.list(kinds.POD, "gpu-operator"):
        if pod["metadata"]["name"].startswith("nvidia-") and "driver" not in pod["metadata"]["name"]:
            memory.remove(kinds.POD, pod["metadata"]["name"], "gpu-operator")
    (unmet,) = unmet_by(memory, "gpu_operator")
    assert (unmet.subject, unmet.seen) == ("node gpu-1", "no pod")
    assert [each["metadata"]["name"] for each in unmet.suspects] == ["nvidia-container-toolkit-daemonset"]


def test_why_a_deployment_cannot_create_pods_is_what_was_seen_and_not_a_next_step(memory):
    failure = {"type": "ReplicaFailure", "status": "True", "message": "any words"}
    status = {"availableReplicas": 0, "conditions": [failure]}
    memory.install().edit(kinds.DEPLOYMENT, "kai-operator", {"status": status}, "kai-scheduler")
    (unmet,) = unmet_by(memory, "kai_scheduler")
    assert (unmet.seen.endswith("any words"), unmet.next_step) == (True, "")
