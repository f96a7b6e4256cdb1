"""`aliquot why` understands what the real KAI writes. Each test runs it live, and again on kubectl's output."""

import json
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from aliquot.util.merge import merge
from tests.rig.lifecycle import ROOT
from tests.rig.pods import HALF, Tenant
from tests.rig.sites import wait_for

KAI = "kai-scheduler"
EVERYTHING = (
    "pods,deployments,replicasets,jobs,events,nodes,runtimeclasses,priorityclasses,clusterpolicies.nvidia.com,"
    "configs.kai.scheduler,queues.scheduling.run.ai,podgroups.scheduling.run.ai,bindrequests.scheduling.run.ai,"
    "resourcequotas,schedulingshards.kai.scheduler,topologies.kai.scheduler"
)
OPEN = {"quota": -1, "limit": -1, "overQuotaWeight": 1}


@dataclass(frozen=True)
class DiagnosingTenant(Tenant):
    def pod(self, name, request=HALF, *, spec=None, **options):
        return merge(json.loads(self.manifest(name, request, **options)), {"spec": spec or {}})

    def create(self, *manifests):
        self.submit(*map(json.dumps, manifests))

    def pending(self, name, request=HALF, **options):
        self.create(self.pod(name, request, **options))
        self.unschedulable(name)
        return name

    def workload(self, kind, name, request=HALF, *, settings=None, annotations=None, **options):
        pod = self.pod(name, request, **options)
        template = {
            "metadata": {"labels": pod["metadata"]["labels"] | {"app": name}, "annotations": request},
            "spec": pod["spec"] | ({"restartPolicy": "Never"} if kind == "Job" else {}),
        }
        selector = {} if kind == "Job" else {"selector": {"matchLabels": {"app": name}}}
        self.create(
            {
                "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
                "kind": kind,
                "metadata": {"name": name, "namespace": self.namespace, "annotations": annotations or {}},
                "spec": {"template": template, **selector, **(settings or {})},
            }
        )
        return f"{kind.lower()}/{name}"

    def aliquot(self, *words):
        done = self.site.run(sys.executable, "-m", "aliquot", *words, "--json")
        assert done.returncode in (0, 1, 10), done.stderr
        return json.loads(done.stdout)

    def why(self, target):
        return self.aliquot("why", f"{self.namespace}/{target}", "-i", self.site.inventory, "--cluster=rig")

    def why_from(self, target, *what):
        saved = self.site.directory / f"why-{target.replace('/', '-')}-{len(what)}.json"
        saved.write_text(self.site.kubectl("get", *what, "--output=json"))
        return self.aliquot("why", f"{self.namespace}/{target}", "--from", saved)

    def expect(self, target, cause, *, in_files=None, pod_alone=None):
        """Wait for this cause, as controllers take a moment. `pod_alone` lists the causes found from the Pod alone."""
        answers = []

        def is_named():
            answers.append(self.why(target))
            return causes(answers[-1])[:1] == [cause]

        try:
            wait_for(cause, is_named)
        finally:
            print(json.dumps(answers[-1:], indent=1))
            saved = self.why_from(target, EVERYTHING, "--all-namespaces")
        assert causes(saved)[:1] == [in_files or cause], saved
        if pod_alone is not None:
            alone = self.why_from(target, "pod", target, "-n", self.namespace)
            assert causes(alone) == pod_alone, alone
            assert alone["not_seen"]
        return answers[-1]

    @contextmanager
    def queues(self, *manifests):
        self.submit(*manifests)
        try:
            yield
        finally:
            self.site.kubectl("delete", "pods", "--all", "-n", self.namespace)
            self.site.kubectl("delete", "--filename=-", stdin="\n".join(manifests))


def causes(answer):
    return [cause["id"] for cause in answer["causes"]]


def queue(name, parent=None, **gpu):
    resources = {"gpu": OPEN | gpu, "cpu": OPEN, "memory": OPEN}
    spec = {"resources": resources} | ({"parentQueue": parent} if parent else {})
    kind = {"apiVersion": "scheduling.run.ai/v2", "kind": "Queue"}
    return json.dumps(kind | {"metadata": {"name": name}, "spec": spec})


