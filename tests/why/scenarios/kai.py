"""In these scenarios KAI is missing or down, or has not got as far as the pod."""

from aliquot.kube import kinds
from tests.why.scenario import scenario
from tests.why.world import SERVICES


@scenario("kai-config-missing", details="--no-hooks")
def hooks_never_ran(w):
    w.remove(kinds.KAI_CONFIG)
    w.remove(kinds.DEPLOYMENT, *SERVICES[1:])
    w.pod()


@scenario("kai-not-installed", next_step="site.yml", in_files=None)
def there_is_no_kai(w):
    w.remove(kinds.KAI_CONFIG)
    w.remove(kinds.DEPLOYMENT)
    w.pod()


@scenario("scheduler-down", details=("kai-scheduler-default", "0", "1"))
def scheduler_is_down(w):
    w.service("kai-scheduler-default", available=0)
    w.grouped()


@scenario("pod-grouper-down", next_step="deployment/pod-grouper")
def pod_grouper_is_down(w):
    w.service("pod-grouper", available=0)
    w.pod()


@scenario("binder-down", message="gpu-1")
def binder_is_down(w):
    w.service("binder", available=0)
    w.binding(None)


@scenario("pod-not-grouped", details="pod-group-name")
def pod_grouper_passes_the_pod_over(w):
    w.pod()


@scenario("scheduling-gated", message="example.dev/hold")
def pod_is_gated(w):
    w.grouped(schedulingGates=[{"name": "example.dev/hold"}])


@scenario("namespace-skipped", message="kube-system")
def fraction_in_kube_system(w):
    w.pending(namespace="kube-system")
    w.target = "kube-system/work"


@scenario("sharing-disabled", next_step="aliquot_sharing_mode")
def sharing_was_turned_off_after_admission(w):
    w.config(admission={"gpuSharing": False})
    w.pending()


@scenario("gang-incomplete", message=("3 pods", "1 pod"), in_files=None)
def gang_is_short_of_pods(w):
    w.grouped(group={"minMember": 3})


@scenario("gang-does-not-fit", details=("PodSchedulingErrors", "2", "4"))
def gang_is_too_large(w):
    w.pending(
        {},
        gpus=1,
        message="PodSchedulingErrors: Resources were found for 2 pods while 4 are required for gang scheduling.",
    )


@scenario("pod-group-missing", message="pg-of-another", next_step="pod-group-name", in_files=None)
def copy_of_a_pod_names_the_pod_group_of_the_original(w):
    w.pod({"gpu-fraction": "0.5", "pod-group-name": "pg-of-another"})


@scenario("pod-not-grouped", details=("speech", "vision"), wording="correct the label")
def queue_binding_refuses_the_pod_group(w):
    words = 'podgroups "pg-work" is forbidden: denied request: The queue "speech" is not among its queues: vision.'
    w.event(w.pod(minutes=0), "PodGrouperWarning", words)
