"""Our charts under plain Helm, and the pool policy as a real API server evaluates it."""

import json
import subprocess

import pytest
import yaml

from aliquot.deploy.plan.prerequisites import namespace
from aliquot.kube import ApiError, kinds
from aliquot.resources import CHARTS
from aliquot.suite.pods.manifests import RUN_LABEL
from aliquot.util.merge import merge
from aliquot.util.trees import dig
from aliquot_lab.lifecycle import NodeShape
from tests.deploy.support import crd, running_site
from tests.lab.driver import eventually

CHART = CHARTS / "gpu-pools"
EXAMPLE = yaml.safe_load((CHART / "example.yaml").read_text())
TYPE = "example.dev/node-type"
STACK = (
    "gpu-operator",
    "kai-resource-reservation",
    "kai-scale-adjust",
    "aliquot-system",
    "aliquot-conformance",
)
HALF = {"gpu-fraction": "0.5"}
IGNORE = {"kai-resource-isolator.io/webhook": "ignore"}
NO_POOL, SLICES, FRACTION, OPTS_OUT = "names no pool", "more than one slice", "puts a fraction", "opts out"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab"), nodes=[NodeShape("cpu-1")]) as site:
        for name, labels in {**dict.fromkeys(STACK, None), "ignored": IGNORE}.items():
            site.cluster.create(namespace(name, labels))
        for kind in (kinds.NODE_POOL, kinds.NODE_OVERLAY, kinds.QUEUE):
            site.cluster.create(
                crd(kind.group, kind.kind, kind.plural, version=kind.api_version.split("/")[1])
            )
            eventually(lambda kind=kind: site.cluster.snapshot(kind)[1])
        eventually(lambda: site.cluster.get(kinds.SERVICE_ACCOUNT, "default", "ignored"))
        yield site


def install(site, values=EXAMPLE):
    """Give the chart's release these values, unless it has them."""
    if getattr(site, "pool_values", None) != values:
        site.helm("upgrade", "--install", "pools", CHART, "--reset-values", "--values=-", values=values)
        site.pool_values = values


