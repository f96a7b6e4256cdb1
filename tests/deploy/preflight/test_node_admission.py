"""The rules about the admission taint, and what the gates and the values make of it."""

import pytest

from aliquot.cluster.effective_spec import resolve_spec
from aliquot.cluster.facts import Facts
from aliquot.cluster.node_admission import ADMITTER, AUTOSCALER_TAINT
from aliquot.deploy.gates.registry import GATES
from aliquot.deploy.gates.waiting import GateContext
from aliquot.errors import InputError
from aliquot.kube import kinds
from aliquot.model.finding import Level
from aliquot.model.spec import ADMISSION_TAINT as KEY
from aliquot.model.spec import SYSTEM_NAMESPACE
from tests.admission import TAINT, admission_node
from tests.deploy.support import node, workload
from tests.kube.api_faults.faults import Fault
from tests.kube.api_faults.proxy import proxy_for
from tests.naming import names

IN_POOL = {"pool": "shared"}
STATIC = {"name": "shared", "kind": "fractional", "selector": IN_POOL}
SCALED = STATIC | {"autoscaled": True}
ON = {"node_admission": True}


def node_pool(labels=IN_POOL, **template):
    spec = {"template": {"metadata": {"labels": labels}, "spec": template}}
    return {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "np"}, "spec": spec}


def admitter(available=1):
    deployment = workload("Deployment", SYSTEM_NAMESPACE, ADMITTER, creationTimestamp="2026-01-02T00:00:00Z")
    return deployment | {"status": {"availableReplicas": available}}


def autoscaler(*arguments):
    deployment = workload("Deployment", "kube-system", "ca-aws-cluster-autoscaler")
    deployment["spec"]["template"]["spec"]["containers"][0]["command"] = ["./cluster-autoscaler", *arguments]
    return deployment


def member(name, reason=None, *, tainted=False, born="2026-01-01T00:00:00Z"):
    found = admission_node(name, reason, tainted=tainted, labels=IN_POOL)
    found["metadata"]["creationTimestamp"] = born
    return found


def warnings(site):
    found = [each for each in site.findings() if each.id.startswith("admission-")]
    assert all(each.level is Level.WARNING for each in found)
    return found


ADMITTED = member("old", "Proved")
WITH_GPUS = [{"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": ["g6"]}]
CPU_NODE = node(
    "cpu-2", taints=[TAINT], labels={"nvidia.com/gpu.present": "no", "feature.node.kubernetes.io/x": "1"}
)
THEIR_NFD = workload("DaemonSet", "nfd", "nfd-worker")
NO_NFD = {"gpu_operator_values": {"nfd": {"enabled": False}}}
CASES = {
    "a startup taint": ([node_pool(startupTaints=[TAINT]), admitter()], SCALED, ON, None),
    "a lasting taint": ([node_pool(taints=[TAINT]), admitter()], SCALED, ON, "node-pools"),
    "a NodePool without it": ([node_pool(), admitter()], SCALED, ON, "node-pools"),
    "another effect": (
        [node_pool(startupTaints=[TAINT | {"effect": "NoExecute"}]), admitter()],
        SCALED,
        ON,
        "node-pools",
    ),
    "a GPU NodePool of the pool with no selector": (
        [node_pool({}, requirements=WITH_GPUS), admitter()],
        SCALED | {"selector": {}},
        ON,
        "node-pools",
    ),
    "a NodePool of CPU nodes": ([node_pool({}), ADMITTED], STATIC, ON, None),
    "a startup taint with admission off": ([node_pool(startupTaints=[TAINT])], SCALED, {}, "node-pools"),
    "no taint with admission off": ([node_pool(), member("old")], SCALED, {"platform": "aks"}, None),
    "a pool that declares it": ([ADMITTED], STATIC | {"taints": [{"key": KEY}]}, ON, "pool-taint"),
    "no node ever had it": ([member("old")], STATIC, ON, "taint-set"),
    "older nodes beside an admitted one": ([member("older"), ADMITTED, admitter()], STATIC, ON, None),
    "a node born open": (
        [ADMITTED, member("late", born="2026-01-03T00:00:00Z"), admitter()],
        STATIC,
        ON,
        "taint-set",
    ),
    "AKS, untried": (
        [admitter()],
        SCALED,
        ON | {"platform": "aks", "node_admission_taint": AUTOSCALER_TAINT},
        "taint-lifted",
    ),
    "AKS, with an admitted node": ([ADMITTED], STATIC, ON | {"platform": "aks"}, None),
    "AKS, with Karpenter": (
        [node_pool(startupTaints=[TAINT]), admitter()],
        SCALED,
        ON | {"platform": "aks"},
        None,
    ),
    "a tainted node with no GPU": ([ADMITTED, CPU_NODE, admitter()], STATIC, ON, "taint-lifted"),
    "a hidden autoscaler": ([admitter()], SCALED, ON | {"platform": "gke"}, "scale-up"),
    "the autoscaler's prefix": ([admitter()], SCALED, ON | {"node_admission_taint": AUTOSCALER_TAINT}, None),
    "the flag": ([admitter(), autoscaler(f"--startup-taint={KEY}")], SCALED, ON, None),
    "the old flag, in two words": ([admitter(), autoscaler("--ignore-taint", KEY)], SCALED, ON, None),
    "the flag for another key": ([admitter(), autoscaler(f"--startup-taint={KEY}x")], SCALED, ON, "scale-up"),
    "someone else's NFD": ([ADMITTED, THEIR_NFD], STATIC, ON | NO_NFD, "tolerated"),
    "a closed node and no admitter": ([member("new", tainted=True)], STATIC, ON, "admitter"),
    "an admitter that is down": ([node_pool(startupTaints=[TAINT]), admitter(0)], SCALED, ON, "admitter"),
    "an admitter that has never seen a closed node": (
        [member("new", tainted=True), admitter()],
        STATIC,
        ON,
        "admitter",
    ),
    "an admitter at work": ([member("new", "WaitingForStack", tainted=True), admitter()], STATIC, ON, None),
    "a node that has just joined": (
        [member("new", tainted=True, born="2999-01-01T00:00:00Z"), admitter()],
        STATIC,
        ON,
        None,
    ),
    "a quarantined node needs none": ([member("bad", "Quarantined", tainted=True)], STATIC, ON, None),
}


