"""The playbook runs the shortest whole rehearsal: the enforcer alone changes, on a node with a single GPU."""

import json

import pytest

from aliquot.cluster.facts import Facts
from aliquot.deploy.planning import make_plan
from aliquot.inventory.loader import Inventory
from aliquot.kube import Cluster, kinds
from aliquot.launch.playbook import run_playbook
from aliquot.rehearsal import summary
from aliquot.resources import PLAYBOOKS
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot_lab import lifecycle
from aliquot_lab.shapes import NodeShape
from tests import vault
from tests.rehearsal.support import pins_with, written

# Each new pod starts two Python processes. Ansible imports this callback before it forks the rehearsal's task.
FEWER_CANARIES = """
from ansible.plugins.callback import CallbackBase
from aliquot.rehearsal import canaries, stream

stream.EVERY_SECONDS, canaries.ADMISSION_SECONDS, canaries.PODS_THAT_MUST_RUN = 4, 1, 1

class CallbackModule(CallbackBase):
    CALLBACK_NEEDS_ENABLED = True
"""


@pytest.mark.slow
@pytest.mark.lasts(120)
def test_the_enforcers_restart_is_noticed_and_was_announced(tmp_path):
    (tmp_path / "host_vars").mkdir()  # It belongs to another inventory, whose cluster has the same name.
    (tmp_path / "host_vars/lab.yml").write_text("aliquot_context: production")
    (callbacks := tmp_path / "callbacks").mkdir()
    (callbacks / "fewer_canaries.py").write_text(FEWER_CANARIES)
    pins = pins_with(tmp_path, gpu_fractioning="v0.1.8")
    secrets = {"aliquot_gpu_fractioning_values": {"site": {"note": vault.secret("in-a-values-variable")}}}
    (tmp_path / "vault.yml").write_text(vault.encrypted(json.dumps(secrets)))
    (tmp_path / "password").write_text(vault.PASSWORD)

    with lifecycle.running(tmp_path / "cluster", nodes=[NodeShape("gpu-1", gpus=1)]) as lab:
        done = run_playbook(
            lab.inventory,
            ["lab"],
            f"--extra-vars=rehearsal_to={pins} rehearsal_report_dir={tmp_path} rehearsal_profile=read-only",
            f"--extra-vars=@{tmp_path / 'vault.yml'}",
            f"--vault-password-file={tmp_path / 'password'}",
            playbook=PLAYBOOKS / "rehearse.yml",
            environment={
                "ANSIBLE_HOME": str(tmp_path / "ansible"),
                "ANSIBLE_CALLBACK_PLUGINS": str(callbacks),
            },
            cwd=tmp_path,
        )
        assert not done.hosts["lab"].failed, done.output
        with Cluster("lab", lab.kubeconfig) as cluster:
            assert not cluster.list(kinds.POD, NAMESPACE)
            assert not make_plan(Inventory(lab.inventory).spec("lab", secrets), Facts(cluster)).has_work

    files = {path: path.read_text() for path in (tmp_path / "lab").rglob("*") if path.is_file()}
    assert any("site.note" in text for text in files.values())
    assert vault.leaks(files | {"output": done.output}) == []
    assert {path.name for path in files if path.stat().st_mode & 0o77} <= {"report.json"}

    record = written(tmp_path / "lab")
    assert (record["verdict"], record["hardware"]) == ("passed_with_disruption", "simulated")
    assert summary.headline(record) in done.output
    assert [leg["name"] for leg in record["legs"]] == ["upgrade", "return"]
    for leg in record["legs"]:
        assert leg["seconds_without"]["enforcement"] > 0
        assert "gpu_fractioning" in [role["subject"] for role in leg["roles"]]
        assert {each["announced_by"] for each in leg["disruptions"]} == {"enforcer_restart"}
        assert [(each["data"], each["cap"]) for each in leg["holders"]] == [("held", "held")]
        assert leg["newcomer_counts"]["capped"] >= 2
