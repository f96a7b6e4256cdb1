"""`aliquot why` on what the real KAI writes. Each case is asked live, and again of kubectl's output."""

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
    "configs.kai.scheduler,queues.scheduling.run.ai,podgroups.scheduling.run.ai,bindrequests.scheduling.run.ai"
)
OPEN = {"quota": -1, "limit": -1, "overQuotaWeight": 1}


@dataclass(frozen=True)
class Asker(Tenant):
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
        """Wait for this cause, as controllers take a moment. `pod_alone` is what the Pod by itself gives away."""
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
def ask(real, namespace):
    yield Asker(real, namespace)
    real.kubectl("delete", "deployments,jobs", "--all", "-n", namespace)
    real.kubectl("delete", "pods", "--all", "-n", namespace)
    wait_for("free GPUs", lambda: not real.items("pods", "-n", "kai-resource-reservation"))


@pytest.fixture
def node(real):
    (found,) = real.items("nodes")
    return found["metadata"]["name"]


@contextmanager
def meanwhile(site, change, undo):
    site.kubectl(*change.split())
    try:
        yield
    finally:
        site.kubectl(*undo.split())


@contextmanager
def stopped(site, service):
    scale = f"scale -n {KAI} deployment/{service} --replicas"
    with meanwhile(site, f"{scale}=0", f"{scale}=1"):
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

    original = site.get("configs.kai.scheduler", "kai-config")["spec"]["binder"]["resourceReservation"][key]
    roll_out(value)
    try:
        yield
    finally:
        roll_out(original)


def test_healthy_pods_get_no_cause_and_their_queue_shows_their_use(ask):
    ask.create(ask.pod("half"), ask.pod("whole", {}, gpus=1, spec={"runtimeClassName": "nvidia"}))
    for name in ("half", "whole"):
        ask.running(name)
        for answer in (ask.why(name), ask.why_from(name, EVERYTHING, "--all-namespaces")):
            assert (answer["verdict"], answer["warnings"]) == ("ok", []), answer

    def gpus():
        rows = ask.aliquot("queues", "-i", ask.site.inventory, "--cluster=rig")["queues"]
        return next(row["gpu"] for row in rows if row["name"] == "vision")

    wait_for("the queue's use", lambda: gpus()["used"] == 1.5)
    assert (gpus()["quota"], gpus()["limit"]) == (3, "unlimited")


def test_a_limit_that_is_left_out(ask):
    with ask.queues((ROOT / "tests/why/unset-limits.yaml").read_text()):
        zero = ["queue-limit-zero"]
        answer = ask.expect(ask.pending("unset", queue="optics"), *zero, pod_alone=zero)
        ask.expect(ask.pending("unset-memory", {"gpu-memory": "2000"}, queue="optics"), *zero, pod_alone=zero)

    assert "spec.resources.gpu.limit of optics" in answer["causes"][0]["fix"]


def test_the_limit_of_the_queue_and_of_its_parent(ask):
    with ask.queues(
        queue("dept", limit=1), queue("wide", "dept", limit=2), queue("slim", "dept", limit=0.25)
    ):
        ask.expect(ask.pending("own", queue="slim"), "queue-limit", pod_alone=["queue-limit"])
        answer = ask.expect(ask.pending("parent", {}, gpus=2, queue="wide"), "parent-queue-limit")

    assert "Queue dept" in answer["causes"][0]["summary"]


def test_a_deployment_in_a_queue_without_quota_beside_a_bare_pod_that_runs(ask):
    ask.create(ask.pod("bare", queue="default-queue"))
    ask.running("bare")

    answer = ask.expect(ask.workload("Deployment", "served", queue="default-queue"), "queue-quota")

    (pod,) = answer["causes"][0]["pods"]
    ask.unschedulable(pod)
    ask.expect(pod, "queue-quota", pod_alone=["queue-quota"])


def test_queues_that_take_no_pods(ask):
    with ask.queues(queue("orphan", "departed")):
        ask.expect(ask.pending("in-parent", queue="default-parent-queue"), "queue-not-leaf", pod_alone=[])
        ask.expect(ask.pending("in-none", queue="visoin"), "queue-missing", pod_alone=["queue-missing"])
        ask.expect(ask.pending("in-orphan", queue="orphan"), "queue-parent-missing")


def test_a_selector_a_taint_and_a_cordon(ask, node):
    selector = {"nodeSelector": {"example.dev/node-type": "gpu-shared"}}
    ask.expect(ask.pending("selective", spec=selector), "no-matching-node", pod_alone=["no-matching-node"])

    taint = f"taint node {node} example.dev/gpu=true:NoSchedule"
    with meanwhile(ask.site, taint, f"{taint}-"):
        ask.expect(ask.pending("intolerant"), "taint-not-tolerated", pod_alone=["taint-not-tolerated"])
    with meanwhile(ask.site, f"cordon {node}", f"uncordon {node}"):
        ask.expect(ask.pending("cordoned"), "nodes-unavailable", pod_alone=["nodes-unavailable"])


