"""What uninstall.yml refuses, removes and leaves, with the real Helm on an in-memory cluster."""

from dataclasses import replace

import pytest

from aliquot.cluster.proofs.store import read_proofs
from aliquot.errors import RefusedError
from aliquot.kube import kinds
from aliquot.model.spec import TENANCY
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.cluster.proofs.support import failed, proved, store_entries
from tests.deploy.support import QUEUES


def test_uninstall_refuses_while_a_tenant_runs(site):
    site.install(queues=QUEUES).add_tenant("trainer", fraction="0.5", queue="vision")
    with site.writing_nothing(), pytest.raises(RefusedError) as refusal:
        site.deploy("uninstall")
    assert "default/trainer" in str(refusal.value)
    assert "aliquot_allow: {uninstall: lab}" in str(refusal.value)


@pytest.mark.lasts(10)
def test_check_mode_shows_what_would_go_and_writes_nothing(site):
    store_entries(site.install(queues=QUEUES).cluster, {"uid": proved("gpu-1")})
    with site.writing_nothing():
        plan = site.converge("uninstall", "--check", "--diff").output
    assert "KAI Scheduler: remove" in plan
    assert "proofs of 1 node" in plan


@pytest.mark.lasts(10)
def test_uninstall_withdraws_the_proofs_and_keeps_the_failures(site):
    entries = {"good": proved("gpu-1"), "bad": failed("gpu-2")}
    store_entries(site.install().cluster, entries)

    site.deploy("uninstall")

    assert read_proofs(site.cluster).entries == entries | {"good": replace(entries["good"], proof=None)}


@pytest.mark.parametrize("is_ours", [True, False])
def test_the_records_of_an_uninstalled_release_go_only_if_a_run_of_ours_died_over_them(site, is_ours):
    site.install(queues=QUEUES)
    site.helm("uninstall", "gpu-tenancy", "--keep-history", "--namespace=aliquot-system")
    run = site._deploy_run(check_mode=False)
    run.take_lock()
    if is_ours:
        run.lock.note(TENANCY, 1)

    run.remove(TENANCY)

    records = site.cluster.list(kinds.SECRET, "aliquot-system", labels="owner=helm,name=gpu-tenancy")
    assert len(records) == (0 if is_ours else 1)
    assert run.lock.noted_revision(TENANCY) is None


@pytest.mark.lasts(15)
def test_a_reinstall_keeps_the_quota_of_the_default_queue(site):
    site.install(queues=QUEUES).edit(
        kinds.QUEUE, "default-queue", {"spec": {"resources": {"gpu": {"quota": 1}}}}
    )
    site.deploy("uninstall")
    assert {each.id for each in site.findings()} >= {"leftover-crd"}
    site.deploy()
    assert dig(site.cluster.get(kinds.QUEUE, "default-queue"), "spec.resources.gpu.quota") == 1
    assert not site.has_work()


@pytest.mark.lasts(15)
def test_when_told_uninstall_deletes_queues_and_crds(site):
    site.install(queues=QUEUES)
    site.converge("uninstall", "-e", "aliquot_uninstall_queues=true", "-e", "aliquot_uninstall_crds=true")
    assert [name for name in map(objects.name, site.cluster.list(kinds.CRD)) if "nfd" not in name] == []
    assert site.cluster.list(kinds.QUEUE) == []
    assert site.cluster.get(kinds.NAMESPACE, "vision")
