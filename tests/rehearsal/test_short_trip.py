"""The shortest whole rehearsal, by the playbook: the enforcer alone changes, on a node with a single GPU."""

import pytest

from aliquot.kube import kinds
from aliquot.rehearsal import summary
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot_lab.shapes import NodeShape
from tests.deploy.support import running_site
from tests.rehearsal.support import pins_with, written


@pytest.mark.slow
def test_the_enforcers_restart_is_felt_and_was_announced(tmp_path, monkeypatch):
    (tmp_path / "host_vars").mkdir()  # of another inventory, whose cluster has the same name
    (tmp_path / "host_vars/lab.yml").write_text("aliquot_context: production")
    monkeypatch.chdir(tmp_path)
    pins = pins_with(tmp_path, gpu_fractioning="v0.1.8")
    flags = ["-e", f"rehearsal_to={pins} rehearsal_report_dir={tmp_path} rehearsal_profile=read-only"]
    with running_site(tmp_path / "cluster", nodes=[NodeShape("gpu-1", gpus=1)]) as site:
        result = site.converge("rehearse", *flags)

        assert not site.cluster.list(kinds.POD, NAMESPACE)
        assert not site.preflight()[0].has_work
    record = written(tmp_path / "lab")
    assert (record["verdict"], record["hardware"]) == ("passed_with_disruption", "simulated")
    assert summary.headline(record) in result.text
    assert [leg["name"] for leg in record["legs"]] == ["upgrade", "return"]
    for leg in record["legs"]:
        assert leg["seconds_without"]["enforcement"] > 0
        assert "gpu_fractioning" in [role["subject"] for role in leg["roles"]]
        assert {each["announced_by"] for each in leg["disruptions"]} == {"enforcer_restart"}
        assert [(each["data"], each["cap"]) for each in leg["holders"]] == [("held", "held")]
