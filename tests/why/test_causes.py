"""Every scenario gets its cause, from a cluster and from files, and nothing is guessed from what was not seen."""

import re
from pathlib import Path

import pytest

from aliquot.errors import AliquotError
from aliquot.kube import kinds
from aliquot.model.finding import Level
from aliquot.model.spec import ADMISSION_TAINT
from aliquot.why.diagnosis import HISTORY_RULES, POD_RULES, WORKLOAD_RULES
from aliquot.why.dump import read_dump, write_dump
from aliquot.why.output import as_text, as_tree
from aliquot.why.snapshot import NOT_IN_FILES
from tests.naming import names
from tests.why import metered
from tests.why.scenarios import SCENARIOS, autoscaling, claims, out_of_memory, running, workloads
from tests.why.world import GPU_TAINT, NO_GPUS, POOL, TOLERANT, World, condition, reference

every_scenario = pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
OVER_LIMIT = (
    "OverLimit: {} quota has reached the allowable limit of GPUs. "
    "Limit is {} GPUs, currently 0 GPUs allocated and workload requested 0.5 GPUs."
)


@pytest.fixture
def w():
    return World()


def named(diagnosis):
    return [
        each.id for level in (Level.BLOCKER, Level.NOTE, Level.WARNING) for each in diagnosis.of_level(level)
    ]


def causes(diagnosis):
    return [each.id for each in diagnosis.of_level(Level.BLOCKER)]


@every_scenario
def test_the_cause_is_named_and_no_other(scenario):
    diagnosis = scenario.world().why()

    assert (diagnosis.verdict, named(diagnosis)[:1]) == (scenario.verdict, [scenario.id]), as_text(
        diagnosis, ""
    )
    assert causes(diagnosis)[1:] == (["gpus-full"] if scenario.id == "time-slicing-unselected" else [])
    assert not diagnosis.not_seen
    finding, text = (
        next(each for each in diagnosis.findings if each.id == scenario.id),
        as_text(diagnosis, ""),
    )
    for field, things in scenario.named.items():
        things = [things] if isinstance(things, str) else things
        assert names(getattr(finding, field), *things), finding
        assert names(text, *things), text
    assert scenario.wording in text


@every_scenario
def test_kubectls_output_gives_the_same_cause_or_says_what_it_lacks(scenario, tmp_path):
    diagnosis = scenario.world().why_from_files(tmp_path)

    if scenario.in_files:
        assert named(diagnosis)[:1] == [scenario.in_files], as_text(diagnosis, "")
    else:
        assert (diagnosis.verdict, bool(diagnosis.not_seen)) == (scenario.verdict_in_files, True), as_text(
            diagnosis, ""
        )


@every_scenario
def test_a_saved_snapshot_gives_the_same_answer(scenario, tmp_path):
    world = scenario.world()
    write_dump(snapshot := world.snapshot(), tmp_path / "saved.json")

    assert as_tree(world.why(read_dump([tmp_path / "saved.json"])), "") == as_tree(world.why(snapshot), "")


# What is left to say, and true, when a more exact cause is hidden.
COARSER = {
    "container-failing",
    "queue-in-other-shard",
    "no-node-fits",
    "not-capped",
    "request-ignored",
    "reservation-not-ready",
    "gpus-full",
    "no-matching-node",
    "no-gpu-node",
    "node-quarantined",
    "queue-missing",
}


@every_scenario
def test_a_kind_that_is_forbidden_never_leads_to_a_wrong_cause(scenario):
    world = scenario.world()
    true = {scenario.id, *causes(world.why()), *COARSER}
    for kind in {"abroad", "logs", *(kind for kind, _, _ in world.items)}:
        world.forbidden = {kind}
        try:
            diagnosis = world.why()
        except AliquotError as error:
            assert re.search("forbidden|there is no pod", str(error))  # noqa: PT017 - the target was not seen
            continue
        text = as_text(diagnosis, str(kind))
        assert set(causes(diagnosis)) <= true, text
        assert diagnosis.not_seen or named(diagnosis)[:1] == [scenario.id], text


