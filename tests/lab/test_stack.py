"""The stand-in components work together, under NvFractions on the newest charts and HamiCore on older ones."""

import pytest

from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import holds, name_of, new, node_of
from aliquot_lab.lifecycle import NodeShape
from tests.lab.driver import Driver, Refused, condition, eventually, kai_pod
from tests.lab.specs import HAMI_CORE_V17
from tests.shared_labs import LabSpec

HALF = {"gpu-fraction": "0.5"}
PAST_HALF = 21504
OK, OUT_OF_MEMORY = 0, 2
NODE_CONDITION = "gpu-fractioning.nvidia.com/Ready"
WITH_AN_OLD_DRIVER = LabSpec(
    "old-driver",
    nodes=[NodeShape("gpu-1", 2), NodeShape("gpu-2", 1), NodeShape("old", 1, host_driver="595.91.07")],
)


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def queue(name, parent=None, **gpu):
    free = {"quota": -1, "limit": -1}
    spec = {"parentQueue": parent, "resources": {"cpu": free, "memory": free, "gpu": gpu}}
    return new(kinds.QUEUE, name, spec=spec)


@pytest.fixture
def cluster(lab):
    return Driver(lab)


@pytest.mark.lab(WITH_AN_OLD_DRIVER)
class TestNvFractions:
    def test_two_halves_share_a_card_and_a_third_takes_another(self, cluster):
        a, b, c = (cluster.run(kai_pod(name, HALF, allocate=PAST_HALF, **on("gpu-1"))) for name in "abc")
        assert a["gpus"] == b["gpus"] != c["gpus"]
        assert (a["total_mib"], a["allocation"]) == (20480, OUT_OF_MEMORY)
        assert (
            cluster.pod("a")["metadata"]["annotations"]["nvidia.com/container.main.gpu-memory.request"]
            == "20Gi"
        )
        holders = cluster.all(kinds.POD, "kai-resource-reservation")
        reserved = {pod["metadata"]["annotations"]["run.ai/reserve_for_gpu_index"] for pod in holders}
        assert reserved == {*a["gpus"], *c["gpus"]}
        parent = "default-parent-queue"
        eventually(
            lambda: cluster.get(kinds.QUEUE, parent)["status"]["allocated"] == {"nvidia.com/gpu": "1500m"}
        )

    def test_a_pod_that_does_not_fit_runs_once_there_is_room(self, cluster):
        cluster.run(kai_pod("big", {"gpu-fraction": "0.75"}, **on("gpu-2")))
        assert "didn't have enough resources: GPUs" in cluster.refusal(kai_pod("next", HALF, **on("gpu-2")))
        cluster.delete(kinds.POD, "big", "default")
        assert cluster.report("next")["total_mib"] == 20480

    def test_compute_modes_never_share_a_card_and_a_limit_may_exceed_the_request(self, cluster):
        key = "nvidia.com/container.main."
        bursting = {key + "gpu-memory.request": "1Gi", key + "gpu-memory.limit": "3Gi"}
        sliced = cluster.run(kai_pod("sliced", bursting, **on("gpu-1")))
        shared = cluster.run(
            kai_pod("sm", bursting | {key + "gpu-compute.mode": "sm-sharing"}, **on("gpu-1"))
        )
        assert sliced["gpus"] != shared["gpus"]
        assert (shared["total_mib"], shared["env"]["CUDA_MPS_PIPE_DIRECTORY"]) == (3072, "/tmp/nvidia-mps")

    def test_a_share_of_several_devices(self, cluster):
        assert len(set(cluster.run(kai_pod("wide", HALF | {"gpu-fraction-num-devices": "2"}))["gpus"])) == 2

    @pytest.mark.parametrize(
        ("fault", "total"), [("memory-hook-skipped", 40448), ("limit-only-reported", 20480)]
    )
    def test_a_fault_lifts_the_cap_on_its_node_alone_and_the_node_stays_ready(self, cluster, fault, total):
        cluster.lab.inject(fault, "gpu-2")
        broken, sound = (
            cluster.run(kai_pod(node, HALF, allocate=PAST_HALF, **on(node))) for node in ("gpu-2", "gpu-1")
        )
        assert (broken["allocation"], broken["total_mib"], sound["allocation"]) == (OK, total, OUT_OF_MEMORY)
        assert broken["env"]["NVIDIA_GPU_MEMORY_LIMIT"] == "20480"
        assert condition(cluster.get(kinds.NODE, "gpu-2"), NODE_CONDITION)["status"] == "True"
        cluster.lab.clear_faults()
        assert cluster.run(kai_pod("after", HALF, **on("gpu-2")))["total_mib"] == 20480

    def test_a_fractions_usage_is_served_through_the_pod_proxy(self, cluster):
        def sample():
            pods = cluster.all(kinds.POD, "gpu-fractioning")
            name = next(
                name_of(pod) for pod in pods if "fractiond" in name_of(pod) and node_of(pod) == "gpu-2"
            )
            with cluster.open("GET", kinds.POD.path("gpu-fractioning", f"{name}:2112/proxy/metrics")) as page:
                return [line.split()[-1] for line in page.read().decode().splitlines() if 'pod="a"' in line]

        cluster.run(kai_pod("a", HALF, allocate=1000, **on("gpu-2")))
        assert sample() == [str((1000 + 416) * 2**20)]
        cluster.lab.inject("metrics-empty")
        assert sample() == []

    @pytest.mark.parametrize(
        ("fault", "phase"), [("fractiond-hung", "Failed"), ("wrong-cri-socket", "Running")]
    )
    def test_on_reconnecting_fractiond_stops_what_it_missed_if_it_has_the_socket(self, cluster, fault, phase):
        def daemon():
            pods = cluster.all(kinds.POD, "gpu-fractioning")
            return {node_of(pod): pod for pod in pods if "fractiond" in name_of(pod)}["gpu-2"]

        cluster.lab.inject(fault)
        assert cluster.run(kai_pod("missed", HALF, **on("gpu-2")))["gpus"] == []
        cluster.delete(kinds.POD, old := name_of(daemon()), "gpu-fractioning")
        eventually(lambda: name_of(pod := daemon()) != old and holds(pod))
        eventually(lambda: cluster.pod("missed")["status"]["phase"] == phase)

    def test_an_old_driver_keeps_fractions_off_its_node(self, cluster):
        reason = "GPUDriverVersionUnsupported"
        eventually(lambda: condition(cluster.get(kinds.NODE, "old"), NODE_CONDITION)["reason"] == reason)
        assert (
            condition(cluster.get(kinds.FRACTIONING_CONFIG, "default"), "Ready")["reason"]
            == "ComponentNotReady"
        )
        assert "not ready for fractional GPU scheduling" in cluster.refusal(kai_pod("a", HALF, **on("old")))

    def test_queues_refuse_as_upstream_does(self, cluster):
        for manifest in (queue("team", limit=0.5), queue("crew", "team", limit=-1), queue("unset")):
            cluster.create(manifest)
        cluster.run(kai_pod("within", HALF, queue="crew"))
        assert cluster.refusal(kai_pod("over", HALF, queue="crew")).startswith("OverLimit: team quota")
        assert "Limit is 0 GPUs" in cluster.refusal(kai_pod("zero", HALF, queue="unset"))
        assert cluster.refusal(kai_pod("inner", HALF, queue="team")) == "Unable to schedule pod"
        assert "Queue 'nope' does not exist" in cluster.refusal(kai_pod("lost", HALF, queue="nope"))
        assert "NonPreemptibleOverQuota" in cluster.refusal(kai_pod("firm", HALF, priorityClassName="build"))
        with pytest.raises(Refused, match="resources must be specified"):
            cluster.create(new(kinds.QUEUE, "empty", spec={}))

    def test_only_the_binder_may_name_devices(self, cluster):
        with pytest.raises(Refused, match=r"admission\.kai-scheduler\.svc.*may only be modified by"):
            cluster.create(kai_pod("greedy", HALF | {"nvidia.com/container.main.gpus.devices": "all"}))

    @pytest.mark.spoils_lab
    def test_an_idle_upgrade_recreates_the_fractioning_config(self, cluster):
        def config():
            return cluster.get(kinds.FRACTIONING_CONFIG, "default")

        before = config()["metadata"]["uid"]
        # Without a wait, Helm 4 applies the new config onto the one that is being deleted, and loses it.
        cluster.install("gpu-fractioning", "v0.1.9", flags=["--wait=legacy"])
        assert config()["metadata"]["uid"] != before
        eventually(lambda: condition(config(), "FractiondReady")["message"] == "3 of 3 pods ready")
        assert cluster.run(kai_pod("after", HALF))["total_mib"] == 20480


