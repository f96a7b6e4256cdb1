"""The next pod's verdict, from the webhooks' configuration and from the answers to dry runs."""

from types import SimpleNamespace

import pytest

from aliquot.cluster.admission import Admission, fraction_pod
from aliquot.cluster.webhooks import WebhookRole, read_pod_webhooks
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.suite.next_pod.samples import MOST_WORKLOADS, Sampler
from aliquot.suite.next_pod.trials import Trial, Trials
from aliquot.suite.outcomes import CheckResult, conclude
from conformance.admission import test_next_pod as next_pod
from tests.naming import names

RULE = {"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
KAI = {
    "name": "admission.kai-scheduler.svc",
    "rules": [RULE],
    "failurePolicy": "Fail",
    "matchConditions": [{"expression": "object.spec.schedulerName == 'kai-scheduler'"}],
}
ISOLATOR = {"name": "vgpu.lib.kai-resource-isolator.io", "rules": [RULE], "failurePolicy": "Ignore"}
TEAM = {"metadata": {"name": "team", "labels": {"tier": "gold"}}}
POD = fraction_pod("team", "python", {"gpu-fraction": "0.5"}, "kai-scheduler")
MOUNTED = POD | {"spec": POD["spec"] | {"volumes": [{"name": "kai-resource-isolator-vgpu"}]}}


def without(key, value):
    return {"matchExpressions": [{"key": key, "operator": "NotIn", "values": [value]}]}


def webhooks(mutating=None, validating=None, isolator=None):
    """Return the stack's webhooks, with these changes to their entries."""
    entries = {
        kinds.MUTATING_WEBHOOKS: {"kai-m": KAI | (mutating or {}), "hami": ISOLATOR | (isolator or {})},
        kinds.VALIDATING_WEBHOOKS: {
            "kai-v": KAI | (validating or {}),
            "other": KAI | {"name": "example.com"},
        },
    }

    def listed(kind):
        return [{"metadata": {"name": name}, "webhooks": [each]} for name, each in entries[kind].items()]

    return read_pod_webhooks(SimpleNamespace(list=listed), "kai-scheduler")


def trial(answer, found=None, cap_faults=()):
    return Trials(lambda _: answer, lambda _: cap_faults, Mode.HAMI_CORE, found or webhooks()).run(TEAM, POD)


def test_a_pod_that_every_webhook_handles_has_no_fault():
    assert trial(Admission(MOUNTED)) == Trial()


def test_the_admitted_pod_is_judged():
    assert trial(Admission(MOUNTED), cap_faults=["no limit"]).faults == ["no limit"]


@pytest.mark.parametrize("part", ["mutating", "validating", "isolator"])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"namespaceSelector": without("tier", "gold")}, ("namespaceSelector", "tier")),
        ({"namespaceSelector": {"matchLabels": {"gpus": "yes"}}}, ("namespaceSelector", "gpus")),
        ({"objectSelector": {"matchLabels": {"managed": "yes"}}}, ("objectSelector", "managed")),
        ({"rules": [RULE | {"operations": ["UPDATE"]}]}, ("registered",)),
        ({"rules": [RULE | {"resources": ["pods/*"]}]}, ("registered",)),
        ({"rules": [RULE | {"scope": "Cluster"}]}, ("registered",)),
    ],
    ids=["namespace-out", "namespace-not-in", "pod-not-in", "update", "subresources", "scope"],
)
def test_a_webhook_that_leaves_the_pod_out_is_named_with_the_cause(part, change, named):
    (fault,) = trial(Admission(POD if part == "isolator" else MOUNTED), webhooks(**{part: change})).faults
    assert names(fault, part, *named), fault


def test_a_label_that_another_webhook_adds_counts_for_a_selector():
    labelled = MOUNTED | {"metadata": {"labels": {"managed": "yes"}}}
    found = webhooks(mutating={"objectSelector": {"matchLabels": {"managed": "yes"}}})
    assert trial(Admission(labelled), found).faults == []