def test_requests_that_no_node_could_meet(ask, settings):
    ask.expect(ask.pending("many", {}, gpus=8), "request-too-large", pod_alone=["request-too-large"])
    ask.expect(ask.pending("vast", {"gpu-memory": str(2 * settings.gpu_memory_mib)}), "request-too-large")
    ask.expect(ask.pending("exact", {"gpu-memory": str(settings.gpu_memory_mib)}), "request-too-large")


def test_gpus_that_are_all_partly_taken(ask, settings):
    for number in range(settings.gpus):
        ask.create(ask.pod(f"holder-{number}", {"gpu-fraction": "0.7"}))
        ask.running(f"holder-{number}")

    ask.expect(ask.pending("late-half"), "gpus-full")
    ask.expect(ask.pending("late-memory", {"gpu-memory": str(settings.gpu_memory_mib // 2)}), "gpus-full")
    ask.expect(ask.pending("late-whole", {}, gpus=1), "gpus-full", pod_alone=["no-node-fits"])


def test_a_node_without_its_memory_label(ask, node, settings):
    label = f"label --overwrite node {node} nvidia.com/gpu.memory"
    with meanwhile(ask.site, f"{label}-", f"{label}={settings.gpu_memory_mib}"):
        ask.expect(ask.pending("unsized", {"gpu-memory": "4096"}), "gpu-memory-label-missing")


def test_gangs(ask):
    def job(name, pods, minimum):
        gang = {"kai.scheduler/batch-min-member": str(minimum)}
        size = {"parallelism": pods, "completions": pods}
        return ask.workload("Job", name, {}, gpus=1, settings=size, annotations=gang)

    ask.expect(job("short", 2, 3), "gang-incomplete")
    ask.expect(job("big", 4, 4), "gang-does-not-fit")


def test_near_misses_that_run_without_a_gpu(ask):
    missed = {
        "wrong-scheduler": ask.pod("wrong-scheduler", spec={"schedulerName": "default-scheduler"}),
        "request-misspelt": ask.pod("request-misspelt", {"gpu_fraction": "0.5"}),
        "request-unsupported": ask.pod(
            "request-unsupported", {"nvidia.com/container.work.gpu-memory.request": "4Gi"}
        ),
    }
    ask.create(*missed.values())
    for cause in missed:
        assert "runai-gpu-group" not in ask.running(cause)["metadata"]["labels"]
        ask.expect(cause, cause)


def test_workloads_whose_pods_are_refused(ask):
    ask.expect(
        ask.workload("Deployment", "classy", spec={"runtimeClassName": "absent"}), "runtime-class-missing"
    )
    ask.expect(ask.workload("Job", "percent", {"gpu-fraction": "50%"}), "request-invalid")


def test_a_reservation_pod_that_runs_under_runc(ask):
    """The rig's default runtime is nvidia, so here it takes a class to get what no class gives elsewhere."""
    plain = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc"}
    ask.create(plain | {"metadata": {"name": "plain"}})
    with binder_with(ask.site, "runtimeClassName", "plain"):
        ask.create(ask.pod("unreserved"))
        answer = ask.expect("unreserved", "reservation-no-gpu", in_files="reservation-not-ready")
        ask.site.kubectl("delete", "pod", "unreserved", "-n", ask.namespace)
    ask.site.kubectl("delete", "runtimeclass", "plain")

    assert "binder.runtimeClassName: nvidia" in answer["causes"][0]["fix"]


def test_services_that_are_down(ask):
    with stopped(ask.site, "kai-operator"):
        for service, cause in (
            ("pod-grouper", "pod-grouper-down"),
            ("kai-scheduler-default", "scheduler-down"),
            ("binder", "binder-down"),
        ):
            with stopped(ask.site, service):
                ask.create(ask.pod(cause))
                ask.expect(cause, cause, pod_alone=[])
            ask.running(cause)


def test_a_fraction_that_needs_a_node_with_and_without_the_scale_adjuster(ask):
    pools = [{"name": "shared", "kind": "fractional", "autoscaled": True}]
    scaled = Asker(ask.site.with_variables("autoscaled", aliquot_pools=pools), ask.namespace)
    elsewhere = {"nodeSelector": {"topology.kubernetes.io/zone": "empty"}}
    assert causes(scaled.why(ask.pending("early", spec=elsewhere))) == ["no-scale-adjuster"]
    ask.site.kubectl("delete", "pod", "early", "-n", ask.namespace)

    scaled.site.install()
    try:
        ask.pending("homeless", spec=elsewhere)
        wait_for("its scaling pod", lambda: ask.site.items("pods", "-n", "kai-scale-adjust"))
        answer = scaled.why("homeless")
        (finding,) = answer["waiting"] + answer["causes"]  # no autoscaler runs here, which shows in the end
        assert finding["id"] in ("node-expected", "autoscaler-idle")

        ask.create(ask.pod("bystander"))
        blocked = ask.expect("bystander", "scaling-pod-blocks")
        assert f"{ask.namespace}-homeless" in blocked["causes"][0]["evidence"][-1]
    finally:
        ask.site.kubectl("delete", "pods", "--all", "-n", ask.namespace)
        wait_for("no scaling pod", lambda: not ask.site.items("pods", "-n", "kai-scale-adjust"))
        ask.site.install()
