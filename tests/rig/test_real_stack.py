"""The unmodified roles and suite against upstream's own GPU Operator and KAI Scheduler."""

import json
import sys

import pytest
import yaml

from tests.rig.lifecycle import ROOT
from tests.rig.pods import CDI_PREFIX, GROUP_LABEL, HALF, UUID_ANNOTATION, Tenant
from tests.rig.settings import NODE, REGISTRY


@pytest.fixture
def pins(settings):
    return yaml.safe_load((ROOT / "pins" / f"{settings.pins}.yml").read_text())


@pytest.fixture
def tenant(real, request):
    with real.namespace(request.node.name.replace("_", "-")[:50].strip("-")) as namespace:
        yield Tenant(real, namespace)


@pytest.fixture
def disabled(real):
    """The same cluster with sharing turned off, and afterwards on again."""
    site = real.with_variables(
        "off", aliquot_sharing_mode="Disabled", aliquot_allow={"mode_change": "Disabled"}
    )
    assert site.install() > 0
    yield site
    real.with_variables("on", aliquot_allow={"mode_change": "NonMemoryEnforced"}).install()


def test_kai_runs_at_the_pinned_version_from_the_config_that_its_hook_applied(real, pins):
    config = real.get("configs.kai.scheduler", "kai-config", "--show-managed-fields")
    assert "helm" not in {entry["manager"] for entry in config["metadata"]["managedFields"]}
    assert config["spec"]["admission"]["gpuSharing"] is True

    deployments = real.items("deployments", "-n", "kai-scheduler")
    images = {each["spec"]["template"]["spec"]["containers"][0]["image"] for each in deployments}
    repository = f"{REGISTRY}/kai-scheduler/kai-scheduler"
    services = ("operator", "admission", "binder", "scheduler")
    assert images >= {f"{repository}/{name}:{pins['kai_scheduler']}" for name in services}
    assert all(each["status"]["availableReplicas"] == each["spec"]["replicas"] for each in deployments)


def test_the_live_cluster_policy_carries_our_values_and_is_reconciled(real, pins):
    policy = real.get("clusterpolicies.nvidia.com", "cluster-policy")
    assert policy["metadata"]["labels"]["app.kubernetes.io/version"] == pins["gpu_operator"]
    assert policy["spec"]["driver"]["version"] == pins["driver"]
    assert policy["spec"]["toolkit"]["repository"] == f"{REGISTRY}/nvidia/k8s"
    assert policy["spec"]["cdi"]["enabled"] is True
    (ready,) = (each for each in policy["status"]["conditions"] if each["type"] == "Ready")
    assert (ready["status"], ready["reason"]) == ("True", "Reconciled")


def test_the_operands_gave_the_node_its_gpus_and_the_pinned_driver(real, pins, settings):
    node = real.get("node", NODE)
    assert node["status"]["allocatable"]["nvidia.com/gpu"] == str(settings.gpus)
    assert node["metadata"]["labels"]["nvidia.com/cuda.driver-version.full"] == pins["driver"]
    assert node["metadata"]["labels"]["nvidia.com/gpu.memory"] == str(settings.gpu_memory_mib)
    assert "run.ai/fake.gpu" not in node["metadata"]["labels"]


def test_a_second_run_changes_and_stores_nothing(real):
    before = real.stored_writes()
    assert any("/secrets" in write for write in before), (
        "the audit log does not show the first run's releases"
    )
    assert real.install() == 0
    assert real.stored_writes() == before


def test_two_halves_share_one_card_while_another_is_free(real, tenant, settings):
    names = ("left", "right")
    tenant.submit(*(tenant.manifest(name, HALF) for name in names))
    left, right = pods = [tenant.running(name) for name in names]

    assert left["spec"]["nodeName"] == right["spec"]["nodeName"]
    assert {pod["metadata"]["annotations"]["received-resource-type"] for pod in pods} == {"Fraction"}
    assert left["metadata"]["labels"][GROUP_LABEL] == right["metadata"]["labels"][GROUP_LABEL]

    (reservation,) = tenant.reservations(left)
    assert reservation["spec"]["nodeName"] == left["spec"]["nodeName"]
    assert "/resourcereservation:" in reservation["spec"]["containers"][0]["image"]
    uuid = reservation["metadata"]["annotations"][UUID_ANNOTATION]
    assert uuid in settings.gpu_uuids
    assert [tenant.device(pod) for pod in pods] == [CDI_PREFIX + uuid] * 2

    assert [tenant.cards_inside(name) for name in names] == [[uuid], [uuid]]

    tenant.submit(tenant.manifest("third", HALF))
    assert tenant.device(tenant.running("third")).removeprefix(CDI_PREFIX) in set(settings.gpu_uuids) - {uuid}


def test_containerd_itself_gives_a_whole_gpu_pod_its_card_and_a_plain_pod_none(real, tenant, settings):
    tenant.submit(tenant.manifest("whole", {}, gpus=1), tenant.manifest("plain", {}))
    pod, _ = tenant.running("whole"), tenant.running("plain")

    assert "runtimeClassName" not in pod["spec"]
    (uuid,) = tenant.cards_inside("whole")
    assert tenant.card_nodes("whole") == [f"nvidia{settings.gpu_uuids.index(uuid)}"]
    assert tenant.card_nodes("plain") == []


def test_the_suite_finds_it_conformant_and_says_what_it_did_not_prove(real_report):
    assert real_report["verdict"] == "conformant", real_report["checks"]
    assert real_report["hardware"] == "simulated"
    assert real_report["scope"]["enforcement_proved"] is False
    assert {"passed", "known_limit"} <= {check["outcome"] for check in real_report["checks"]}


def test_every_image_that_the_kubelet_started_is_on_the_mirror_list(real, real_report):
    listing = real.run(sys.executable, "-m", "aliquot", "mirror", "-i", real.inventory, "--json")
    assert listing.returncode == 0, listing.stderr
    events = real.items("events", "--all-namespaces", "--field-selector=reason=Pulled")
    started = {event["message"].split('"')[1] for event in events}
    assert all(any(part in image for image in started) for part in ("crd-upgrader", "reservation", "driver:"))
    assert started <= {piece["target"] for piece in json.loads(listing.stdout)}


def test_disabled_refuses_fractions_and_is_conformant(disabled):
    assert "GPU sharing is disabled" in Tenant(disabled, "default").refusal(HALF)
    report = disabled.conform()
    assert (report["mode"], report["verdict"]) == ("Disabled", "conformant"), report["checks"]
