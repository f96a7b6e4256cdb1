"""`aliquot fit` works through a real API server: its dry runs, its RBAC, its policies and its quotas."""

import json
import subprocess

import pytest
import yaml

from aliquot.helm.manifests import parse_manifests
from aliquot.kube import Cluster, kinds
from aliquot.resources import ROOT
from aliquot.util.trees import dig
from tests.deploy.support import kubeconfig_of
from tests.fit.labs import Stage, in_default, named
from tests.fit.support import QUEUE, custom, mounting_secret, pod, template, workload
from tests.lab.driver import eventually
from tests.shared_labs import HAMI_CORE, NV_FRACTIONS

pytestmark = pytest.mark.lab(NV_FRACTIONS)

RBAC = "rbac.authorization.k8s.io"
ROLE_BINDING = kinds.Kind(f"{RBAC}/v1", "RoleBinding", "rolebindings", True)


@pytest.fixture
def stage(lab):
    with Cluster("lab", lab.kubeconfig) as cluster:
        made = Stage(lab, cluster)
        made.queue(quota=2)
        yield made


def fit(stage, *items, **options):
    """Return the exit code, and the answer for the last workload."""
    code, answer = stage.fit(*map(in_default, items), **options)
    return code, answer["workloads"][-1]


def tenant(stage, name, role="edit", rules=()):
    """Return the kubeconfig of a user who has this role in the namespace `default`, and these rules elsewhere."""
    path = kubeconfig_of(stage, name, list(rules))
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
    reference = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    stage.create(ROLE_BINDING, name, "default", roleRef=reference, subjects=subjects)
    with Cluster("lab", path) as own:
        eventually(lambda: own.may("list", "", "pods", "default"))
    return path


def test_a_tenant_gets_what_its_rights_show_and_nothing_is_stored(stage, tmp_path):
    own = tenant(stage, "tenant")
    reader = tenant(
        stage, "reader", rules=yaml.safe_load((ROOT / "examples/fit-reader.yaml").read_text())["rules"]
    )
    viewer = tenant(
        stage, "viewer", "view", yaml.safe_load((ROOT / "examples/fit-reader.yaml").read_text())["rules"]
    )
    exact = workload("Deployment", template({"gpu-memory": "4096"}), replicas=2)
    before = stage.lab.audit_log.stat().st_size

    code, answer = fit(stage, exact, kubeconfig=own)
    assert (code, answer["outcome"], answer["admitted"], answer["queue_allows"]) == (
        10,
        "unknown",
        True,
        "unknown",
    )
    assert [(each["model"], each["limit_mib"]) for each in answer["templates"][0]["models"]] == [(None, 4096)]
    assert fit(stage, exact, kubeconfig=own, options=["--require=admitted"])[0] == 0
    for request, cause in (
        ({"gpu-fraction": "50%"}, "request-invalid"),
        ({"gpu_fraction": "0.5"}, "request-misspelt"),
    ):
        code, answer = fit(stage, pod(request), kubeconfig=own)
        assert (code, named(answer)[0]) == (1, cause)

    code, whole = stage.fit(in_default(exact), kubeconfig=reader, options=["--save", tmp_path / "saved.json"])
    assert (code, whole["outcome"], whole["not_seen"]) == (0, "start", [])
    code, answer = fit(stage, exact, kubeconfig=viewer)
    assert (code, answer["admitted"], answer["queue_allows"]) == (10, None, "now")

    written = [json.loads(line) for line in stage.lab.audit_log.read_bytes()[before:].splitlines()]
    tenants = [each["requestURI"] for each in written if ":default:" in each["user"]["username"]]
    assert tenants
    assert [uri for uri in tenants if "dryRun=All" not in uri and "accessreviews" not in uri] == []