def test_every_cause_has_a_scenario_and_a_row_in_the_manual():
    ids = {rule.id for rule in (*POD_RULES, *HISTORY_RULES, *WORKLOAD_RULES)}
    page = (
        (Path(__file__).parents[2] / "docs/how-to/troubleshooting.md").read_text().partition("\n## Causes")[2]
    )

    assert {scenario.id for scenario in SCENARIOS.values()} == ids
    assert sorted(re.findall(r"^\| `([a-z-]+)` \|", page, re.MULTILINE)) == sorted(ids)


def sliced_on_purpose(w):
    w.node("gpu-2", slices=4, labels={POOL: "sliced"})
    w.running({}, gpus=1, node="gpu-2", nodeSelector={POOL: "sliced"})


def pools_with_their_own_taints(w):
    w.node("gpu-2", slices=4, taints=[GPU_TAINT | {"key": "example.dev/sliced"}])
    w.running({}, gpus=1, **TOLERANT)


def nvidia_is_the_default_runtime(w):
    w.policy(cdi={"enabled": False})
    w.running({}, gpus=1)


def recovered(w):
    w.event(w.running(), "Failed", "unresolvable CDI devices")
    w.reservation("old", {"phase": "Failed"})
    w.service("kai-scheduler-default", available=0)


def deployment_that_was_once_refused(w):
    w.running(owner=w.workload(refusal='RuntimeClass "nvidia" not found'))


def job_that_succeeded_at_its_second_try(w):
    job = w.workload(kinds.JOB)
    job["status"] = {"conditions": [condition("Complete", True)]}
    w.running(owner=job)["status"] = {"phase": "Failed"}


def deployment_whose_old_replica_set_was_refused(w):
    failure = {"conditions": [condition("ReplicaFailure", True, "FailedCreate", "exceeded quota: gpus")]}
    w.workload()["status"] = failure
    w.add(kinds.DEPLOYMENT, "api", "team", status=failure)
    w.running(owner=workloads.revision(w, "api-2", 2, 5))


def deployment_that_was_rolled_back_from_a_pod_that_waits(w):
    w.workload()
    w.running(owner=workloads.revision(w, "api-1", 10, 600))
    w.pending(name="bad", queue="nowhere", owner=workloads.revision(w, "api-2", 9, 5))


def deployment_that_was_created_again_under_its_name(w):
    w.running(owner=w.workload())
    earlier = workloads.revision(w, "api-0", 7, 900)
    earlier["metadata"]["ownerReferences"][0]["uid"] = "uid-of-the-earlier-one"
    w.pending(name="bad", queue="nowhere", owner=earlier)


def deployment_that_an_autoscaler_keeps_resizing(w):
    workloads.made(w, owner := w.workload(), 30, 30)
    w.event(owner, "SuccessfulDelete", "Deleted pod: api-1-y", count=29)
    w.running(owner=owner, minutes=1)


def deployment_that_loses_a_spot_node_every_hour(w):
    workloads.made(w, owner := w.workload(), 24, 24 * 60)
    w.running(owner=owner, minutes=1)


def job_with_many_short_completions(w):
    workloads.made(w, job := w.workload(kinds.JOB), 41, 20)
    job["spec"]["completions"], job["status"] = 100, {"succeeded": 40}
    w.running(owner=job, minutes=1)


HEALTHY = [
    deployment_whose_old_replica_set_was_refused,
    deployment_that_was_rolled_back_from_a_pod_that_waits,
    deployment_that_was_created_again_under_its_name,
    deployment_that_an_autoscaler_keeps_resizing,
    deployment_that_loses_a_spot_node_every_hour,
    job_with_many_short_completions,
    lambda w: w.running(),
    lambda w: w.running({"gpu-memory": "4096", "example.dev/gpu-memory": "40", "gpu-memory-note": "big"}),
    lambda w: w.running({}, gpus=2, labels={"gpu-memory": "80gb"}),
    lambda w: w.running({}, gpus=1, schedulerName="default-scheduler"),
    lambda w: w.running({}),
    lambda w: w.running().update(status={"phase": "Succeeded"}),
    sliced_on_purpose,
    pools_with_their_own_taints,
    nvidia_is_the_default_runtime,
    recovered,
    deployment_that_was_once_refused,
    job_that_succeeded_at_its_second_try,
]