@pytest.mark.parametrize(("manifests", "pool", "variables", "rule"), CASES.values(), ids=CASES)
def test_each_mistake_gets_one_warning_that_names_the_taint(bare, manifests, pool, variables, rule):
    bare.add(*manifests)
    bare.declare(pools=[pool], **variables)

    found = warnings(bare)

    assert [each.id for each in found] == ([f"admission-{rule}"] if rule else [])
    assert all(
        variables.get("node_admission_taint", KEY) in each.message and each.next_step for each in found
    )


def test_a_taint_that_the_platform_will_not_let_go_is_found_by_a_dry_run(bare, tmp_path):
    bare.add(member("new", "Untested", tainted=True), admitter())
    bare.declare(pools=[STATIC], platform="aks", **ON)
    assert warnings(bare) == []
    refusal = b'{"kind": "Status", "code": 400, "message": "a webhook keeps this taint"}'
    webhook = Fault(lambda exchange: exchange.answer(400, refusal), "^PATCH /api/v1/nodes/new.*dryRun")

    with proxy_for(bare, tmp_path) as proxy, proxy.client() as client, proxy.failing(webhook):
        direct, bare.cluster = bare.cluster, client
        (found,) = warnings(bare)
        bare.cluster = direct

    assert found.id == "admission-taint-lifted"
    assert names(found.message, "new", "a webhook keeps this taint")
    assert "nodeInitializationTaints" in found.next_step


def test_a_cluster_whose_every_node_is_closed_has_no_place_for_the_controllers(site):
    for name in ("cpu-1", "gpu-1"):
        site.edit(kinds.NODE, name, {"spec": {"taints": [TAINT]}})
    site.declare(**ON)
    assert site.finding("admission-tolerated").level is Level.WARNING


def test_someone_elses_stack_must_tolerate_the_taint(site):
    site.install().declare(gpu_operator_ownership="verify", gpu_fractioning_ownership="verify", **ON)
    places = [each.message for each in warnings(site) if each.id == "admission-tolerated"]
    assert len(places) == 3
    assert names(" ".join(places), "ClusterPolicy", "GpuFractioningConfig", "DaemonSet")


@pytest.mark.parametrize("key", [KEY, AUTOSCALER_TAINT])
def test_a_closed_node_with_admission_off_is_not_told_to_join_the_pools_taints(bare, key):
    bare.add(node("new", taints=[TAINT | {"key": key}]))
    next_step = bare.finding("node-taints").next_step
    assert ("aliquot_node_admission" in next_step, "aliquot_pools" in next_step) == (True, False)
    bare.declare(node_admission_taint=key, **ON)
    assert "node-taints" not in bare.blockers()


@pytest.mark.parametrize("key", ["nvidia.com/gpu", "node.kubernetes.io/not-ready", "a=b:NoSchedule", "", 7])
def test_a_key_that_is_malformed_or_that_tenants_tolerate_is_refused(bare, key):
    bare.declare(node_admission_taint=key, **ON)
    with pytest.raises(InputError, match="aliquot_node_admission_taint"):
        bare.spec()


def unmet_subjects(site):
    spec, wiring = resolve_spec(site.spec(), Facts(site.cluster))
    context = GateContext(site.cluster, spec, wiring)
    gates = [gate for name, gate in GATES.items() if name != "hami_isolator"]
    return {each.subject for gate in gates for each in gate.check(context)}, context.remarks


@pytest.mark.parametrize(
    ("reason", "is_waited_for"),
    [
        (None, True),
        ("WaitingForStack", True),
        ("Untested", True),
        ("ProofFailed", False),
        ("Quarantined", False),
    ],
)
def test_the_gates_wait_for_a_node_that_awaits_admission_and_not_for_one_out_of_service(
    site, reason, is_waited_for
):
    site.install(**ON).add(admission_node("bare", reason, tainted=True))

    subjects, remarks = unmet_subjects(site)

    assert subjects == ({"node bare"} if is_waited_for else set())
    assert is_waited_for or names(" ".join(remarks), "bare", reason)


def test_a_pool_whose_only_node_is_quarantined_can_still_be_repaired(site):
    site.install(**ON)
    closed = admission_node("gpu-1", "Quarantined", tainted=True)
    conditions = [
        *site.cluster.get(kinds.NODE, "gpu-1")["status"]["conditions"],
        closed["status"]["conditions"][-1],
    ]
    site.edit(kinds.NODE, "gpu-1", {"spec": closed["spec"], "status": {"conditions": conditions}})
    assert unmet_subjects(site)[0] == set()