@pytest.mark.lab(HAMI_CORE_V17)
class TestHamiCore:
    def test_a_request_in_mib_is_capped_at_the_next_hundredth_of_the_card(self, cluster):
        seen = cluster.run(kai_pod("a", {"gpu-memory": "4096"}, allocate=5000))
        assert (seen["env"]["GPU_PORTION"], seen["env"]["CUDA_DEVICE_MEMORY_LIMIT"]) == ("0.11", "4505m")
        assert (seen["total_mib"], seen["allocation"]) == (4505, OUT_OF_MEMORY)

    def test_a_deployment_is_not_preemptible_and_so_needs_quota(self, cluster):
        pod = kai_pod("web", HALF, restartPolicy="Always")
        template = {"metadata": pod["metadata"], "spec": pod["spec"]}
        spec = {"selector": {"matchLabels": pod["metadata"]["labels"]}, "template": template}
        cluster.create(new(kinds.DEPLOYMENT, "web", "default", spec=spec))
        group = eventually(
            lambda: cluster.all(kinds.POD_GROUP, "default")[0]["status"]["schedulingConditions"]
        )
        assert [entry["reason"] for entry in group[0]["reasons"]] == ["NonPreemptibleOverQuota"]

    def test_a_missing_library_leaves_the_variable_and_no_cap(self, cluster):
        cluster.lab.inject("hami-library-missing")
        seen = cluster.run(kai_pod("a", HALF, allocate=PAST_HALF))
        assert (seen["env"]["CUDA_DEVICE_MEMORY_LIMIT"], seen["allocation"]) == ("20480m", OK)
        assert "cannot be preloaded" in cluster.log("a")

    def test_while_the_isolators_webhook_is_scaled_down_pods_are_admitted_uncapped(self, cluster):
        def scale(replicas):
            name, namespace = "kai-resource-isolator-webhook", "kai-resource-isolator"
            cluster.patch(kinds.DEPLOYMENT, name, namespace, {"spec": {"replicas": replicas}})
            eventually(
                lambda: ("ld.so.preload" in str(cluster.create(kai_pod("a", HALF), dry_run=True))) == replicas
            )

        scale(0)
        try:
            assert cluster.run(kai_pod("a2", HALF, allocate=PAST_HALF))["allocation"] == OK
        finally:
            scale(1)

    def test_losing_a_reservation_pod_deletes_its_tenants(self, cluster):
        cluster.run(kai_pod("a", HALF))
        cluster.delete(kinds.POD, "", "kai-resource-reservation")
        eventually(lambda: cluster.all(kinds.POD, "default") == [])

    def test_with_sharing_off_in_the_config_a_fraction_is_refused(self, cluster):
        """test_charts.py shows that this version's chart writes such a Config for the newer key gpuSharingMode."""
        cluster.patch(kinds.KAI_CONFIG, "kai-config", "", {"spec": {"admission": {"gpuSharing": False}}})
        cluster.await_kai()
        with pytest.raises(Refused, match="GPU sharing is disabled"):
            cluster.create(kai_pod("a", HALF))