@pytest.mark.parametrize("arrange", HEALTHY)
def test_a_healthy_pod_gets_no_cause(w, arrange, tmp_path):
    arrange(w)

    for diagnosis in (w.why(), w.why_from_files(tmp_path)):
        assert (diagnosis.verdict, diagnosis.findings) == ("ok", [])


def test_the_cause_that_binds_comes_before_further_ones(w):
    w.queue("vision", "science", limit=1)
    w.node("gpu-1", taints=[GPU_TAINT])
    w.pending({}, gpus=4)

    assert causes(w.why()) == ["queue-limit", "taint-not-tolerated", "request-too-large"]


def test_a_full_node_binds_before_one_that_is_not_tolerated(w):
    w.node("gpu-2", taints=[GPU_TAINT])
    w.fill()
    w.pending()

    (cause,) = w.why().findings
    assert cause.id == "gpus-full"
    assert names(cause.details[1], 1, "gpu-2", "nvidia.com/gpu:NoSchedule")


def test_a_fraction_beside_a_free_network_card_is_told_that_the_gpus_are_full(w):
    w.add(kinds.NODE, "gpu-1", status={"allocatable": {"nvidia.com/hostdev": "8"}})
    w.fill()
    w.pending(resources={"nvidia.com/hostdev": "1"})

    (cause,) = w.why().findings
    assert cause.id == "gpus-full"
    assert names(cause.details[0], 1, "gpu-1", 0, "2 GPUs")


def test_a_hami_limit_in_a_sidecar_needs_the_memory_label_too(w):
    del w.items[kinds.NODE, "", "gpu-1"]["metadata"]["labels"]["nvidia.com/gpu.memory"]
    sidecar = {"name": "side", "restartPolicy": "Always", "env": [{"name": "CUDA_DEVICE_MEMORY_LIMIT"}]}
    w.running({"gpu-fraction": "0.5", "gpu-fraction-container-name": "side"}, initContainers=[sidecar])

    assert causes(w.why()) == ["gpu-memory-label-missing"]


def test_a_limit_that_is_met_exactly_or_is_of_something_else_does_not_bind(w):
    queue = w.queue("vision", "science", limit=1, used="499990u")
    del queue["spec"]["resources"]["cpu"]
    w.pending()

    assert (w.why().verdict, w.why().unexplained) == ("unknown", ["KAI: Unable to schedule pod"])


def test_a_queues_stale_status_does_not_overrule_the_scheduler(w):
    w.queue("vision", "science", limit=1, used=1)
    w.fill()
    w.pending(message=NO_GPUS)

    assert causes(w.why()) == ["gpus-full"]


def test_a_gang_is_held_against_the_limit_as_a_whole(w):
    w.queue("vision", "science", limit=1)
    w.pending({}, gpus=1, group={"minMember": 2})
    w.pod({"pod-group-name": "pg-work"}, name="second", gpus=1)

    limit, used, asked = "1 GPU", "0 GPUs", "2 GPUs"
    assert names(w.why().findings[0].details[0], "vision", limit, used, asked)


def test_a_node_that_is_coming_does_not_excuse_a_queue(w):
    autoscaling.scaling_pod_is_nominated(w)
    w.queue("vision", "science", limit=0)

    assert causes(w.why())[0] == "queue-limit-zero"


@pytest.mark.parametrize(
    ("other", "is_limit"),
    [("did not tolerate taint", True), ("no instance type has enough resources", False)],
)
def test_a_tenant_is_told_of_a_limit_only_if_karpenter_has_no_other_objection(w, other, is_limit):
    autoscaling.refused(w, other, autoscaling.AT_LIMIT.format("gpu-shared"))
    w.forbidden = {"abroad"}

    assert ("node-pool-limit" in causes(w.why())) == is_limit


