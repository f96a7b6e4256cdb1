"""In these scenarios a workload lacks pods."""

from aliquot.kube import kinds
from tests.why.scenario import scenario
from tests.why.world import condition, reference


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
