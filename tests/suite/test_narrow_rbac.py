"""The suite under the ServiceAccount of charts/gpu-conformance, installed with plain Helm."""

import pytest
import yaml

from aliquot.cluster.admission import dry_run, fraction_pod
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.suite.pods import manifests
from aliquot.suite.pods.manifests import NAMESPACE
from tests.lab.driver import eventually
from tests.shared_labs import NV_FRACTIONS
from tests.suite.full_run import expected_outcomes, not_passed
from tests.suite.support import ROOT, only, site_of

pytestmark = pytest.mark.lab(NV_FRACTIONS)

CHART = ROOT / "charts" / "gpu-conformance"
CLUSTER_ROLE = kinds.Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", False)
ROLE = kinds.Kind("rbac.authorization.k8s.io/v1", "Role", "roles", True)
AUDITORS = {"kind": "Group", "name": "system:serviceaccounts:default"}


@pytest.fixture(scope="module")
def site(lab_pool):
    with lab_pool.borrow(NV_FRACTIONS) as lab, site_of(lab) as site:
        values = {"sharingMode": "NvFractions", "optIn": {"reclaim": True}, "subjects": [AUDITORS]}
        site.driver.helm("install", "conformance", CHART, "--values", "-", values=values)
        yield site


@pytest.fixture(scope="module")
def as_service_account(site):
    """The inventory variable with which a run has the ServiceAccount's rights and no others."""
    return {"aliquot_kubeconfig": str(kubeconfig_of(site, NAMESPACE, NAMESPACE))}


def kubeconfig_of(site, namespace, account):
    path = f"{kinds.SERVICE_ACCOUNT.path(namespace, account)}/token"
    token = site.driver.request("POST", path, {"spec": {"expirationSeconds": 3600}})["status"]["token"]
    kubeconfig = yaml.safe_load(site.lab.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": token}
    (file := site.lab.directory / f"service-account-{account}").write_text(yaml.safe_dump(kubeconfig))
    return file


def is_allowed(site, verb, resource, namespace=None, group="", **more):
    attributes = {"verb": verb, "resource": resource, "namespace": namespace, "group": group, **more}
    spec = {"user": f"system:serviceaccount:{NAMESPACE}:{NAMESPACE}", "resourceAttributes": attributes}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}
    return site.cluster.create(review)["status"]["allowed"]


@pytest.mark.lasts(140)
def test_the_full_suite_is_conformant_and_keeps_the_charts_namespace(site, as_service_account):
    writes = site.writes()

    result = site.conform("--opt-in=reclaim", **as_service_account)

    assert (result.status, result.report["scope"]["enforcement_proved"]) == (0, True)
    assert result.having("passed") >= {"scheduling.reclaim", "memory.metrics", "stack.webhooks"}
    without_opt_in = not_passed(result.report) | {"scheduling.reclaim": "not_applicable"}
    assert without_opt_in == expected_outcomes("NvFractions")
    assert (site.writes(), site.leftovers()) == (writes, [NAMESPACE])


def test_it_stores_a_proof_that_a_later_run_relies_on(site, as_service_account):
    site.conform(*only("memory.past-share"), **as_service_account)

    later = site.conform("--profile=read-only", *only("coverage.*"), **as_service_account)

    assert later.status == 0
    assert {node["state"] for node in later.report["coverage"]["nodes"].values()} == {"proved"}


def test_it_finds_the_cause_of_a_lost_cap(site, as_service_account):
    site.lab.inject("memory-accounting-off")
    try:
        result = site.conform(*only("memory.past-share"), **as_service_account)
    finally:
        site.lab.clear_faults()
        site.conform(*only("memory.past-share"), **as_service_account)  # or the failure would stand

    assert [(cause["id"], cause["exposed"]) for cause in result.report["causes"]] == [("accounting-off", {})]


def test_it_can_touch_nothing_of_a_tenant(site):
    queues = {"resource": "queues", "group": kinds.QUEUE.group}
    assert is_allowed(site, "delete", "pods", NAMESPACE)
    assert is_allowed(site, "get", "pods", "gpu-operator", subresource="proxy")
    assert all(is_allowed(site, "patch", name=name, **queues) for name in manifests.QUEUES)
    assert not any(
        [
            is_allowed(site, "delete", "pods", "default"),
            is_allowed(site, "create", "pods", "default", subresource="eviction"),
            is_allowed(site, "create", "pods", "default", subresource="exec"),
            is_allowed(site, "get", "pods", "default", subresource="proxy"),
            is_allowed(site, "get", "secrets", NAMESPACE),
            is_allowed(site, "get", "configmaps", "default", name="settings"),
            is_allowed(site, "patch", "configmaps", "aliquot-system", name="aliquot-cluster"),
            is_allowed(site, "patch", "nodes"),
            is_allowed(site, "patch", "namespaces", name=NAMESPACE),
            is_allowed(site, "patch", name="default-queue", **queues),
        ]
    )


@pytest.mark.parametrize(
    "account", [(NAMESPACE, NAMESPACE), ("default", "default")], ids=["own", "in-a-group"]
)
def test_outside_its_namespace_a_subject_can_create_a_pod_only_as_a_dry_run(site, account):
    pod = fraction_pod("default", "python", {"gpu-fraction": "0.5"}, "kai-scheduler")
    context = yaml.safe_load(site.lab.kubeconfig.read_text())["contexts"][0]["name"]

    def is_refused():
        try:
            client.create(pod)
        except ApiError as error:
            return f"{NAMESPACE}-dry-runs" in error.message
        site.cluster.delete(kinds.POD, pod["metadata"]["name"], "default", grace_seconds=0)
        return False  # The API server takes a moment to load a new policy.

    with Cluster(context, kubeconfig_of(site, *account)) as client:
        eventually(is_refused, seconds=20)
        assert dry_run(client, pod).pod


@pytest.mark.parametrize(
    ("kind", "resource", "verb", "untested"),
    [
        (ROLE, "configmaps", "create", {"memory.past-share"}),
        (ROLE, "pods/log", "get", {"memory.past-share"}),
        (ROLE, "leases", "create", {"memory.past-share"}),
        (CLUSTER_ROLE, "pods", "list", {"stack.versions", "audit.caps", "memory.past-share"}),
        (CLUSTER_ROLE, "deployments", "list", {"stack.services"}),
    ],
)
def test_without_a_permission_checks_are_untested_not_failed(
    site, as_service_account, kind, resource, verb, untested
):
    rules = site.cluster.get(kind, NAMESPACE, NAMESPACE)["rules"]
    site.cluster.patch(
        kind, NAMESPACE, {"rules": [rule for rule in rules if resource not in rule["resources"]]}, NAMESPACE
    )
    name, _, part = resource.partition("/")
    group = next(rule["apiGroups"][0] for rule in rules if resource in rule["resources"])
    try:
        eventually(lambda: not is_allowed(site, verb, name, NAMESPACE, group, subresource=part))
        result = site.conform(
            *only("stack.*", "admission.*", "audit.*", "memory.past-share"), **as_service_account
        )
    finally:
        site.cluster.patch(kind, NAMESPACE, {"rules": rules}, NAMESPACE)
        eventually(lambda: is_allowed(site, verb, name, NAMESPACE, group, subresource=part))

    assert (result.status, result.having("failed")) == (10, set())
    assert result.having("untested") >= untested
    assert "is forbidden" in result.output