def test_a_general_node_pool_is_not_taken_for_a_source_of_gpus(w):
    w.add(kinds.NODE_POOL, "general")
    w.claim(pool="general")
    w.fill()
    w.pending({}, gpus=1, message=NO_GPUS)

    assert named(w.why()) == ["gpus-full"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (OVER_LIMIT.format("vision", 0), ["queue-limit-zero"]),
        (OVER_LIMIT.format("Natural Science", 0.25), ["queue-limit"]),
        ("QueueDoesNotExist: Queue 'vision' does not exist.", ["queue-missing"]),
        (
            "no nodes with enough resources were found: 2 node(s) had untolerated taint(s).",
            ["taint-not-tolerated"],
        ),
        (f"{NO_GPUS} \n2 node(s) had untolerated taint(s).", ["no-node-fits"]),
        ("Unable to schedule pod", []),
    ],
)
def test_a_tenant_gets_what_kais_words_prove_and_no_more(w, message, expected):
    w.forbidden = {"abroad", kinds.POD_GROUP, kinds.BIND_REQUEST}
    w.pending(message=message)

    diagnosis = w.why()
    assert (causes(diagnosis), diagnosis.verdict) == (expected, "cause" if expected else "unknown")
    assert all(names(diagnosis.not_seen, kind, "forbidden") for kind in ("Queues", "Nodes"))


def test_the_pod_group_tells_a_tenant_which_queue_a_display_name_stands_for(w):
    w.forbidden = {"abroad"}
    words = OVER_LIMIT.format("Natural Science", 0.25)
    w.pending(message=f"{words}\n{words}")
    reason = {"message": words.removeprefix("OverLimit: "), "details": {"queueDetails": {"name": "science"}}}
    w.add(kinds.POD_GROUP, "pg-work", "team", status={"schedulingConditions": [{"reasons": [reason] * 3}]})

    (cause,) = w.why().findings
    assert (cause.id, names(cause.message, "science")) == ("parent-queue-limit", True)
    assert as_text(w.why(), "").count(reason["message"]) == 1


def test_a_queue_that_is_not_in_the_files_is_not_called_missing(w, tmp_path):
    w.remove(kinds.QUEUE, "science")
    w.pending()

    diagnosis = w.why_from_files(tmp_path)
    assert (diagnosis.verdict, names(diagnosis.not_seen, "Queue science", NOT_IN_FILES)) == ("unknown", True)


def test_files_are_not_believed_to_hold_all_nodes_when_the_scheduler_counts_more(w, tmp_path):
    w.node("gpu-1", taints=[GPU_TAINT])
    w.pending(message=NO_GPUS.replace("1 node", "9 node"))

    diagnosis = w.why_from_files(tmp_path)
    assert (causes(diagnosis), names(diagnosis.not_seen, "some", "Nodes", NOT_IN_FILES)) == (
        ["no-node-fits"],
        True,
    )


def test_a_workload_without_pods_or_events_is_not_called_healthy(w):
    w.workload()
    assert w.why().verdict == "unknown"

    w.add(kinds.DEPLOYMENT, "api", "team", spec={"replicas": 0})
    assert w.why().verdict == "ok"


@pytest.mark.parametrize(
    ("kind", "status"),
    [(kinds.DAEMON_SET, {"desiredNumberScheduled": 1, "numberReady": 1}), (kinds.JOB, {"ready": 1})],
)
def test_a_workload_whose_pods_are_hidden_is_taken_at_its_own_count(w, kind, status):
    w.workload(kind)["status"] = status
    w.forbidden = {kinds.POD}

    assert (w.why().verdict, names(w.why().state, "1 pod", "1 Ready")) == ("ok", True)


def test_silence_is_not_claimed_without_saying_that_the_bind_request_is_unseen(w, tmp_path):
    w.grouped()

    assert names(w.why_from_files(tmp_path).not_seen, "BindRequest team/work", NOT_IN_FILES)


def test_a_pod_whose_affinity_has_only_an_empty_term_is_answered(w):
    w.node("gpu-1", slices=4)
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{}]}}
    w.running({}, gpus=1, affinity={"nodeAffinity": required})

    assert named(w.why()) == ["slice-not-whole-gpu"]


def test_a_snapshot_saved_for_one_pod_still_answers_for_a_bystander(w):
    w.node("gpu-2", slices=4, labels={POOL: "sliced"})
    w.running({}, name="other", gpus=1, node="gpu-2", nodeSelector={POOL: "sliced"})
    w.pending()
    snapshot, w.target = w.snapshot(), "team/other"

    assert w.why(snapshot).findings == []


