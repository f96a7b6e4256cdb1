"""In these scenarios a node could take the pod, but admission keeps it closed."""

from datetime import UTC, datetime, timedelta

from aliquot.cluster.node_admission import ADMITTER
from aliquot.kube import kinds
from aliquot.model.spec import ADMISSION_TAINT, SYSTEM_NAMESPACE
from tests.admission import TAINT, admission_condition
from tests.why.scenario import scenario
from tests.why.scenarios.autoscaling import STEPS, empty_pool
from tests.why.world import GPU_TAINT, POOL, condition

OF_KARPENTER = {POOL: "gpu-shared", "karpenter.sh/nodepool": "gpu-shared"}
ESCAPED = "it allocated past its limit"


def close(w, reason=None, message="", *, name="gpu-1", since=1, taints=(TAINT,), **options):
    node = w.node(name, taints=list(taints), **options)
    when = f"{datetime.now(UTC) - timedelta(minutes=since):%Y-%m-%dT%H:%M:%SZ}"
    times = {"lastTransitionTime": when, "lastHeartbeatTime": when}
    node["status"]["conditions"] += [admission_condition(reason, message) | times] if reason else []
    return node


def admitter(w, available=1):
    w.add(kinds.DEPLOYMENT, ADMITTER, SYSTEM_NAMESPACE, status={"availableReplicas": available})


def born_closed(w, minutes):
    empty_pool(w, minutes=minutes)
    w.node_pool(spec={"template": {"spec": {"startupTaints": [TAINT]}}})


def its_claim(w, name, minutes):
    done = [condition(step, True) for step in STEPS[:2]]
    return w.claim(
        *done, condition("Initialized", "Unknown", "StartupTaintsExist"), minutes=minutes, nodeName=name
    )


@scenario("node-being-proved", "waiting", message="gpu-1", details="Proving")
def a_command_is_proving_the_node(w):
    close(w, "Proving")
    w.pending()


@scenario("node-being-proved", "waiting", message="new", details="the driver")
def the_admitter_waits_for_a_new_nodes_stack(w):
    born_closed(w, 10)
    labels = OF_KARPENTER | {"nvidia.com/gpu.present": "true"}
    close(w, "WaitingForStack", "the driver", name="new", since=8, gpus=0, labels=labels, minutes=8)
    its_claim(w, "new", 9)
    admitter(w)


@scenario("node-being-proved", "waiting", message="gpu-2")
def one_node_has_failed_and_another_is_being_proved(w):
    close(w, "ProofFailed")
    close(w, "Proving", name="gpu-2")
    w.pending()


@scenario("node-being-proved", "unknown", details=ADMITTER)
def whoever_closed_the_node_has_gone_quiet(w):
    close(w, "WaitingForStack", since=10)
    w.pending()


@scenario("node-not-admitted", details=ADMITTER, next_step="aliquot nodes admit", in_files=None)
def nothing_admits_a_new_node(w):
    born_closed(w, 3)
    close(w, name="new", labels=OF_KARPENTER, minutes=1)
    its_claim(w, "new", 2)


@scenario("node-not-admitted", details=ADMITTER)
def the_admitter_has_died_half_way(w):
    close(w, "Proving")
    admitter(w, available=0)
    w.pending()


@scenario("node-not-admitted", details=("WaitingForStack", "40 min", "no fractiond"))
def the_stack_never_comes_up(w):
    close(w, "WaitingForStack", "no fractiond", since=40)
    admitter(w)
    w.pending(minutes=0)


@scenario("node-not-admitted", details="the image cannot be pulled")
def the_proof_cannot_be_carried_out(w):
    close(w, "Untested", "the image cannot be pulled")
    admitter(w)
    w.pending()


@scenario("node-not-admitted", message="gpu-1")
def the_taint_has_returned_since_the_proof(w):
    close(w, "Proved", since=500)
    w.pending(minutes=0)


@scenario("node-failed-proof", message="new", details=ESCAPED)
def karpenter_still_counts_on_a_node_that_has_failed(w):
    born_closed(w, 6)
    close(w, "ProofFailed", ESCAPED, name="new", labels=OF_KARPENTER, minutes=4)
    its_claim(w, "new", 5)
    admitter(w)


@scenario("node-failed-proof", details=ESCAPED)
def a_failed_node_is_being_tried_again(w):
    w.event(close(w, "Proving", since=0), "ProofFailed", ESCAPED, minutes=2)
    admitter(w)
    w.pending()


@scenario("node-quarantined", message="gpu-2", details="Xid 79", wording="(gpu-1): 0 of 2 GPUs free")
def the_only_node_with_room_is_quarantined(w):
    close(w, "Quarantined", "Xid 79", name="gpu-2")
    w.fill()
    w.pending()


@scenario("node-quarantined", message="gpu-1")
def the_site_has_a_key_of_its_own(w):
    close(w, "Quarantined", taints=[TAINT | {"key": "example.com/closed"}])
    w.pending()


@scenario("node-coming", "waiting", details="NodeClaim")
def karpenter_replaces_a_quarantined_node(w):
    born_closed(w, 4)
    close(w, "Quarantined", name="old", labels=OF_KARPENTER)
    w.claim(condition("Launched", True))
    admitter(w)


@scenario("node-coming", "unknown", details=ADMITTER)
def a_node_is_coming_that_nothing_will_admit(w):
    born_closed(w, 4)
    w.claim(condition("Launched", True))
    admitter(w, available=0)


@scenario("gpus-full")
def a_closed_node_is_full_anyway(w):
    close(w, "Proving")
    w.fill()
    w.pending()


@scenario("taint-not-tolerated", next_step="nvidia.com/gpu")
def a_closed_node_also_has_its_pools_taint(w):
    close(w, "Proving", taints=[TAINT, GPU_TAINT])
    w.pending()


@scenario("taint-not-tolerated", next_step=(ADMISSION_TAINT, "startupTaints"))
def the_node_pool_keeps_the_taint_for_good(w):
    empty_pool(w)
    w.node_pool(spec={"template": {"spec": {"taints": [TAINT]}}})
