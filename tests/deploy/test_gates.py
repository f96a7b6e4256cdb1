"""What the gates bear of a node that they do not answer for, decided on objects in memory."""

from types import SimpleNamespace

import pytest

from aliquot.cluster.admission import Admission
from aliquot.deploy.gates.enforcers import config_is_ready
from aliquot.deploy.gates.kai_scheduler import dependencies_are_met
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


def look_at(by_kind):
    return GateContext(SimpleNamespace(get=lambda kind, _name: by_kind.get(kind)), None, None)


CONFIGS = [
    (fractioning("ComponentNotReady"), True),
    (fractioning("GPUOperatorNotReady"), True),
    (fractioning("GPUOperatorNotReady", mpsd="RolloutInProgress"), True),
    (fractioning("GPUOperatorNotReady", mpsd="AllPodsReady"), False),  # the ClusterPolicy is unreadable
    (fractioning("ComponentNotReady", mpsd="ReconcileError"), False),
    (fractioning("GPUOperandVersionUnsupported"), False),
]


@pytest.mark.parametrize(("config", "is_borne"), CONFIGS)
def test_the_fractioning_gate_bears_unready_pods_only_on_nodes_that_it_does_not_judge(config, is_borne):
    look = look_at({})
    assert (not list(config_is_ready(look, config, has_other_nodes=True))) == is_borne
    assert bool(look.remarks) == is_borne
    assert list(config_is_ready(look, config, has_other_nodes=False))


@pytest.mark.parametrize(
    ("config", "is_borne"),
    [*CONFIGS, (None, False), (fractioning("AllComponentsReady", "AllPodsReady"), False)],
)
def test_kais_gate_reads_the_fractioning_config_and_not_its_own_message(config, is_borne):
    look = look_at({kinds.FRACTIONING_CONFIG: config})
    assert (not list(dependencies_are_met(look, kai()))) == is_borne
    assert bool(look.remarks) == is_borne


def test_a_broken_node_hides_no_other_missing_dependency_of_kai():
    broken = {kinds.FRACTIONING_CONFIG: fractioning("ComponentNotReady")}
    monitored = kai(prometheus={"enabled": True})
    assert list(dependencies_are_met(look_at(broken), kai("HamiCore")))
    assert list(dependencies_are_met(look_at(broken), monitored))
    assert not list(dependencies_are_met(look_at(broken | {kinds.CRD: {"metadata": {}}}), monitored))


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
def test_a_refused_dry_run_is_put_down_to_a_policy_by_its_status(status, words, by_kai, by_policy):
    answer = Admission(None, words, status)
    assert (answer.is_refused_by_kai, answer.is_refused_by_policy) == (by_kai, by_policy)