def test_a_custom_workload_is_found_by_its_pods(w):
    owner = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "fit", "uid": "u"}}
    w.pending(queue="science", owner=owner)
    w.target = "team/pytorchjob/fit"

    assert [(each.id, each.objects) for each in w.why().findings] == [("queue-not-leaf", ("work",))]


def test_requests_do_not_grow_with_nodes_or_pods(w):
    owner = w.workload()
    w.fill()
    for number in range(2):
        w.pending(name=f"api-{number}", owner=owner)
    w.why()
    small, w.requests = w.requests, 0
    for number in range(200):
        w.node(f"more-{number}")
        w.fill(f"more-{number}")
        w.pending(name=f"api-{number}", owner=owner)

    (cause,) = w.why().findings
    assert (w.requests, cause.id, len(cause.objects)) == (small, "gpus-full", 200)


def test_the_one_pod_of_a_workload_that_is_over_its_limit_is_named(w):
    owner = metered.in_mode(w, metered.NV).workload()
    for name in ("a-within", "b-over"):
        metered.fraction(w, name, owner=owner)
    metered.exporter(w, "metricsd", metered.driver_page(**{"a-within": 1000, "b-over": 26624}))

    assert [(each.id, each.objects) for each in w.why().findings] == [("over-memory-limit", ("b-over",))]


def test_a_pod_is_only_warned_of_an_excess_that_the_figures_lay_on_its_neighbour(w):
    metered.fraction(metered.in_mode(w, metered.HAMI))
    metered.fraction(w, "neighbour")
    metered.exporter(w, "monitor", metered.monitor_page(30000, work=1000))

    diagnosis = w.why()

    assert (diagnosis.verdict, named(diagnosis)) == ("ok", ["gpu-over-bookings"])
    assert names(diagnosis.findings[0].details[1], "team/neighbour")


@pytest.mark.parametrize("forbidden", [set(), {kinds.NODE}], ids=["no-exporter", "no-nodes"])
def test_memory_that_could_not_be_measured_is_not_taken_for_fine(w, forbidden):
    metered.fraction(metered.in_mode(w, metered.NV))
    w.forbidden = forbidden

    assert any(names(line, "work") for line in w.why().not_seen)


@pytest.mark.parametrize(
    "name", [name for name, each in SCENARIOS.items() if each.arrange.__module__.endswith("admission")]
)
def test_no_tenant_is_told_to_tolerate_the_admission_taint(name):
    assert f"key: {ADMISSION_TAINT}" not in as_text(SCENARIOS[name].world().why(), "")


def test_a_tenant_who_cannot_see_the_nodes_learns_of_admission_from_the_scheduler(w):
    w.pending(
        message=f"no nodes with enough resources were found: 1 node(s) had untolerated taint {{{ADMISSION_TAINT}: }}."
    )
    w.forbidden = {kinds.NODE}

    diagnosis = w.why()

    assert (diagnosis.verdict, named(diagnosis)) == ("unknown", ["node-not-admitted"])


def test_a_start_is_not_called_normal_where_its_events_cannot_be_seen():
    world = SCENARIOS["secret_is_missing"].world()
    world.forbidden = {kinds.EVENT}

    assert world.why().verdict == "unknown"


def test_a_kai_with_the_fix_is_not_blamed_for_a_shared_claim():
    world = SCENARIOS["shared_claim_closes_its_node_to_every_pod"].world()
    world.service("kai-operator", version="v0.18.9")

    assert causes(world.why()) == ["no-node-fits"]


def test_claims_are_found_on_a_cluster_that_serves_only_a_beta_of_dra(w):
    claims.another_claim_holds_the_only_gpu(w)
    w.items = {
        (
            kind._replace(api_version="resource.k8s.io/v1beta1") if kind.group == "resource.k8s.io" else kind,
            *place,
        ): item
        for (kind, *place), item in w.items.items()
    }

    assert causes(w.why()) == ["claim-has-no-device"]


def test_a_tenant_who_sees_only_its_namespace_learns_that_it_reached_its_limit(w):
    out_of_memory.pytorch_reaches_its_half(w)
    w.forbidden = {"abroad"}

    (cause,) = w.why().findings
    assert (cause.id, names(cause.message, "20,480 MiB")) == ("gpu-memory-limit", True)


