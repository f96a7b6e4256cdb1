"""The pool policy, our charts under plain Helm and the pools' preflight rules, on a bare API server."""

import json
import subprocess

import pytest

from aliquot.deploy.gates import gpu_pools
from aliquot.deploy.gates.waiting import GateContext
from aliquot.deploy.plan.prerequisites import namespace
from aliquot.errors import RefusedError
from aliquot.kube import ApiError, kinds
from aliquot.resources import CHARTS
from aliquot.suite.pods.manifests import RUN_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.values import time_slicing
from aliquot.values.time_slicing import PROFILE_LABEL
from aliquot_lab.lifecycle import NodeShape
from tests.deploy.support import crd, node, running_site
from tests.lab.driver import eventually

CHART = CHARTS / "gpu-pools"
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
DEV = {"name": "dev", "kind": "time_sliced", "selector": {"pool": "dev"}, "replicas": 4, "autoscaled": True}
SCALED = DEV | {"karpenter": {"gpu_counts": [1]}}
OURS = {PROFILE_LABEL: "aliquot-time-sliced-4"}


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


def install(site, *settings):
    site.helm("upgrade", "--install", "pools", CHART, f"--values={CHART / 'example.yaml'}", *settings)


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


@pytest.fixture(scope="module")
def refusing(site):
    install(site)
    eventually(lambda: answer(site, pod(gpus=[1])))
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

    install(refusing, "--set=policy.action=warn")
    eventually(lambda: (seen := said())[0] == 0 and "Warning: " in seen[1] and f"{TYPE}=gpu-whole" in seen[1])
    install(refusing, "--set=policy.action=off")
    eventually(lambda: said() == (0, ""))


@pytest.mark.parametrize("kind", ["fractional", "time_sliced"])
def test_a_single_pool_needs_no_selector(site, kind):
    pool = {"name": "all", "kind": kind} | ({"replicas": 2} if kind == "time_sliced" else {})
    values = {"pools": [pool], "policy": {"action": "refuse", "sharingMode": "HamiCore"}}
    site.helm("upgrade", "--install", "pools", CHART, "--values=-", values=values)
    eventually(lambda: answer(site, pod(annotations=HALF, labels=IGNORE)) and not answer(site, pod(gpus=[1])))
    eventually(lambda: bool(answer(site, pod(gpus=[2]))) is (kind == "time_sliced"))
    site.helm("uninstall", "pools")


def test_the_tenancy_chart_installs_and_its_queues_outlive_it(site):
    values = {"queues": [{"name": "vision", "gpu": {"quota": 0.5}}]}
    site.helm("install", "teams", CHARTS / "gpu-tenancy", "--values=-", values=values)
    site.helm("uninstall", "teams")
    assert dig(site.cluster.get(kinds.QUEUE, "vision"), "spec.resources.gpu.quota") == 0.5


def node_pool(labels, requirements=()):
    template = {"metadata": {"labels": labels}, "spec": {"requirements": list(requirements)}}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "np"},
        "spec": {"template": template},
    }


def profiles(text):
    metadata = {"name": "mine", "namespace": "gpu-operator"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"quarters": text}}


def findings(site, manifests, **variables):
    site.declare(**variables)
    with site.having(*manifests):
        try:
            return "\n".join(site.preflight()[1].remarks)
        except RefusedError as refusal:
            return f"refused: {refusal}"


