"""Settings that make the control plane of a lab, which has few objects, use less CPU.

Every API is served as on any cluster. The rig and the benchmarks' large clusters do not use these settings.
"""

# One thread spares the Go scheduler its search for work, and a small heap need not be collected often.
GO_ENV = {"GOMAXPROCS": "1", "GOGC": "400"}
# After each wake-up, Go's monitor thread looks around every 20 microseconds. Letting it oversleep halves the time
# that the four programs spend in the kernel.
TIMER_SLACK_MS = 2
# The simulator mostly decodes JSON, which has no cycles for Python to collect.
PYTHON_GC_THRESHOLD = 20_000

# Each watch cache costs a list and a watch at the start, and a message from etcd every second after that.
# These resources are read from etcd instead, as events are on any cluster.
UNCACHED = (
    "apiservices.apiregistration.k8s.io",
    "certificatesigningrequests.certificates.k8s.io",
    "clusterrolebindings.rbac.authorization.k8s.io",
    "clusterroles.rbac.authorization.k8s.io",
    "controllerrevisions.apps",
    "cronjobs.batch",
    "csidrivers.storage.k8s.io",
    "csinodes.storage.k8s.io",
    "csistoragecapacities.storage.k8s.io",
    "deviceclasses.resource.k8s.io",
    "endpoints",
    "endpointslices.discovery.k8s.io",
    "flowschemas.flowcontrol.apiserver.k8s.io",
    "horizontalpodautoscalers.autoscaling",
    "ingressclasses.networking.k8s.io",
    "ingresses.networking.k8s.io",
    "ipaddresses.networking.k8s.io",
    "limitranges",
    "mutatingwebhookconfigurations.admissionregistration.k8s.io",
    "networkpolicies.networking.k8s.io",
    "persistentvolumeclaims",
    "persistentvolumes",
    "poddisruptionbudgets.policy",
    "podtemplates",
    "priorityclasses.scheduling.k8s.io",
    "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io",
    "replicationcontrollers",
    "resourceclaims.resource.k8s.io",
    "resourceclaimtemplates.resource.k8s.io",
    "resourcequotas",
    "resourceslices.resource.k8s.io",
    "rolebindings.rbac.authorization.k8s.io",
    "roles.rbac.authorization.k8s.io",
    "runtimeclasses.node.k8s.io",
    "serviceaccounts",
    "servicecidrs.networking.k8s.io",
    "services",
    "statefulsets.apps",
    "storageclasses.storage.k8s.io",
    "validatingadmissionpolicies.admissionregistration.k8s.io",
    "validatingadmissionpolicybindings.admissionregistration.k8s.io",
    "validatingwebhookconfigurations.admissionregistration.k8s.io",
    "volumeattachments.storage.k8s.io",
    "volumeattributesclasses.storage.k8s.io",
)
# A lab has no pod network, no persistent volumes and no metrics server.
UNUSED_CONTROLLERS = (
    "endpoints-controller",
    "endpointslice-controller",
    "endpointslice-mirroring-controller",
    "horizontal-pod-autoscaler-controller",
    "persistentvolume-attach-detach-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-expander-controller",
    "ttl-controller",
)
# Half of a pod is the record of who manages which field, and the API server works it out anew at every write.
# This metadata clears the record, which then stays empty unless the pod gets a server-side apply.
UNTRACKED: dict[str, object] = {"managedFields": [{}]}
FLAGS = {
    # With no fsync, frequent commits protect nothing. The one member serves only after an election timeout.
    "etcd": ["--backend-batch-interval=1s", "--heartbeat-interval=100", "--election-timeout=500"],
    "kube-apiserver": [
        f"--watch-cache-sizes={','.join(f'{resource}#0' for resource in UNCACHED)}",
        "--etcd-count-metric-poll-period=0",
        "--etcd-db-metric-poll-interval=0",
    ],
    "kube-controller-manager": [f"--controllers=*,{','.join(f'-{name}' for name in UNUSED_CONTROLLERS)}"],
}
