"""A run writes only to the cluster that it checked, and an empty variable or option drops no guard."""

import json
import shutil

import pytest

from aliquot.deploy.apply.release_manager import ReleaseManager
from aliquot.kube import kinds
from tests.memory_cluster import charts

QUEUES = [{"name": "vision"}]


@pytest.mark.parametrize("helm_major", [3, 4])
def test_helm_writes_where_the_identity_was_checked_though_the_kubeconfig_has_changed(
    new_site, monkeypatch, helm_major
):
    site, other = new_site().install(), new_site().install()
    site.declare(queues=QUEUES)
    site.helm_major, deploy = helm_major, ReleaseManager.deploy

    def after_a_change(*arguments, **options):
        shutil.copy(other.kubeconfig, site.kubeconfig)
        return deploy(*arguments, **options)

    monkeypatch.setattr(ReleaseManager, "deploy", after_a_change)
    site.deploy(roles=["tenancy"])

    assert (bool(site.cluster.get(kinds.QUEUE, "vision")), other.calls) == (True, [])


@pytest.mark.slow
def test_a_later_task_does_not_follow_the_kubeconfig_to_another_cluster(new_site, tmp_path):
    site, other = new_site().install(), new_site()
    site.declare(queues=QUEUES)
    swap = {"ansible.builtin.command": f"cp {other.kubeconfig} {site.kubeconfig}", "delegate_to": "localhost"}
    first, last = (
        {"ansible.builtin.import_role": {"name": f"aliquot.gpu.{each}"}}
        for each in ("kai_scheduler", "tenancy")
    )
    play = {"hosts": "gpu_clusters", "gather_facts": False, "tasks": [first, swap, last]}
    (playbook := tmp_path / "play.yml").write_text(json.dumps([play]))

    with other.writing_nothing():
        result = site.play(playbook)

    assert result.code != 0
    assert "now leads to another cluster" in result.text


@pytest.mark.slow
def test_an_uninstall_that_is_led_to_another_cluster_does_not_pass_for_done(new_site, tmp_path):
    site, other = new_site().install(queues=QUEUES), new_site()
    real, helm = charts.helm_program(site.helm_major), tmp_path / "helm"
    helm.write_text(f'#!/bin/sh\n{real} "$@" && cp {other.kubeconfig} {site.kubeconfig}\n')
    helm.chmod(0o755)
    site.declare(queues=QUEUES, helm=str(helm))

    with other.writing_nothing():
        result = site.play("uninstall")

    assert result.code != 0
    assert "now leads to another cluster" in result.text


@pytest.mark.parametrize(
    "name",
    [
        *("cluster_uid", "kubeconfig", "require_rehearsal"),
        *("node_admission", "queue_binding", "block_nvidia_visible_devices"),
    ],
)
@pytest.mark.parametrize("nothing", [None, "", "{{ none }}"])
def test_a_guard_with_nothing_after_it_is_an_error(user, name, nothing):
    assert user.only_problem(**{name: nothing}).startswith(f"error: aliquot_{name}:")


@pytest.mark.parametrize(
    "name",
    [
        "registry",
        "driver_version",
        "kai_scheduler_namespace",
        "conformance_nodes",
        "pool_policy",
        "gpu_operator_ownership",
    ],
)
def test_an_override_with_nothing_after_it_is_a_warning(user, name):
    assert user.only_problem(**{name: None}).startswith(f"warning: aliquot_{name}:")


@pytest.mark.parametrize(
    "arguments",
    [
        ["why", "a/b", "--context=prod", "--kubeconfig="],
        ["why", "a/b", "--context", " "],
        ["restart-uncapped", "--cluster=prod", "--apply", "-n", ""],
        ["conform", "--report-dir=out", "--node="],
        ["validate", "-i", ""],
    ],
)
def test_an_empty_option_does_not_stand_for_the_default(user, arguments):
    with pytest.raises(SystemExit, match="2"):
        user.run(*arguments)
    assert "is empty" in user.capture.readouterr().err
