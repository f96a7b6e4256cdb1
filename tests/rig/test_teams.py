"""The queue binding and the retirement of a team, through site.yml and with the real KAI's pod-grouper."""

import json

from tests.rig.pods import HALF, Tenant
from tests.rig.sites import wait_for

TEAM, OTHER = "rig-vision", "rig-speech"
QUEUE_LABEL = "kai.scheduler/queue"


def workload(tenant, kind, name, labels):
    """Return a workload that has these labels on itself, and no queue on its pods."""
    pod = json.loads(tenant.manifest(name, HALF))
    template = {"metadata": {"labels": {"app": name}, "annotations": HALF}, "spec": pod["spec"]}
    spec = {"template": template}
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": {"app": name}}
    version = "batch/v1" if kind == "Job" else "apps/v1"
    metadata = {"name": name, "namespace": tenant.namespace, "labels": labels}
    return json.dumps({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})


def queue_once_running(tenant, app):
    def running():
        found = tenant.site.items("pods", "-n", tenant.namespace, f"--selector=app={app}")
        return [pod for pod in found if pod["status"]["phase"] == "Running"]

    (pod,) = wait_for(f"a running pod of {app}", running)
    return tenant.get("podgroups.scheduling.run.ai", pod["metadata"]["annotations"]["pod-group-name"])[
        "spec"
    ]["queue"]


def test_a_team_is_held_to_its_queue_and_then_retired(real):
    own = real.variables["aliquot_queues"]
    teams = [{"name": name, "namespaces": [name], "gpu": {"quota": 1}} for name in (TEAM, OTHER)]
    tenant = Tenant(real, TEAM)

    def refusal(manifest):
        return real.try_kubectl("create", "--dry-run=server", "--filename=-", stdin=manifest).stderr

    try:
        real.with_variables("bound", aliquot_queues=own + teams, aliquot_queue_binding="deny").install()
        wait_for("the binding", lambda: "does not belong" in refusal(tenant.manifest("a", HALF, queue=OTHER)))
        for kind in ("Deployment", "Job"):
            assert OTHER in refusal(workload(tenant, kind, "foreign", {"project": OTHER}))
        tenant.submit(
            workload(tenant, "Deployment", "web", {QUEUE_LABEL: TEAM}),
            workload(tenant, "Job", "batch", {"project": TEAM}),
        )
        assert [queue_once_running(tenant, app) for app in ("web", "batch")] == [TEAM, TEAM]

        # The policy knows nothing of this owner's kind, which stands for any custom workload.
        real.kubectl("create", "configmap", "owner", "-n", TEAM)
        real.kubectl("label", "configmap", "owner", "-n", TEAM, f"{QUEUE_LABEL}={OTHER}")
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner"}
        owner["uid"] = tenant.get("configmap", "owner")["metadata"]["uid"]
        pod = json.loads(tenant.manifest("owned", HALF))
        pod["metadata"] |= {"labels": {}, "ownerReferences": [owner]}
        tenant.submit(json.dumps(pod))

        def refusals():
            events = real.items("events", "-n", TEAM, "--field-selector=involvedObject.name=owned")
            return [each for each in events if f'"{OTHER}" does not belong' in each["message"]]

        assert wait_for("the pod-grouper's event", refusals)[0]["reason"] == "PodGrouperWarning"
        assert "nodeName" not in tenant.get("pod", "owned")["spec"]
    finally:
        real.kubectl("delete", "deployments,jobs,pods", "--all", "-n", TEAM)
        wait_for("free GPUs", lambda: not real.items("pods", "-n", "kai-resource-reservation"))
        consent = real.variables.get("aliquot_allow", {}) | {"queue_retirement": f"{OTHER},{TEAM}"}
        retired = real.with_variables("retired", aliquot_retired_queues=[TEAM, OTHER], aliquot_allow=consent)
        retired.install()

    assert not {TEAM, OTHER} & {each["metadata"]["name"] for each in real.items("queues.scheduling.run.ai")}
    assert not [key for key in real.get("namespace", TEAM)["metadata"]["labels"] if key.startswith("queue.")]
    assert retired.install() == 0