@pytest.fixture(scope="module")
def namespace(real):
    with real.namespace("why") as name:
        yield name


@pytest.fixture
def tenant(real, namespace):
    yield DiagnosingTenant(real, namespace)
    real.kubectl("delete", "deployments,jobs", "--all", "-n", namespace)
    real.kubectl("delete", "pods", "--all", "-n", namespace)
    wait_for("free GPUs", lambda: not real.items("pods", "-n", "kai-resource-reservation"))


@pytest.fixture
def node(real):
    (found,) = real.items("nodes")
    return found["metadata"]["name"]


@contextmanager
def temporarily(site, change, undo):
    site.kubectl(*change.split())
    try:
        yield
    finally:
        site.kubectl(*undo.split())


@contextmanager
def stopped(site, service):
    scale = f"scale -n {KAI} deployment/{service} --replicas"
    with temporarily(site, f"{scale}=0", f"{scale}=1"):
        wait_for(f"{service} to stop", lambda: not site.items("pods", "-n", KAI, f"--selector=app={service}"))
        yield
    site.kubectl("rollout", "status", "-n", KAI, f"deployment/{service}")


@contextmanager
def binder_with(site, key, value):
    def roll_out(setting):
        before = site.get("deployment", "binder", "-n", KAI)["metadata"]["generation"]
        patch = json.dumps({"spec": {"binder": {"resourceReservation": {key: setting}}}})
        site.kubectl("patch", "configs.kai.scheduler", "kai-config", "--type=merge", f"--patch={patch}")
        wait_for(
            "a new binder",
            lambda: site.get("deployment", "binder", "-n", KAI)["metadata"]["generation"] > before,
        )
        site.kubectl("rollout", "status", "-n", KAI, "deployment/binder")

    original = site.get("configs.kai.scheduler", "kai-config")["spec"]["binder"]["resourceReservation"].get(
        key
    )
    roll_out(value)
    try:
        yield
    finally:
        roll_out(original)


def test_healthy_pods_get_no_cause_and_their_queue_shows_their_use(tenant):
    tenant.create(tenant.pod("half"), tenant.pod("whole", {}, gpus=1, spec={"runtimeClassName": "nvidia"}))
    for name in ("half", "whole"):
        tenant.running(name)
        for answer in (tenant.why(name), tenant.why_from(name, EVERYTHING, "--all-namespaces")):
            assert (answer["verdict"], answer["warnings"]) == ("ok", []), answer

    def gpus():
        rows = tenant.aliquot("queues", "-i", tenant.site.inventory, "--cluster=rig")["queues"]
        return next(row["gpu"] for row in rows if row["name"] == "vision")

    wait_for("the queue's use", lambda: gpus()["used"] == 1.5)
    assert (gpus()["quota"], gpus()["limit"]) == (3, "unlimited")


def test_a_limit_that_is_left_out(tenant):
    with tenant.queues((ROOT / "tests/why/unset-limits.yaml").read_text()):
        zero = ["queue-limit-zero"]
        answer = tenant.expect(tenant.pending("unset", queue="optics"), *zero, pod_alone=zero)
        tenant.expect(
            tenant.pending("unset-memory", {"gpu-memory": "2000"}, queue="optics"), *zero, pod_alone=zero
        )

    assert "spec.resources.gpu.limit of optics" in answer["causes"][0]["fix"]


def test_the_limit_of_the_queue_and_of_its_parent(tenant):
    with tenant.queues(
        queue("dept", limit=1), queue("wide", "dept", limit=2), queue("slim", "dept", limit=0.25)
    ):
        tenant.expect(tenant.pending("own", queue="slim"), "queue-limit", pod_alone=["queue-limit"])
        answer = tenant.expect(tenant.pending("parent", {}, gpus=2, queue="wide"), "parent-queue-limit")

    assert "Queue dept" in answer["causes"][0]["summary"]


