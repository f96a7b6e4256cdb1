"""Five releases that are bad on purpose, and a rehearsal that is interrupted, one after another in one lab."""

import subprocess

import pytest

from aliquot.kube import kinds
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.util import objects
from aliquot_lab.standins import defects
from tests.deploy.support import QUEUES, running_site
from tests.lab.driver import eventually
from tests.naming import names
from tests.rehearsal.support import codes, command, pins_with, written

pytestmark = pytest.mark.soak

SHORT_TIMEOUT = 30
"""With two of the releases, site.yml waits this long and then fails."""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab")) as running:
        running.declare(queues=QUEUES)
        running.converge()
        yield running


def assert_clean(site):
    assert not site.cluster.list(kinds.POD, NAMESPACE)
    assert not site.cluster.get(kinds.QUEUE, NAMESPACE)


def assert_restored(site, record):
    assert (record["verdict"], record["restored"]) == ("failed", True), record["reasons"]
    assert {reason["stage"] for reason in record["reasons"]} == {"upgrade"}
    charts = {each["chart"] for each in site.releases().values() if each["status"] == "deployed"}
    assert charts >= {"kai-scheduler-v0.18.9", "gpu-fractioning-v0.1.9"}
    assert not site.preflight()[0].has_work
    assert_clean(site)


def fails(site, folder, profile="read-only", timeout=120, **versions):
    site.declare(queues=QUEUES, timeout=timeout)
    result = site.run(command(site, folder, f"--to={pins_with(folder, **versions)}", f"--profile={profile}"))
    assert result.code == 1, result.output
    assert_restored(site, record := written(folder))
    return record


def test_enforcement_lost(site, tmp_path):
    record = fails(site, tmp_path, "smoke", gpu_fractioning=defects.ENFORCEMENT_LOST)

    assert codes(record) == ["enforcement_lost", "not_conformant"]
    assert "started without a cap" in record["reasons"][0]["message"]
    changed = {check["id"]: list(check["outcomes"].values()) for check in record["changed_checks"]}
    assert changed["memory.past-share"] == ["passed", "failed", "passed"]


def test_canaries_killed_fails_the_playbook_although_conformance_passes(site, tmp_path):
    site.declare(queues=QUEUES)
    pins = pins_with(tmp_path, kai_scheduler=defects.CANARIES_KILLED)
    settings = f"rehearsal_to={pins} rehearsal_report_dir={tmp_path} rehearsal_profile=read-only"

    result = site.play("rehearse", "-e", settings)

    assert result.code != 0
    assert "CANARIES KILLED" in result.text, result.output
    assert_restored(site, record := written(tmp_path / "lab"))
    assert codes(record)[0] == "canaries_killed"
    assert record["legs"][0]["holder_counts"]["evicted"] >= 2
    assert record["conformance"]["upgrade"]["verdict"] == "conformant"


def test_the_tenants_that_a_release_kills_are_named_unless_they_come_back(site, tmp_path):
    site.declare(queues=QUEUES, timeout=90)
    site.start_tenant("notebook", fraction="0.2")
    services = [replica_set(name) for name in ("api", "stranded")]
    pins = pins_with(tmp_path, kai_scheduler=defects.CANARIES_KILLED)

    with site.having(*services):
        eventually(lambda: len(site.cluster.list(kinds.POD, "default", fields="status.phase=Running")) == 3)
        # The running pod stays, and its replacement finds no node.
        nowhere = {"spec": {"template": {"spec": {"nodeSelector": {"pool": "gone"}}}}}
        site.cluster.patch(kinds.REPLICA_SET, "stranded", nowhere, "default")
        result = site.run(command(site, tmp_path, f"--to={pins}", "--profile=read-only"))
    site.stop_tenants()

    record = written(tmp_path)
    assert (result.code, record["verdict"], record["restored"]) == (1, "failed", False), result.output
    lost = {each["tenant"] for each in record["lost_tenants"] if each["stage"] == "return"}
    assert lost == {"Pod default/notebook", "ReplicaSet default/stranded"}, result.output
    assert names(result.output, "default/stranded", "unschedulable")


def replica_set(name):
    labels = {"app": name, "kai.scheduler/queue": "default-queue"}
    container = {"name": "work", "image": "example.com/api:1"}
    template = {
        "metadata": {"labels": labels, "annotations": {"gpu-fraction": "0.2"}},
        "spec": {
            "schedulerName": "kai-scheduler",
            "terminationGracePeriodSeconds": 0,
            "containers": [container],
        },
    }
    spec = {"selector": {"matchLabels": labels}, "template": template}
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}


def test_a_scheduler_that_never_returns(site, tmp_path):
    record = fails(site, tmp_path, timeout=SHORT_TIMEOUT, kai_scheduler=defects.SCHEDULER_NEVER_RETURNS)

    assert codes(record)[:2] == ["scheduling_lost", "site_failed"]
    assert "kai-scheduler-default" in record["reasons"][1]["message"]
    assert record["legs"][0]["gaps"]["scheduling"][-1]["end"] is None


def test_a_hook_that_cannot_start(site, tmp_path):
    record = fails(site, tmp_path, timeout=SHORT_TIMEOUT, kai_scheduler=defects.HOOK_CANNOT_START)

    assert codes(record) == ["site_failed"]
    assert "crd-upgrader" in record["reasons"][0]["message"]
    assert "ImagePullBackOff" in record["reasons"][0]["message"]
    assert record["legs"][0]["holder_counts"]["cap_in_force"] == 2


def test_queues_dropped(site, tmp_path):
    spec = {"parentQueue": "science", "resources": {"gpu": {"quota": 0.5, "limit": -1, "overQuotaWeight": 1}}}
    site.cluster.create(
        {
            "apiVersion": kinds.QUEUE.api_version,
            "kind": "Queue",
            "metadata": {"name": "by-hand"},
            "spec": spec,
        }
    )

    record = fails(site, tmp_path, kai_scheduler=defects.QUEUES_DROPPED)

    assert codes(record)[0] == "queues_lost"
    lost = set(record["legs"][0]["lost_queues"])
    assert lost >= {"by-hand is gone", "vision was deleted and created again"}
    assert "queue by-hand is gone" in record["not_undone"]
    assert "queue vision is gone" not in record["not_undone"], (
        "site.yml brings back what the inventory declares"
    )
    queues = {objects.name(queue): queue["spec"] for queue in site.cluster.list(kinds.QUEUE)}
    assert queues.keys() == {"default-parent-queue", "default-queue", "science", "vision", "by-hand"}
    assert queues["by-hand"]["resources"]["gpu"]["quota"] == 0.5


def test_an_interrupted_rehearsal_cleans_up_and_leaves_no_pass(site, tmp_path):
    site.declare(queues=QUEUES)
    (tmp_path / "rehearsal.json").write_text('{"verdict": "passed"}')
    words = command(site, tmp_path, "--to=2026-11", "--mode=HamiCore", "--profile=read-only")

    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=site.environment) as process:
        assert any("upgrade: Starting the canaries" in line for line in process.stderr)
        assert not (tmp_path / "rehearsal.json").exists()
        rival = site.run(command(site, tmp_path / "rival", "--to=2026-10"))
        assert any("upgrade: Converging" in line for line in process.stderr)
        assert site.cluster.list(kinds.POD, NAMESPACE)
        process.terminate()
        process.communicate()

    assert (rival.code, "holds the Lease aliquot-system/aliquot-rehearsal" in rival.text) == (1, True)
    assert (process.returncode, codes(written(tmp_path))) == (10, ["inconclusive"])
    assert_clean(site)
