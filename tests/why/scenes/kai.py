"""KAI is missing or down, or has not got as far as the pod."""

from aliquot.kube import kinds
from tests.why.scene import scene
from tests.why.world import SERVICES


@scene("kai-config-missing", "--no-hooks")
def hooks_never_ran(w):
    w.remove(kinds.KAI_CONFIG)
    w.remove(kinds.DEPLOYMENT, *SERVICES[1:])
    w.pod()


@scene("kai-not-installed", "site.yml", in_files=None)
def there_is_no_kai(w):
    w.remove(kinds.KAI_CONFIG)
    w.remove(kinds.DEPLOYMENT)
    w.pod()


@scene("scheduler-down", "kai-scheduler-default has 0 of 1")
def scheduler_is_down(w):
    w.service("kai-scheduler-default", available=0)
    w.grouped()


@scene("pod-grouper-down", "deployment/pod-grouper")
def pod_grouper_is_down(w):
    w.service("pod-grouper", available=0)
    w.pod()


@scene("binder-down", "not put on gpu-1")
def binder_is_down(w):
    w.service("binder", available=0)
    w.binding(None)


@scene("pod-not-grouped", "pod-group-name")
def pod_grouper_passes_the_pod_over(w):
    w.pod()


@scene("scheduling-gated", "example.dev/hold")
def pod_is_gated(w):
    w.grouped(schedulingGates=[{"name": "example.dev/hold"}])


@scene("namespace-skipped", "kube-system")
def fraction_in_kube_system(w):
    w.pending(namespace="kube-system")
    w.target = "kube-system/work"


@scene("sharing-disabled", "aliquot_sharing_mode")
def sharing_was_turned_off_after_admission(w):
    w.config(admission={"gpuSharing": False})
    w.pending()


@scene("gang-incomplete", "needs 3 pods", in_files=None)
def gang_is_short_of_pods(w):
    w.grouped(group={"minMember": 3})


@scene("gang-does-not-fit", "all together")
def gang_is_too_large(w):
    w.pending(
        {},
        gpus=1,
        said="PodSchedulingErrors: Resources were found for 2 pods while 4 are required for gang scheduling.",
    )