def test_a_deployment_in_a_queue_without_quota_beside_a_bare_pod_that_runs(tenant):
    tenant.create(tenant.pod("bare", queue="default-queue"))
    tenant.running("bare")

    answer = tenant.expect(tenant.workload("Deployment", "served", queue="default-queue"), "queue-quota")

    (pod,) = answer["causes"][0]["pods"]
    tenant.unschedulable(pod)
    tenant.expect(pod, "queue-quota", pod_alone=["queue-quota"])


def test_queues_that_take_no_pods(tenant):
    with tenant.queues(queue("orphan", "departed")):
        tenant.expect(
            tenant.pending("in-parent", queue="default-parent-queue"), "queue-not-leaf", pod_alone=[]
        )
        tenant.expect(tenant.pending("in-none", queue="visoin"), "queue-missing", pod_alone=["queue-missing"])
        tenant.expect(tenant.pending("in-orphan", queue="orphan"), "queue-parent-missing")


def test_a_selector_a_taint_and_a_cordon(tenant, node):
    selector = {"nodeSelector": {"example.dev/node-type": "gpu-shared"}}
    tenant.expect(
        tenant.pending("selective", spec=selector), "no-matching-node", pod_alone=["no-matching-node"]
    )

    taint = f"taint node {node} example.dev/gpu=true:NoSchedule"
    with temporarily(tenant.site, taint, f"{taint}-"):
        tenant.expect(tenant.pending("intolerant"), "taint-not-tolerated", pod_alone=["taint-not-tolerated"])
    with temporarily(tenant.site, f"cordon {node}", f"uncordon {node}"):
        tenant.expect(tenant.pending("cordoned"), "nodes-unavailable", pod_alone=["nodes-unavailable"])


def test_requests_that_no_node_could_meet(tenant, settings):
    tenant.expect(tenant.pending("many", {}, gpus=8), "request-too-large", pod_alone=["request-too-large"])
    tenant.expect(
        tenant.pending("vast", {"gpu-memory": str(2 * settings.gpu_memory_mib)}), "request-too-large"
    )
    tenant.expect(tenant.pending("exact", {"gpu-memory": str(settings.gpu_memory_mib)}), "request-too-large")


