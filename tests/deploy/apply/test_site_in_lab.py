"""One cluster's life on a real API server, under each Helm. Each stage needs the one before, so they are one test."""

import pytest

from aliquot.kube import kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.deploy.support import QUEUES, running_site
from tests.lab.driver import eventually

POLICY = (kinds.CLUSTER_POLICY, "cluster-policy")
HAND_EDIT = {"spec": {"mig": {"strategy": "mixed"}}}
PLAIN_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "plain", "namespace": "default"},
    "spec": {"containers": [{"name": "main", "image": "example.com/app:1"}]},
}


@pytest.mark.slow
@pytest.mark.parametrize("helm", [4, 3], ids="helm{}".format)
@pytest.mark.lasts(130)
def test_install_repair_upgrade_and_uninstall(tmp_path, helm):
    with running_site(tmp_path / "lab", helm=helm) as site:
        # Ansible does the same under either Helm, so only one of the two pays for it.
        play = site.converge if helm == 4 else site.deploy
        install(site, play)
        repair_drift(site)
        upgrade(site)
        uninstall_under_a_tenant(site, play)
        reinstall_and_remove_everything(site)


def install(site, play):
    """A first run leaves ordinary releases and queues with all nine numbers, and a second stores nothing."""
    site.declare(queues=QUEUES)
    offset = site.audit_offset
    assert play().changed > 0
    assert site.writes_since(offset), "the audit log must show writes, or its silence would prove nothing"
    assert site.revisions() == dict.fromkeys(
        ["gpu-operator", "gpu-fractioning", "kai-scheduler", "gpu-tenancy"], 1
    )
    assert site.cluster.get(kinds.QUEUE, "vision")["spec"] == {
        "parentQueue": "science",
        "resources": {
            "gpu": {"quota": 1.5, "limit": -1, "overQuotaWeight": 1},
            "cpu": {"quota": -1, "limit": 16000, "overQuotaWeight": 1},
            "memory": {"quota": -1, "limit": -1, "overQuotaWeight": 1},
        },
    }
    team = site.cluster.get(kinds.NAMESPACE, "vision")
    assert objects.labels(team)["queue.aliquot.dev/vision"] == "true"
    assert "meta.helm.sh/release-name" not in objects.annotations(team)
    with site.writing_nothing():
        assert play().changed == 0


def repair_drift(site):
    """Drift is repaired without running Helm, and the default queue is the user's to edit."""
    before = site.revisions()
    site.cluster.patch(*POLICY, HAND_EDIT)
    site.cluster.patch(kinds.DEPLOYMENT, "kai-operator", {"spec": {"replicas": 0}}, "kai-scheduler")
    site.cluster.delete(kinds.QUEUE, "vision")
    site.cluster.patch(kinds.QUEUE, "default-queue", {"spec": {"resources": {"gpu": {"quota": 1}}}})

    site.deploy()

    assert dig(site.cluster.get(*POLICY), "spec.mig.strategy") == "single"
    assert dig(site.cluster.get(kinds.DEPLOYMENT, "kai-operator", "kai-scheduler"), "spec.replicas") == 1
    assert site.cluster.get(kinds.QUEUE, "vision")
    assert dig(site.cluster.get(kinds.QUEUE, "default-queue"), "spec.resources.gpu.quota") == 1
    assert site.revisions() == before
    assert not site.has_work()


def upgrade(site):
    """An upgrade also undoes drift, and the enforcer's hook leaves a config that becomes ready."""
    site.cluster.patch(*POLICY, HAND_EDIT)
    values = {"toolkit": {"env": [{"name": "EXTRA", "value": "1"}]}, "operator": {"resources": None}}
    site.declare(
        queues=QUEUES, gpu_operator_values=values, sm_sharing=False, allow={"enforcer_restart": "v0.1.9"}
    )

    site.deploy()

    assert site.revisions() == {"gpu-operator": 2, "gpu-fractioning": 2, "kai-scheduler": 1, "gpu-tenancy": 1}
    assert dig(site.cluster.get(*POLICY), "spec.mig.strategy") == "single"
    assert objects.holds(site.cluster.get(kinds.FRACTIONING_CONFIG, "default"), "Ready")
    assert not site.has_work()


def uninstall_under_a_tenant(site, play):
    """With consent the stack goes, what is the tenants' stays, and no webhook is left to block new pods."""
    site.start_tenant("trainer", fraction="0.5", queue="vision")
    site.declare(queues=QUEUES, allow={"uninstall": "lab"})

    play("uninstall")

    assert site.releases() == {}
    assert site.cluster.list(kinds.MUTATING_WEBHOOKS) + site.cluster.list(kinds.VALIDATING_WEBHOOKS) == []
    eventually(lambda: not site.cluster.list(kinds.DAEMON_SET))
    assert site.cluster.list(kinds.FRACTIONING_CONFIG) == []
    assert {"vision", "science", "default-queue"} <= set(map(objects.name, site.cluster.list(kinds.QUEUE)))
    assert not objects.is_deleting(site.pod("trainer"))
    site.cluster.create(PLAIN_POD)
    eventually(lambda: dig(site.pod("plain"), "status.phase") == "Running")
    with site.writing_nothing():
        assert site.deploy("uninstall").changed == 0


def reinstall_and_remove_everything(site):
    """The stack installs over the CRDs and queues that it left, and takes them along when told to."""
    site.stop_tenants()
    site.declare(queues=QUEUES, uninstall_queues=True, uninstall_crds=True)
    site.deploy()
    assert dig(site.cluster.get(kinds.QUEUE, "default-queue"), "spec.resources.gpu.quota") == 1
    assert not site.has_work()

    site.deploy("uninstall")
    eventually(lambda: all("nfd" in objects.name(each) for each in site.cluster.list(kinds.CRD)))
    assert site.cluster.get(kinds.NAMESPACE, "vision")
