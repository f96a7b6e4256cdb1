"""The playbook runs the shortest whole rehearsal: the enforcer alone changes, on a node with a single GPU."""

import pytest

from aliquot.cluster.facts import Facts
from aliquot.deploy.planning import make_plan
from aliquot.inventory.loader import load_spec
from aliquot.kube import Cluster, kinds
from aliquot.launch.playbook import run_playbook
from aliquot.rehearsal import summary
from aliquot.resources import PLAYBOOKS
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot_lab import lifecycle
from aliquot_lab.shapes import NodeShape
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

    with lifecycle.running(tmp_path / "cluster", nodes=[NodeShape("gpu-1", gpus=1)]) as lab:
        done = run_playbook(
            lab.inventory,
            ["lab"],
            f"--extra-vars=rehearsal_to={pins} rehearsal_report_dir={tmp_path} rehearsal_profile=read-only",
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
            assert not make_plan(load_spec(lab.inventory, "lab"), Facts(cluster)).has_work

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