def test_gpus_that_are_all_partly_taken(tenant, settings):
    for number in range(settings.gpus):
        tenant.create(tenant.pod(f"holder-{number}", {"gpu-fraction": "0.7"}))
        tenant.running(f"holder-{number}")

    tenant.expect(tenant.pending("late-half"), "gpus-full")
    tenant.expect(
        tenant.pending("late-memory", {"gpu-memory": str(settings.gpu_memory_mib // 2)}), "gpus-full"
    )
    tenant.expect(tenant.pending("late-whole", {}, gpus=1), "gpus-full", pod_alone=["no-node-fits"])


def test_a_node_without_its_memory_label(tenant, node, settings):
    label = f"label --overwrite node {node} nvidia.com/gpu.memory"
    with temporarily(tenant.site, f"{label}-", f"{label}={settings.gpu_memory_mib}"):
        tenant.expect(tenant.pending("unsized", {"gpu-memory": "4096"}), "gpu-memory-label-missing")


def test_gangs(tenant):
    def job(name, pods, minimum):
        gang = {"kai.scheduler/batch-min-member": str(minimum)}
        size = {"parallelism": pods, "completions": pods}
        return tenant.workload("Job", name, {}, gpus=1, settings=size, annotations=gang)

    tenant.expect(job("short", 2, 3), "gang-incomplete")
    tenant.expect(job("big", 4, 4), "gang-does-not-fit")


def test_near_misses_that_run_without_a_gpu(tenant):
    missed = {
        "wrong-scheduler": tenant.pod("wrong-scheduler", spec={"schedulerName": "default-scheduler"}),
        "request-misspelt": tenant.pod("request-misspelt", {"gpu_fraction": "0.5"}),
        "request-unsupported": tenant.pod(
            "request-unsupported", {"nvidia.com/container.work.gpu-memory.request": "4Gi"}
        ),
    }
    tenant.create(*missed.values())
    for cause in missed:
        assert "runai-gpu-group" not in tenant.running(cause)["metadata"]["labels"]
        tenant.expect(cause, cause)


def test_workloads_whose_pods_are_refused(tenant):
    tenant.expect(
        tenant.workload("Deployment", "classy", spec={"runtimeClassName": "absent"}), "runtime-class-missing"
    )
    tenant.expect(tenant.workload("Job", "percent", {"gpu-fraction": "50%"}), "request-invalid")


def test_a_reservation_pod_under_runc_gets_its_gpu_through_cdi_and_is_no_cause(tenant):
    """Without CDI this pod would see no GPU. The rig has CDI on, so it cannot show `reservation-no-gpu`."""
    plain = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc"}
    tenant.create(plain | {"metadata": {"name": "plain"}})
    with binder_with(tenant.site, "runtimeClassName", "plain"):
        tenant.create(tenant.pod("reserved"))
        tenant.running("reserved")
        (reservation,) = tenant.site.items("pods", "-n", "kai-resource-reservation")
        answer = tenant.why("reserved")
        tenant.site.kubectl("delete", "pod", "reserved", "-n", tenant.namespace)
    tenant.site.kubectl("delete", "runtimeclass", "plain")

    assert (reservation["spec"]["runtimeClassName"], causes(answer)) == ("plain", [])


def test_services_that_are_down(tenant):
    with stopped(tenant.site, "kai-operator"):
        for service, cause in (
            ("pod-grouper", "pod-grouper-down"),
            ("kai-scheduler-default", "scheduler-down"),
            ("binder", "binder-down"),
        ):
            with stopped(tenant.site, service):
                tenant.create(tenant.pod(cause))
                tenant.expect(cause, cause, pod_alone=[])
            tenant.running(cause)


def test_a_fraction_that_needs_a_node_with_and_without_the_scale_adjuster(tenant):
    pools = [{"name": "shared", "kind": "fractional", "autoscaled": True}]
    scaled = DiagnosingTenant(tenant.site.with_variables("autoscaled", aliquot_pools=pools), tenant.namespace)
    elsewhere = {"nodeSelector": {"topology.kubernetes.io/zone": "empty"}}
    assert causes(scaled.why(tenant.pending("early", spec=elsewhere))) == ["no-scale-adjuster"]
    tenant.site.kubectl("delete", "pod", "early", "-n", tenant.namespace)

    scaled.site.install()
    try:
        tenant.pending("homeless", spec=elsewhere)
        wait_for("its scaling pod", lambda: tenant.site.items("pods", "-n", "kai-scale-adjust"))
        answer = scaled.why("homeless")
        (finding,) = answer["waiting"] + answer["causes"]  # no autoscaler runs here, which shows in the end
        assert finding["id"] in ("node-expected", "autoscaler-idle")

        tenant.create(tenant.pod("bystander"))
        blocked = tenant.expect("bystander", "scaling-pod-blocks")
        assert f"{tenant.namespace}-homeless" in blocked["causes"][0]["evidence"][-1]
    finally:
        tenant.site.kubectl("delete", "pods", "--all", "-n", tenant.namespace)
        wait_for("no scaling pod", lambda: not tenant.site.items("pods", "-n", "kai-scale-adjust"))
        tenant.site.install()


@contextmanager
def existing(tenant, *manifests):
    tenant.create(*manifests)
    try:
        yield
    finally:
        tenant.site.kubectl("delete", "--filename=-", stdin="\n".join(map(json.dumps, manifests)))


def quota(namespace, **hard):
    metadata = {"name": "tight", "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}


def test_a_bind_that_keeps_failing_is_never_called_normal(tenant, tmp_path):
    """The scheduler makes a new BindRequest after each failure, and the binder's condition flips to True."""
    with existing(tenant, quota(tenant.namespace, configmaps=0)):
        tenant.create(tenant.pod("no-maps"))
        tenant.expect("no-maps", "config-map-quota")
        assert [causes(tenant.why("no-maps")) for _ in range(14)] == [["config-map-quota"]] * 14
        # Without the quota in sight, the binder's own traces must be enough.
        traces = ("pods,events,bindrequests.scheduling.run.ai", "-n", tenant.namespace)
        assert [causes(tenant.why_from("no-maps", *traces)) for _ in range(14)] == [["bind-failed"]] * 14
        live = tenant.aliquot(
            "why", "no-maps", "-n", tenant.namespace, "-i", tenant.site.inventory, "--cluster=rig",
            "--save", saved := tenant.site.directory / "why-saved.yaml",
        )  # fmt: skip
        assert tenant.aliquot("why", "pod/no-maps", "--from", saved) | {"source": "rig"} == live
    tenant.running("no-maps")


def test_a_reservation_pod_that_a_quota_refuses(tenant):
    with existing(tenant, quota("kai-resource-reservation", pods=0)):
        tenant.create(tenant.pod("unreserved"))
        tenant.expect("unreserved", "reservation-refused")


def test_a_missing_secret_and_a_suspended_job(tenant):
    pod = tenant.pod("secretive", spec={"volumes": [{"name": "key", "secret": {"secretName": "absent"}}]})
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "key", "mountPath": "/key"}]
    tenant.create(pod)

    tenant.expect("secretive", "volume-source-missing", pod_alone=[])
    tenant.expect(tenant.workload("Job", "held", settings={"suspend": True}), "workload-suspended")


def test_a_queue_that_is_deleted_under_a_running_pod(tenant):
    with existing(tenant, json.loads(queue("brief"))):
        tenant.create(tenant.pod("stranded", queue="brief"))
        tenant.running("stranded")

    assert causes(tenant.why("stranded")) == ["queue-deleted"]


def test_node_pool_labels_and_a_missing_pod_group(tenant, node):
    key = "kai.scheduler/node-pool"
    tenant.create(merge(tenant.pod("eastern"), {"metadata": {"labels": {key: "east"}}}))
    tenant.create(tenant.pod("copied", HALF | {"pod-group-name": "pg-of-another"}))

    tenant.expect("eastern", "shard-missing")
    assert causes(tenant.why("copied")) == ["pod-group-missing"]
    with existing(tenant, merge(json.loads(queue("east")), {"metadata": {"labels": {key: "east"}}})):
        tenant.expect(tenant.pending("western", queue="east"), "queue-in-other-shard")
    with temporarily(tenant.site, f"label node {node} {key}=east", f"label node {node} {key}-"):
        tenant.expect(tenant.pending("nodeless"), "nodes-in-other-shard")


def test_topologies(tenant, node):
    def job(name, topology="racks", level="example.dev/rack", pods=1):
        annotations = {
            "kai.scheduler/topology": topology,
            "kai.scheduler/topology-required-placement": level,
            "kai.scheduler/batch-min-member": str(pods),
        }
        size = {"parallelism": pods, "completions": pods}
        return tenant.workload("Job", name, {}, gpus=1, settings=size, annotations=annotations)

    racks = {"apiVersion": "kai.scheduler/v1alpha1", "kind": "Topology", "metadata": {"name": "racks"}}
    with existing(tenant, racks | {"spec": {"levels": [{"nodeLabel": "example.dev/rack"}]}}):
        tenant.expect(job("rackless"), "topology-unmet")
        tenant.site.kubectl("delete", "job", "rackless", "-n", tenant.namespace)
        label = f"label node {node} example.dev/rack"
        with temporarily(tenant.site, f"{label}=a", f"{label}-"):
            tenant.expect(job("wide", pods=4), "topology-unmet")
            tenant.expect(job("misspelt", topology="raks"), "topology-missing", in_files="topology-missing")
            tenant.expect(job("levelless", level="example.dev/row"), "topology-missing")


def test_a_container_that_crashes_for_lack_of_gpu_memory_is_read_from_its_last_log(tenant):
    words = "Out of memory allocating 8,589,934,592 bytes (allocated so far: 1,073,741,824 bytes)."
    crashing = tenant.container("work", command=["python3", "-c", f"raise SystemExit({words!r})"])
    tenant.submit(tenant.edited("greedy", HALF, containers=[crashing]))
    wait_for(
        "a restart",
        lambda: tenant.get("pod", "greedy")["status"].get("containerStatuses", [{}])[0].get("lastState"),
    )

    wait_for("its cause", lambda: causes(tenant.why("greedy")) == ["gpu-card-full"])