IN_DEV = {"pool": "dev"}
SLICED = {"labels": IN_DEV | {"nvidia.com/gpu.count": "1"}, "allocatable": {"nvidia.com/gpu": "4"}}
MINE = {"gpu_operator_values": {"devicePlugin": {"config": {"name": "mine"}}}}
UNSLICED = {"name": "dev", "selector": IN_DEV, "autoscaled": True}
BLOCKED = {
    "no-profile-label": ([node_pool(IN_DEV)], [SCALED], {}, "the NodePool np has no profile label"),
    "an-old-profile-label": (
        [node_pool(OURS, [{"key": "pool", "operator": "In", "values": ["dev"]}])],
        [SCALED | {"replicas": 8}],
        {},
        f"Put {PROFILE_LABEL}: aliquot-time-sliced-8 in",
    ),
    "no-overlay": ([node_pool(IN_DEV | OURS)], [DEV], {}, "would launch a GPU for each pod"),
    "slices-for-fractions": (
        [node_pool(IN_DEV | OURS)],
        [UNSLICED | {"kind": "fractional"}],
        {},
        "but the pool is fractional",
    ),
    "a-sliced-fractional-node": (
        [node("n", **SLICED)],
        [UNSLICED | {"kind": "fractional"}],
        {},
        "[double-sharing]",
    ),
    "no-count-label": (
        [],
        [DEV | {"karpenter": {"gpu_counts": [1, 2]}}],
        {"platform": "auto"},
        "needs a gpu_count_label",
    ),
    "a-foreign-profile": (
        [node("n", labels=IN_DEV | {PROFILE_LABEL: "mps"})],
        [DEV],
        {},
        "selects the profile mps",
    ),
    "a-missing-profile": (
        [profiles("")],
        [DEV],
        MINE,
        "aliquot-time-sliced-4 in ConfigMap gpu-operator/mine is",
    ),
    "other-replicas": (
        [profiles(time_slicing.profile_text(2))],
        [DEV | {"profile": "quarters"}],
        MINE,
        "has 2 replicas",
    ),
}


@pytest.mark.parametrize("name", BLOCKED)
def test_preflight_refuses(site, name):
    manifests, pools, variables, expected = BLOCKED[name]
    text = findings(site, manifests, pools=pools, **variables)
    assert text.startswith("refused: preflight found 1 blocker")
    assert expected in text


def test_preflight_passes_a_pool_that_is_set_up_right(site):
    own = [node_pool(IN_DEV | {PROFILE_LABEL: "quarters"}), profiles(time_slicing.profile_text(4))]
    assert "pool dev" not in findings(site, own, pools=[SCALED | {"profile": "quarters"}], **MINE).lower()


@pytest.mark.parametrize(("limit", "is_warned"), [(0, False), (2, True), ("4", False)])
def test_a_gpu_limit_below_the_slices_of_one_node_is_a_warning(site, limit, is_warned):
    limited = node_pool(IN_DEV | OURS)
    limited["spec"]["limits"] = {"nvidia.com/gpu": limit}

    text = findings(site, [limited], pools=[SCALED])
    assert (text.startswith("refused"), "which counts slices" in text) == (False, is_warned)


def test_a_sliced_node_in_an_exclusive_pool_is_a_warning(site):
    text = findings(site, [node("n", **SLICED)], pools=[UNSLICED | {"kind": "exclusive"}])
    assert text.startswith("[sliced-exclusive] pool dev: n: a pod that asks for a GPU gets a slice")


def test_the_gate_wants_gpus_times_replicas_and_an_overlay_that_karpenter_accepts(site):
    site.declare(pools=[SCALED])
    plan = site.preflight()[0]
    metadata = {"name": "ours", "labels": {"app.kubernetes.io/instance": "gpu-pools"}}
    conflict = {"type": "ValidationSucceeded", "status": "False", "reason": "Conflict"}
    overlay = {"apiVersion": kinds.NODE_OVERLAY.api_version, "kind": "NodeOverlay", "metadata": metadata}
    stuck = node("stuck", **SLICED | {"allocatable": {"nvidia.com/gpu": "1"}})

    with site.having(node("good", **SLICED), stuck, overlay | {"status": {"conditions": [conflict]}}):
        unmet = list(map(str, gpu_pools.gate(GateContext(site.cluster, plan.spec, plan.wiring))))

    assert unmet == [
        f"node {objects.name(stuck)}: expected 4 nvidia.com/gpu (1 GPU x 4 replicas); saw 1",
        "NodeOverlay ours: expected Karpenter to accept it; saw False, Conflict",
    ]
