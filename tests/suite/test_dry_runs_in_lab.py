"""The suite's dry runs, against a real API server with quotas and policies."""

from dataclasses import replace
from functools import partial

import pytest

from aliquot.cluster.admission import dry_run, fraction_pod
from aliquot.cluster.webhooks import WebhookRole, read_pod_webhooks
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.suite.next_pod.trials import Trials
from aliquot.upstream.object_names import POD_SECURITY_LABEL
from tests.lab.driver import eventually
from tests.shared_labs import HAMI_CORE
from tests.suite.support import only

pytestmark = pytest.mark.lab(HAMI_CORE)

ISOLATOR = "kai-resource-isolator-mutating"


def add_quota(site, namespace, hard):
    metadata = {"name": "full", "namespace": namespace}
    site.cluster.create(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}
    )
    path = kinds.RESOURCE_QUOTA.path(namespace, "full")
    status = {"hard": hard, "used": dict.fromkeys(hard, "0")}
    eventually(lambda: site.driver.request("PATCH", f"{path}/status", {"status": status}))


def add_namespace(site, name, labels=None):
    metadata = {"name": name, "labels": labels or {}}
    site.cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    eventually(lambda: site.cluster.get(kinds.SERVICE_ACCOUNT, "default", name))


def leave_out(site, kind, name, expression):
    """Give a configuration's webhook one more match condition."""
    (webhook,) = site.cluster.get(kind, name)["webhooks"]
    conditions = [*webhook.get("matchConditions", []), {"name": "others", "expression": expression}]
    site.cluster.patch(kind, name, {"webhooks": [webhook | {"matchConditions": conditions}]})


def test_quotas_and_policies_neither_fail_a_namespace_nor_hide_that_it_is_left_out(site):
    sound = ["open", "full", "limited", "baseline"]
    left_out = ["full-left-out", "limited-left-out", "baseline-left-out"]
    for name in (*sound, *left_out):
        add_namespace(site, name, {POD_SECURITY_LABEL: "baseline"} if "baseline" in name else None)
        if "full" in name:
            add_quota(site, name, {"pods": "0"})
        if "limited" in name:
            limits = {"limits": [{"type": "Container", "min": {"memory": "1Gi"}}]}
            metadata = {"name": "large", "namespace": name}
            site.cluster.create(
                {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": limits}
            )
    add_quota(site, "default", {"pods": "0"})
    leave_out(site, kinds.MUTATING_WEBHOOKS, ISOLATOR, "!request.namespace.endsWith('-left-out')")
    queues = [{"name": "team", "namespaces": [*sound, *left_out, "not-yet"]}]

    result = site.conform(*only("stack.mode", "stack.webhooks", "admission.*"), aliquot_queues=queues)

    assert (result.having("failed"), result.having("untested")) == ({"admission.next-pod"}, set())
    evidence = result["admission.next-pod"]["evidence"]
    assert (evidence["uncapped_namespaces"], evidence["not_tried"]) == (sorted(left_out), {})
    assert evidence["refused_after_webhooks"].keys() >= {"full", "limited", "baseline"}
    assert evidence["missing_namespaces"] == ["not-yet"]


def test_a_dry_run_shows_whether_each_of_kais_webhooks_sees_a_namespace(site):
    """KAI's operator would undo an edit of its webhooks, so the trials are only told that they are uncertain."""
    add_namespace(site, "full")
    for name in ("full", "kube-system"):
        add_quota(site, name, {"pods": "0"})
    webhooks = [
        replace(each, entry=each.entry | {"namespaceSelector": {}, "failurePolicy": "Ignore"})
        for each in read_pod_webhooks(site.cluster, "kai-scheduler")
    ]
    trials = Trials(partial(dry_run, site.cluster), lambda _: [], Mode.NV_FRACTIONS, webhooks)

    def try_in(name):
        pod = fraction_pod(name, "python", {"gpu-fraction": "0.5"}, "kai-scheduler")
        trial = trials.run(site.cluster.get(kinds.NAMESPACE, name), pod)
        return [role for role in WebhookRole if any(role in fault for fault in trial.faults)], trial.obstacle

    eventually(lambda: site.cluster.get(kinds.SERVICE_ACCOUNT, "default", "kube-system"))
    assert try_in("default") == try_in("full") == ([], None)
    assert try_in("kube-system") == ([WebhookRole.KAI_MUTATING, WebhookRole.KAI_VALIDATING], None)