def pod(pool=None, *, gpus=(), init=(), annotations=None, labels=None, where="default", terms=None):
    def containers(prefix, amounts):
        return [
            {"name": f"{prefix}{index}", "image": "x", "resources": {"limits": {"nvidia.com/gpu": amount}}}
            for index, amount in enumerate(amounts)
        ]

    spec = {"containers": [{"name": "plain", "image": "x"}, *containers("c", gpus)]}
    spec |= {"initContainers": containers("i", init), "nodeSelector": {TYPE: f"gpu-{pool}"} if pool else None}
    if terms:
        required = {"nodeSelectorTerms": [{"matchExpressions": [term]} for term in terms]}
        spec["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    metadata = {"name": "trial", "namespace": where, "annotations": annotations, "labels": labels}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def among(*pools, operator="In"):
    return {"key": TYPE, "operator": operator, "values": [f"gpu-{pool}" for pool in pools]}


def answer(site, manifest, *, dry_run=True):
    try:
        site.cluster.create(manifest, dry_run=dry_run)
    except ApiError as error:
        return error.message
    return None


@pytest.fixture
def refusing(site):
    """Return the lab with the example's policy in force, whatever an earlier test has installed."""
    install(site)
    eventually(lambda: NO_POOL in (answer(site, pod(gpus=[1])) or ""))
    return site


ALLOWED = {
    "no-gpu": pod(),
    "zero-gpus": pod(gpus=[0]),
    "whole-gpus": pod("whole", gpus=[4, 1]),
    "one-slice": pod("sliced", gpus=[1]),
    "a-slice-that-an-init-container-hands-on": pod("sliced", gpus=["1000m"], init=[1]),
    "a-fraction": pod("shared", annotations=HALF),
    "by-affinity": pod(annotations=HALF, terms=[among("shared")]),
    "by-either-of-two-terms": pod(gpus=[2], terms=[among("shared"), among("whole")]),
    "an-opt-out-with-no-fraction": pod("whole", gpus=[1], labels=IGNORE),
    "the-suites-dry-run": pod(annotations=HALF, labels={RUN_LABEL: "1"}),
    **{f"in-{name}": pod(gpus=[2], where=name) for name in STACK},
}
REFUSED = {
    "no-selector": (pod(gpus=[1]), NO_POOL),
    "a-fraction-with-no-selector": (pod(annotations={"gpu-memory": "2048"}), NO_POOL),
    "only-an-init-container": (pod(init=[1]), NO_POOL),
    "an-unknown-pool": (pod("hole", gpus=[1]), NO_POOL),
    "only-not-in": (pod(gpus=[1], terms=[among("sliced", operator="NotIn")]), NO_POOL),
    "one-open-term": (pod(gpus=[1], terms=[among("whole"), {"key": "zone", "operator": "Exists"}]), NO_POOL),
    "two-slices": (pod("sliced", gpus=[2]), SLICES),
    "two-containers-with-a-slice": (pod("sliced", gpus=[1, 1]), SLICES),
    "slices-by-affinity": (pod(gpus=[2], terms=[among("whole", "sliced")]), SLICES),
    "a-fraction-on-slices": (pod("sliced", annotations=HALF), FRACTION),
    "the-annotation": (
        pod("shared", annotations=HALF | {"kai-resource-isolator.io/inject": "False"}),
        OPTS_OUT,
    ),
    "the-pods-label": (pod("shared", annotations=HALF, labels=IGNORE), OPTS_OUT),
    "the-namespaces-label": (pod("shared", annotations=HALF, where="ignored"), OPTS_OUT),
    "keys-that-the-isolator-does-not-read": (
        pod("shared", annotations={"nvidia.com/container.plain.gpu-memory.request": "4Gi"}),
        "passes the enforcer by",
    ),
}


@pytest.mark.parametrize("name", ALLOWED)
def test_the_policy_allows(refusing, name):
    assert answer(refusing, ALLOWED[name]) is None


@pytest.mark.parametrize("name", REFUSED)
def test_the_policy_refuses(refusing, name):
    manifest, reason = REFUSED[name]
    assert reason in answer(refusing, manifest)


def test_the_suites_label_exempts_no_real_pod(refusing):
    assert NO_POOL in answer(refusing, ALLOWED["the-suites-dry-run"], dry_run=False)


def test_the_policy_passes_type_checking(refusing):
    status = eventually(lambda: refusing.cluster.get(kinds.ADMISSION_POLICY, "pools").get("status"))
    assert dig(status, "typeChecking.expressionWarnings", []) == []


def test_a_warning_lets_the_pod_in_and_off_is_silent(refusing):
    def said():
        kubectl = [refusing.lab.bin / "kubectl", f"--kubeconfig={refusing.lab.kubeconfig}"]
        command = [*kubectl, "create", "--dry-run=server", "--validate=false", "--filename=-"]
        done = subprocess.run(command, input=json.dumps(pod(gpus=[1])), capture_output=True, text=True)
        return done.returncode, done.stderr

    install(refusing, merge(EXAMPLE, {"policy": {"action": "warn"}}))
    eventually(lambda: (seen := said())[0] == 0 and "Warning: " in seen[1] and f"{TYPE}=gpu-whole" in seen[1])
    install(refusing, merge(EXAMPLE, {"policy": {"action": "off"}}))
    eventually(lambda: said() == (0, ""))


@pytest.mark.parametrize("kind", ["fractional", "time_sliced"])
def test_a_single_pool_needs_no_selector(site, kind):
    pool = {"name": "all", "kind": kind} | ({"replicas": 2} if kind == "time_sliced" else {})
    values = {"pools": [pool], "policy": {"action": "refuse", "sharingMode": "HamiCore"}}
    install(site, values)
    eventually(lambda: answer(site, pod(annotations=HALF, labels=IGNORE)) and not answer(site, pod(gpus=[1])))
    eventually(lambda: bool(answer(site, pod(gpus=[2]))) is (kind == "time_sliced"))


def test_the_tenancy_chart_installs_and_its_queues_outlive_it(site):
    values = {"queues": [{"name": "vision", "gpu": {"quota": 0.5}}]}
    site.helm("install", "teams", CHARTS / "gpu-tenancy", "--values=-", values=values)
    site.helm("uninstall", "teams")
    assert dig(site.cluster.get(kinds.QUEUE, "vision"), "spec.resources.gpu.quota") == 0.5