def test_what_only_the_api_server_knows(stage):
    secret = mounting_secret("keys")
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "own"}}
    keys = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}}
    mounting = template(
        containers=[{"name": "a", "image": "a", "volumeMounts": [{"name": "data", "mountPath": "/d"}]}]
    )
    claim = {
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    cases = [
        ([pod(**secret)], ["volume-source-missing"]),
        ([pod(volumes=secret["volumes"])], []),
        ([keys, pod(**secret)], []),
        ([pod(serviceAccountName="own")], ["pod-refused"]),
        ([account, pod(serviceAccountName="own")], []),
        ([pod(nodeSelectr={"a": "b"})], ["pod-refused"]),
        ([pod({"gpu-fraction": 0.5})], ["value-not-quoted"]),
        ([workload("StatefulSet", mounting, volumeClaimTemplates=[claim])], []),
        ([custom("example.dev/v1", "Sweep", template=template())], ["pod-refused"]),
    ]

    answers = [fit(stage, *items)[1] for items, _ in cases]

    assert [(each["outcome"], named(each)) for each in answers] == [
        ("never" if ids else "start", ids) for _, ids in cases
    ]


@pytest.mark.soak
def test_a_deployment_that_fills_its_quota_can_be_applied_again(stage):
    item = in_default(workload("Deployment", template({}, gpus=1), replicas=2))
    stage.create(kinds.RESOURCE_QUOTA, "gpus", "default", spec={"hard": {"requests.nvidia.com/gpu": "2"}})
    eventually(lambda: dig(stage.cluster.get(kinds.RESOURCE_QUOTA, "gpus", "default"), "status.used"))
    stage.cluster.create(item)
    eventually(lambda: stage.running("default") == 2 and stage.booked("vision") == "2")

    code, again = fit(stage, item)
    other = fit(stage, pod({}, gpus=1))[1]

    assert (code, again["outcome"], again["replaces"], named(again)) == (
        0,
        "start",
        2,
        ["rollout-needs-room"],
    )
    assert again["admitted"]
    assert (other["outcome"], other["admitted"], "resource-quota" in named(other)) == ("wait", False, True)


@pytest.mark.soak
@pytest.mark.spoils_lab
@pytest.mark.parametrize(
    ("action", "outcome", "cause"), [("warn", "start", "admission-warning"), ("deny", "never", "pod-refused")]
)
def test_the_queue_binding_shows_for_every_kind_of_workload(stage, action, outcome, cause):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    names = {"plural": "sweeps", "kind": "Sweep"}
    stage.create(
        kinds.CRD,
        "sweeps.example.dev",
        spec={"group": "example.dev", "scope": "Namespaced", "names": names, "versions": versions},
    )
    stage.queue("audio")
    stage.cluster.patch(
        kinds.NAMESPACE, "default", {"metadata": {"labels": {"queue.aliquot.dev/vision": "true"}}}
    )
    chart = [
        stage.lab.bin / "helm",
        "template",
        "t",
        ROOT / "charts/gpu-tenancy",
        f"--set=binding.action={action}",
    ]
    for item in parse_manifests(subprocess.check_output(chart)):
        stage.cluster.create(item)
    foreign = [
        pod(queue="audio"),
        workload("Deployment", template(queue=None), labels={QUEUE: "audio"}),
        custom("example.dev/v1", "Sweep", labels={QUEUE: "audio"}, template=template(queue=None)),
    ]
    eventually(lambda: named(fit(stage, foreign[0])[1]))

    for item in foreign:
        answer = fit(stage, item)[1]
        assert (answer["outcome"], named(answer)) == (outcome, [cause])
        assert "vision" in str(answer["problems"] + answer["warnings"])
    assert named(fit(stage, workload("Deployment", template(queue=None), labels={QUEUE: "vision"}))[1]) == []


@pytest.mark.soak
@pytest.mark.lab(HAMI_CORE)
def test_a_tenant_learns_the_mode_from_a_dry_run_and_that_it_opted_out(stage):
    manifest = in_default(pod({"gpu-fraction": "0.5", "kai-resource-isolator.io/inject": "false"}))

    code, answer = stage.fit(manifest, kubeconfig=tenant(stage, "tenant"))

    assert (code, answer["mode"], named(answer["workloads"][0])) == (1, "HamiCore", ["not-capped"])