@pytest.mark.parametrize(
    "answer",
    [
        Admission(None, 'pods is forbidden: User "ci" cannot create resource "pods"', 403),
        Admission(None, 'failed calling webhook "admission.kai-scheduler.svc"', 500),
    ],
    ids=["no-right", "webhook-down"],
)
def test_a_dry_run_that_reaches_no_validation_shows_nothing(answer):
    assert trial(answer) == Trial(obstacle=answer.refusal)


def test_a_proxy_that_comes_first_is_a_warning():
    spec = MOUNTED["spec"] | {"containers": [{"name": "proxy"}, *POD["spec"]["containers"]]}
    found = trial(Admission(MOUNTED | {"spec": spec}))
    assert found.faults == []
    assert names(*found.warnings, "proxy", "gpu-fraction-container-name")


@pytest.mark.parametrize(
    ("trials", "condition", "outcome", "warnings"),
    [
        ([Trial(), Trial(refusal="quota")], None, "passed", 0),
        ([Trial(), Trial(obstacle="no right")], None, "untested", 0),
        ([Trial(faults=["left out"]), Trial(obstacle="no right")], None, "failed", 0),
        ([Trial()], "request.namespace != 'elsewhere'", "passed", 0),
        ([Trial()], "!has(object.spec.hostNetwork)", "passed", 1),
        ([Trial()], "!request.userInfo.username.endsWith('job-controller')", "untested", 0),
        ([Trial()], "request.dryRun", "untested", 0),
    ],
)
def test_the_outcome(trials, condition, outcome, warnings):
    found = {f"team-{number}": {"a pod": each} for number, each in enumerate(trials)}
    hooks = webhooks(isolator={"matchConditions": [{"expression": condition}] if condition else []})
    result = CheckResult()

    conclude(result, lambda: next_pod.conclude(found, hooks, result))

    assert (result.outcome, len(result.evidence["warnings"])) == (outcome, warnings)


def tenant(name, minute, owner, **labels):
    metadata = {
        "name": name,
        "namespace": "team",
        "creationTimestamp": f"2026-01-01T00:{minute:02}:00Z",
        "labels": labels | {"runai-gpu-group": "g"},
        "annotations": {"gpu-memory": "4096", "runai/shared-gpu-configmap": "c"},
        "ownerReferences": [{"uid": owner, "controller": True, "blockOwnerDeletion": True}],
    }
    container = {"name": "app", "image": f"{name}:1", "volumeMounts": [{"mountPath": "/etc/ld.so.preload"}]}
    return {"metadata": metadata, "spec": {"containers": [container]}}


def samples_of(tenants, found, **options):
    return [
        each.manifest for each in Sampler("probe", "kai", found, {}, **options).samples("team", {}, tenants)
    ]


def test_an_old_workload_that_a_selector_treats_differently_is_imitated():
    tenants = [tenant(f"w{owner}-{copy}", 10 + owner, str(owner)) for owner in range(20) for copy in range(3)]
    found = webhooks(isolator={"objectSelector": without("app", "legacy")})

    samples = samples_of([*tenants, tenant("old", 0, "old", app="legacy")], found)

    assert len(samples) == 2 + MOST_WORKLOADS + 1
    assert samples[-1]["metadata"]["labels"] == {"app": "legacy"}
    assert WebhookRole.ISOLATOR in {each.role for each in found if each.why_not_selected(TEAM, samples[-1])}


def test_an_imitation_has_nothing_that_admission_gave_the_tenant():
    *_, sample = samples_of([tenant("trainer", 0, "job")], webhooks())

    (container,) = sample["spec"]["containers"]
    assert (container["image"], container.get("volumeMounts")) == ("trainer:1", None)
    assert sample["metadata"]["annotations"].keys() == {"gpu-memory", "gpu-fraction-container-name"}
    assert sample["metadata"]["ownerReferences"] == [
        {"uid": "job", "controller": True, "blockOwnerDeletion": False}
    ]


@pytest.mark.parametrize(("with_sidecar", "most"), [(False, 1), (True, 2)])
def test_a_sidecar_is_tried_only_where_kai_is_meant_to_block_it(with_sidecar, most):
    samples = samples_of([], [], with_sidecar=with_sidecar)
    assert max(len(each["spec"]["containers"]) for each in samples) == most
