"""Real controllers replace the evicted pods, a real API server keeps the budgets, and CUDA shows the limits."""

import json

import pytest

from aliquot.cli import main
from aliquot.kube import kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.deploy.support import running_site
from tests.lab.driver import Driver, eventually, kai_pod
from tests.naming import names
from tests.shared_labs import HAMI_CORE

CARD_MIB, HALF_MIB = 40_448, 20_480
UNSEEN = "kai-resource-isolator.io/webhook"


def workload(kind, name, replicas):
    pod = kai_pod(name, {"gpu-fraction": "0.5"}, queue="team", restartPolicy="Always")
    labels = pod["metadata"]["labels"] | {"app": name}
    template = {
        "metadata": {"labels": labels, "annotations": pod["metadata"]["annotations"]},
        "spec": pod["spec"],
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    if kind == "StatefulSet":
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
        template["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
    }


def create_queue(driver):
    """Create a queue with a quota, which a Deployment's pods need, since they are not preemptible."""
    share = {"quota": -1, "limit": -1, "overQuotaWeight": 1}
    spec = {"resources": dict.fromkeys(("gpu", "cpu", "memory"), share)}
    kind = {"apiVersion": kinds.QUEUE.api_version, "kind": "Queue"}
    eventually(lambda: driver.create(kind | {"metadata": {"name": "team"}, "spec": spec}))


def create(driver, kind, spec):
    driver.request("POST", kind.path("default"), {"metadata": {"name": "limits"}, "spec": spec})


def ready(driver, number):
    def all_ready():
        every = driver.all(kinds.POD, "default")
        if len(found := [pod for pod in every if objects.holds(pod, "Ready")]) != number:
            raise LookupError({objects.name(pod): pod["status"].get("conditions") for pod in every})
        return sorted(map(objects.name, found))

    return eventually(all_ready)


def run(inventory, capsys, *flags):
    capsys.readouterr()
    code = main(["restart-uncapped", "-i", str(inventory), "--cluster=lab", "--json", *flags])
    result = json.loads(capsys.readouterr().out)
    return code, sorted(dig(each, "hold.code") or each["state"] for each in result["pods"]), result


@pytest.mark.lab(HAMI_CORE)
def test_a_full_cluster_is_restarted_within_its_budget_once_the_webhook_sees_the_namespace(lab, capsys):
    driver = Driver(lab)
    create_queue(driver)
    driver.patch(kinds.NAMESPACE, "default", "", {"metadata": {"labels": {UNSEEN: "ignore"}}})
    eventually(
        lambda: (
            not dig(driver.create(kai_pod("x", {"gpu-fraction": "0.5"}), dry_run=True), "spec.volumes", [{}])[
                -1
            ].get("hostPath")
        )
    )
    driver.create(workload("Deployment", "api", 2))
    driver.create(workload("StatefulSet", "db", 1))
    driver.create(kai_pod("notebook", {"gpu-fraction": "0.5"}))
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "api"}}}
    create(driver, kinds.DISRUPTION_BUDGET, budget)
    before = ready(driver, 4)
    create(driver, kinds.RESOURCE_QUOTA, {"hard": {"pods": "4"}})
    eventually(lambda: driver.get(kinds.RESOURCE_QUOTA, "limits", "default")["status"]["used"])
    notebook = driver.pod("notebook")["metadata"]["uid"]
    assert {driver.report(name)["total_mib"] for name in before} == {CARD_MIB}

    assert run(lab.inventory, capsys, "--apply")[:2] == (1, ["admission"] * 3 + ["no_controller"])
    assert ready(driver, 4) == before

    driver.patch(kinds.NAMESPACE, "default", "", {"metadata": {"labels": {UNSEEN: None}}})
    eventually(lambda: run(lab.inventory, capsys)[1].count("restartable") == 3)
    code, states, result = run(lab.inventory, capsys, "--apply")

    assert (code, states) == (1, ["no_controller"] + ["restarted"] * 3), result
    assert driver.pod("notebook")["metadata"]["uid"] == notebook
    totals = {name: driver.report(name)["total_mib"] for name in ready(driver, 4) if name != "notebook"}
    assert set(totals.values()) == {HALF_MIB}
    assert {f"default/{name}" for name in totals} == {each["replacement"] for each in result["pods"]} - {None}


@pytest.mark.soak
def test_after_a_change_of_mode_and_with_a_rival_for_the_freed_room(tmp_path, capsys):
    with running_site(tmp_path / "lab", mode="NonMemoryEnforced") as site:
        driver = Driver(site.lab)
        site.deploy()
        create_queue(driver)
        driver.create(workload("Deployment", "api", 4))
        ready(driver, 4)
        site.deploy_with_consent(sharing_mode="HamiCore")

        assert run(site.inventory, capsys)[:2] == (1, ["restartable"] * 4)
        first = f"--pod=default/{ready(driver, 4)[0]}"
        assert run(site.inventory, capsys, "--apply", first)[:2] == (0, ["restarted"])
        assert (
            sorted(driver.report(name)["total_mib"] for name in ready(driver, 4))
            == [HALF_MIB] + [CARD_MIB] * 3
        )

        driver.create(kai_pod("rival", {"gpu-fraction": "0.5"}, queue="team", priorityClassName="inference"))
        code, states, result = run(site.inventory, capsys, "--apply", "--timeout=1")

        assert (code, states) == (1, ["evicted", "restartable", "restartable"]), result
        assert names(result["notes"], "default/rival")
        assert run(site.inventory, capsys, "--apply")[:2] == (1, ["workload_unsettled"] * 2)

        driver.delete(kinds.POD, "rival", "default")
        eventually(lambda: not site.pod("rival"))
        ready(driver, 4)
        assert run(site.inventory, capsys, "--apply")[:2] == (0, ["restarted"] * 2)
        assert {driver.report(name)["total_mib"] for name in ready(driver, 4)} == {HALF_MIB}
