"""The chart's CronJob on a real kubelet, against the real KAI and HAMi-core, with only its ServiceAccount's rights."""

import base64
import json
import tarfile
from io import BytesIO

import pytest

from aliquot.cluster.proofs.store import LABEL
from aliquot.suite.pods.manifests import NAMESPACE
from tests.reports.support import validate
from tests.rig import runner_image
from tests.rig.pods import HALF, Tenant
from tests.rig.settings import NAME, NODE
from tests.rig.sites import by_id, wait_for

ACCOUNT = f"system:serviceaccount:{NAMESPACE}:{NAMESPACE}"
HERE = ("-n", NAMESPACE)


@pytest.fixture(scope="module")
def install(capped):
    runner_image.load(capped)
    variables = capped.variables_in_cluster

    def install(**nightly):
        nightly = {
            "enabled": True,
            "cluster": NAME,
            "image": runner_image.IMAGE,
            "profile": "smoke",
        } | nightly
        nightly["variables"] = variables | nightly.get("variables", {})
        values = json.dumps({"sharingMode": variables["aliquot_sharing_mode"], "nightly": nightly})
        release = ["nightly", "charts/gpu-conformance", "-n", "aliquot-system", "--values=-"]
        done = capped.run("helm", "upgrade", "--install", *release, stdin=values)
        assert done.returncode == 0, done.stderr

    yield install
    capped.run("helm", "uninstall", "nightly", "-n", "aliquot-system", "--wait")


@pytest.fixture(scope="module")
def team(capped):
    """A team's namespace with one fraction in it, on a cluster that has no record of proofs yet."""
    capped.kubectl("delete", "configmaps", "--all-namespaces", f"--selector={LABEL}")
    with capped.namespace("team") as namespace:
        tenant = Tenant(capped, namespace)
        tenant.submit(tenant.manifest("half", HALF))
        tenant.running("half")
        yield tenant


def outcome(capped, job):
    """The exit code of a Job's pod, and the files of the report that it kept."""
    (pod,) = wait_for("the runner", lambda: capped.items("pods", *HERE, f"--selector=job-name={job}"))
    name = pod["metadata"]["name"]
    wait_for("the runner's start", lambda: capped.get("pod", name, *HERE)["status"]["phase"] != "Pending")
    print(capped.kubectl("logs", "--follow", name, *HERE))

    def ended():
        return capped.get("pod", name, *HERE)["status"]["containerStatuses"][0]["state"].get("terminated")

    code = wait_for("the runner's end", ended)["exitCode"]
    kept = capped.get("configmap", f"{NAMESPACE}-report", *HERE)
    with tarfile.open(fileobj=BytesIO(base64.b64decode(kept["binaryData"]["report.tar.gz"]))) as archive:
        files = {each.name: archive.extractfile(each).read().decode() for each in archive}
    validate("fleet", fleet := json.loads(files["fleet.json"]))
    assert kept["metadata"]["labels"]["aliquot.dev/verdict"] == fleet["verdict"]
    return code, fleet["clusters"][0], files


def test_the_cron_job_proves_the_cluster_and_remembers_the_night_before(capped, team, install):
    install(schedule="* * * * *")
    (job,) = wait_for("the CronJob's Job", lambda: capped.items("jobs", *HERE))
    capped.kubectl("patch", "cronjob", NAMESPACE, *HERE, '--patch={"spec": {"suspend": true}}')
    before = capped.stored_writes()

    code, cluster, files = outcome(capped, job["metadata"]["name"])

    report = cluster["report"]
    assert (code, report["verdict"], report["scope"]["nodes_tested"]) == (0, "conformant", 1)
    assert (report["coverage"]["covered"], report["coverage"]["fractions"]) == (1, 1)
    next_pod = by_id(report)["admission.next-pod"]
    assert (next_pod["outcome"], next_pod["evidence"]["namespaces"]) == ("passed", [team.namespace])
    assert "rig is conformant" in files["index.html"]
    assert capped.stored_writes() == before
    events = map(json.loads, (capped.directory / "audit.log").read_text().splitlines())
    assert any(
        each["user"]["username"] == ACCOUNT and each["objectRef"]["resource"] == "pods" for each in events
    )
    assert len(capped.items("pods", *HERE)) == 1
    assert capped.conform("--profile=read-only")["coverage"]["nodes"][NODE]["state"] == "proved"
    for_real = capped.try_kubectl(
        "create", f"--as={ACCOUNT}", "--filename=-", stdin=team.manifest("intruder", HALF)
    )
    assert f"{NAMESPACE}-dry-runs" in for_real.stderr, "the right to make dry runs also starts pods"

    install(suspend=True, variables={"aliquot_kai_scheduler_version": "v0.17.1"})
    capped.kubectl("create", "job", *HERE, f"--from=cronjob/{NAMESPACE}", "second")
    code, cluster, files = outcome(capped, "second")

    assert (code, [each["verdict"] for each in cluster["runs"]]) == (1, ["conformant", "violated"])
    assert cluster["changes"][0]["trend"] == "worse"
    assert cluster["findings"][0]["bundle"]["file"] in files
