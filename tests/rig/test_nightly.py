"""The chart's CronJob on a real kubelet, against the real KAI, with no rights but its ServiceAccount's."""

import base64
import json
import tarfile
from io import BytesIO

import pytest

from aliquot.suite.pods.manifests import NAMESPACE
from tests.reports.support import validate
from tests.rig import keeper, runner_image
from tests.rig.errors import run
from tests.rig.settings import NAME, Files
from tests.rig.sites import wait_for

ACCOUNT = f"system:serviceaccount:{NAMESPACE}:{NAMESPACE}"
HERE = ("-n", NAMESPACE)


@pytest.fixture(scope="module")
def install(real):
    runner_image.build(archive := real.directory / "runner.tar")
    (holder,) = keeper.children(keeper.running(Files(real.directory)))
    run(
        "nsenter",
        f"--target={holder}",
        "--mount",
        "--pid",
        "ctr",
        "-n",
        "k8s.io",
        "images",
        "import",
        archive,
    )
    archive.unlink()
    local = ("aliquot_context", "aliquot_kubeconfig", "aliquot_helm", "aliquot_registry_ca_file")
    variables = {name: value for name, value in real.variables.items() if name not in local}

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
        done = real.run("helm", "upgrade", "--install", *release, stdin=values)
        assert done.returncode == 0, done.stderr

    yield install
    real.run("helm", "uninstall", "nightly", "-n", "aliquot-system", "--wait")


def outcome(real, job):
    """The exit code of a Job's pod, and the files of the report that it kept."""
    (pod,) = wait_for("the runner", lambda: real.items("pods", *HERE, f"--selector=job-name={job}"))
    name = pod["metadata"]["name"]
    wait_for("the runner's start", lambda: real.get("pod", name, *HERE)["status"]["phase"] != "Pending")
    print(real.kubectl("logs", "--follow", name, *HERE))

    def ended():
        return real.get("pod", name, *HERE)["status"]["containerStatuses"][0]["state"].get("terminated")

    code = wait_for("the runner's end", ended)["exitCode"]
    kept = real.get("configmap", f"{NAMESPACE}-report", *HERE)
    with tarfile.open(fileobj=BytesIO(base64.b64decode(kept["binaryData"]["report.tar.gz"]))) as archive:
        files = {each.name: archive.extractfile(each).read().decode() for each in archive}
    validate("fleet", fleet := json.loads(files["fleet.json"]))
    assert kept["metadata"]["labels"]["aliquot.dev/verdict"] == fleet["verdict"]
    return code, fleet["clusters"][0], files


def test_the_cron_job_proves_the_cluster_and_remembers_the_night_before(real, install):
    install(schedule="* * * * *")
    (job,) = wait_for("the CronJob's Job", lambda: real.items("jobs", *HERE))
    real.kubectl("patch", "cronjob", NAMESPACE, *HERE, '--patch={"spec": {"suspend": true}}')
    before = real.stored_writes()

    code, cluster, files = outcome(real, job["metadata"]["name"])

    report = cluster["report"]
    assert (code, report["verdict"], report["scope"]["nodes_tested"]) == (0, "conformant", 1)
    assert "rig is conformant" in files["index.html"]
    assert real.stored_writes() == before
    events = map(json.loads, (real.directory / "audit.log").read_text().splitlines())
    assert any(
        each["user"]["username"] == ACCOUNT and each["objectRef"]["resource"] == "pods" for each in events
    )
    assert len(real.items("pods", *HERE)) == 1

    install(suspend=True, variables={"aliquot_kai_scheduler_version": "v0.17.1"})
    real.kubectl("create", "job", *HERE, f"--from=cronjob/{NAMESPACE}", "second")
    code, cluster, files = outcome(real, "second")

    assert (code, [each["verdict"] for each in cluster["runs"]]) == (1, ["conformant", "violated"])
    assert cluster["changes"][0]["trend"] == "worse"
    assert cluster["findings"][0]["bundle"]["file"] in files