def test_a_pod_that_has_recovered_from_a_lack_of_memory_gets_a_warning(w):
    out_of_memory.pytorch_reaches_its_half(w)
    status = w.items[kinds.POD, "team", "work"]["status"]
    status["conditions"] = [condition("Ready", True)]
    status["containerStatuses"][0] |= {"ready": True, "state": {"running": {}}}

    assert (w.why().verdict, named(w.why())) == ("ok", ["gpu-memory-limit"])


def test_a_failed_pod_is_read_from_its_present_log_or_its_termination_message(w, tmp_path):
    words = out_of_memory.pytorch(4, 20, 1, 19)
    pod = metered.fraction(metered.in_mode(w, metered.NV))
    ended = {"exitCode": 1}
    pod["status"] = {
        "phase": "Failed",
        "containerStatuses": [{"name": "main", "state": {"terminated": ended}}],
    }
    w.log_texts["work"] = words
    assert causes(w.why()) == ["gpu-memory-limit"]

    ended["message"] = words
    assert causes(w.why_from_files(tmp_path)) == ["gpu-memory-limit"]


def test_a_cap_that_was_not_in_force_is_not_blamed(w):
    pod = metered.fraction(metered.in_mode(w, metered.NV))
    out_of_memory.crash(w, pod, out_of_memory.pytorch(4, 39.5, 1, 25))

    assert causes(w.why()) == ["gpu-card-full"]


def test_a_kill_by_a_failed_probe_is_not_taken_for_a_reclaim(w):
    out_of_memory.borrower_is_killed_for_a_neighbour(w)
    w.event(w.items[kinds.POD, "team", "work"], "Unhealthy", "Liveness probe failed")

    assert causes(w.why()) == ["container-failing"]


def test_a_cron_jobs_own_label_does_not_choose_the_queue(w):
    cron_job = w.workload(kinds.CRON_JOB)
    cron_job["metadata"]["labels"] = {"kai.scheduler/queue": "science"}
    w.pod(owner=w.add(kinds.JOB, "api-1", "team", metadata={"ownerReferences": [reference(cron_job)]}))

    assert names(w.why().request, "vision")


def test_a_crash_long_ago_is_not_mentioned(w):
    running.restarted(w.running(minutes=900), 14, minutes=60)

    assert named(w.why()) == []


def test_a_ready_pod_that_keeps_crashing_is_not_hidden_by_one_that_has_settled(w):
    owner = w.workload()
    running.restarted(w.running(name="settled", owner=owner), 14, minutes=60)
    running.restarted(w.running(name="crashing", owner=owner), 14)

    (cause,) = w.why().of_level(Level.BLOCKER)
    assert (cause.id, cause.objects) == ("container-restarting", ("crashing",))


@pytest.mark.parametrize(("restarts", "verdict"), [(1, "ok"), (14, "cause")])
def test_running_out_of_gpu_memory_again_and_again_is_a_cause_while_the_pod_is_ready(w, restarts, verdict):
    running.restarted(metered.fraction(metered.in_mode(w, metered.NV)), restarts)
    w.log_texts["work --previous"] = out_of_memory.pytorch(4, 20, 1, 19)

    assert (named(w.why()), w.why().verdict) == (["gpu-memory-limit"], verdict)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (
            "CUDA out of memory. Tried to allocate 512.00 MiB (GPU 0; 20.00 GiB total capacity; 18.10 GiB already "
            "allocated; 3.50 MiB free; 19.40 GiB reserved in total by PyTorch)",
            "gpu-memory-limit",
        ),
        (
            "alloc_buffer: allocating 24095.05 MiB on device 0: cudaMalloc failed: out of memory",
            "gpu-memory-limit",
        ),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "gpu-out-of-memory"),
        ("Cuda failure 2 'out of memory'", "gpu-out-of-memory"),
        ("CUDA failure 2: out of memory ; GPU=0", "gpu-out-of-memory"),
        ("Cuda failure 1 'invalid argument'", "container-failing"),
    ],
)
def test_other_programs_words_for_a_lack_of_gpu_memory_are_known(w, log, cause):
    out_of_memory.crash(w, metered.fraction(metered.in_mode(w, metered.NV)), log)

    assert causes(w.why()) == [cause]
