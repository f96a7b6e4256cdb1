"""In these scenarios a workload lacks pods."""

from aliquot.kube import kinds
from tests.why.scenario import scenario
from tests.why.world import ago, condition, reference


@scenario("runtime-class-missing", details=("ClusterPolicy", "NRI"))
def nri_plugin_deleted_the_class(w):
    w.policy(cdi={"nriPluginEnabled": True})
    w.workload(refusal='pod rejected: RuntimeClass "nvidia" not found')


@scenario("runtime-class-missing", details=("ClusterPolicy", "GPU Operator"), in_files=None)
def class_is_missing_and_the_events_have_expired(w):
    w.remove(kinds.CLUSTER_POLICY)
    w.remove(kinds.RUNTIME_CLASS)
    w.workload(kinds.STATEFUL_SET, runtimeClassName="nvidia")


@scenario("sharing-disabled", next_step="aliquot_sharing_mode", details="admission.kai-scheduler.svc")
def admission_says_that_sharing_is_off(w):
    w.workload(
        refusal='admission webhook "admission.kai-scheduler.svc" denied the request: GPU sharing is disabled'
    )


@scenario("request-invalid", details="not found for fraction request")
def admission_refuses_the_container_name(w):
    w.workload(
        kinds.JOB,
        refusal='admission webhook "admission.kai.svc" denied the request: x not found for fraction request',
    )


@scenario("webhook-down", details="connection refused")
def admission_is_down(w):
    w.workload(refusal='failed calling webhook "admission.kai-scheduler.svc": connection refused')


@scenario("pod-security", next_step="privileged")
def namespace_forbids_host_paths(w):
    w.workload(refusal='violates PodSecurity "baseline:latest": hostPath volumes')


@scenario("resource-quota", message="ResourceQuota", details="gpus")
def resource_quota_is_spent(w):
    w.workload(refusal="exceeded quota: gpus")


@scenario("pod-refused", details="serviceaccount")
def service_account_is_missing(w):
    w.workload(refusal='serviceaccount "api" not found')


@scenario("job-failed", details="BackoffLimitExceeded")
def job_has_given_up(w):
    w.workload(kinds.JOB)["status"] = {"conditions": [condition("Failed", True, "BackoffLimitExceeded")]}


@scenario("job-failed", message="api-2")
def cron_jobs_latest_run_has_given_up(w):
    owned = {"ownerReferences": [reference(w.workload(kinds.CRON_JOB))]}
    for name, minutes, outcome in (("api-1", 90, "Complete"), ("api-2", 30, "Failed")):
        status = {"conditions": [condition(outcome, True)]}
        w.add(kinds.JOB, name, "team", minutes=minutes, metadata=owned, status=status)


@scenario("workload-suspended", next_step="spec.suspend")
def job_is_suspended(w):
    w.workload(kinds.JOB)["spec"]["suspend"] = True


@scenario("workload-suspended", next_step="spec.paused")
def deployment_was_created_paused(w):
    w.workload(kinds.DEPLOYMENT)
    w.remove(kinds.REPLICA_SET)
    w.add(kinds.DEPLOYMENT, "api", "team", spec={"paused": True})


def made(w, maker, pods, minutes):
    w.event(maker, "SuccessfulCreate", "Created pod: api-1-z", count=pods, firstTimestamp=ago(minutes))


@scenario("pods-replaced", message=("api-1", "90 pods", "example.dev/lease:NoExecute"), details="45 s")
def taint_ends_each_pod_before_it_is_ready(w):
    taint = {"key": "example.dev/lease", "effect": "NoExecute"}
    w.node("gpu-1", taints=[taint])
    made(w, owner := w.workload(), 90, 80)
    creating = {"waiting": {"reason": "ContainerCreating"}}
    w.starting(creating, minutes=0, owner=owner, tolerations=[taint | {"tolerationSeconds": 45}])


@scenario("pods-replaced", details="Evict")
def kai_evicts_each_pod_soon_after_it_is_placed(w):
    made(w, owner := w.workload(), 12, 20)
    group = w.add(kinds.POD_GROUP, "pg-earlier", "team")
    w.event(group, "Evict", "Pod team/api-1-y was preempted by higher priority workload team/urgent")
    w.starting({"running": {}}, owner=owner)
    w.target = "team/work"


def revision(w, name, number, minutes, **fields):
    """Add a ReplicaSet to the Deployment that `workload` made."""
    metadata = {
        "annotations": {"deployment.kubernetes.io/revision": str(number)},
        "ownerReferences": [reference(w.items[kinds.DEPLOYMENT, "team", "api"])],
        "creationTimestamp": ago(minutes),
    }
    return w.add(kinds.REPLICA_SET, name, "team", metadata=metadata, **fields)


@scenario("resource-quota")
def rollout_is_refused_while_the_old_pod_runs(w):
    w.running(owner=w.workload())
    w.add(kinds.DEPLOYMENT, "api", "team", status={"replicas": 1, "readyReplicas": 1})
    w.event(revision(w, "api-2", 2, 5, spec={"replicas": 1}), "FailedCreate", "exceeded quota: gpus")


@scenario("request-misspelt", "ok", objects="old")
def old_pod_has_the_mistake_that_the_template_has_mended(w):
    w.running({"gpu_fraction": "0.5"}, name="old", owner=w.workload())
    w.running(owner=revision(w, "api-2", 2, 5))


@scenario("no-pods-wanted", "ok", next_step="spec.replicas")
def deployment_is_scaled_to_zero(w):
    w.workload()
    w.add(kinds.DEPLOYMENT, "api", "team", spec={"replicas": 0})


@scenario("queue-missing", next_step="visoin", in_files=None, verdict_in_files="ok")
def idle_cron_job_names_a_queue_that_is_not_there(w):
    spec = w.workload(kinds.CRON_JOB)["spec"]
    spec["jobTemplate"] = {
        "metadata": {"labels": {"kai.scheduler/queue": "visoin"}},
        "spec": {"template": spec.pop("template")},
    }


@scenario("no-pods-wanted", next_step="spec.parallelism")
def job_has_a_parallelism_of_zero(w):
    w.workload(kinds.JOB)["spec"]["parallelism"] = 0


@scenario("no-pods-wanted", "ok", next_step="nodeSelector")
def daemon_set_selects_no_node(w):
    w.workload(kinds.DAEMON_SET, nodeSelector={"rack": "none"})["status"] = {"desiredNumberScheduled": 0}
