"""The launcher reads the results of the real site.yml."""

import pytest
import yaml

from aliquot.kube import kinds
from aliquot.launch.playbook import run_playbook


@pytest.mark.lasts(15)
def test_one_play_changes_the_cluster_that_has_work_and_not_the_other(new_memory_cluster, tmp_path):
    clusters = {"idle": new_memory_cluster(), "busy": new_memory_cluster()}
    for name, memory in clusters.items():
        memory.declare(name)
        memory.install()
    clusters["busy"].declare("busy", queues=[{"name": "vision"}])
    hosts = {
        name: yaml.safe_load(memory.inventory.read_text())["gpu_clusters"]["hosts"][name]
        for name, memory in clusters.items()
    }
    (inventory := tmp_path / "hosts.yml").write_text(yaml.safe_dump({"gpu_clusters": {"hosts": hosts}}))
    tasks, environment = [], {"ANSIBLE_HOME": str(tmp_path / "ansible")}

    with clusters["idle"].writing_nothing(), clusters["busy"].reconciling():
        done = run_playbook(inventory, list(hosts), on_task=tasks.append, environment=environment)

    results = {name: (each.failed, each.changed > 0) for name, each in done.hosts.items()}
    assert results == {"idle": (False, False), "busy": (False, True)}, done.output
    assert clusters["busy"].cluster.get(kinds.QUEUE, "vision")
    assert "vision" in done.hosts["busy"].plan
    assert "tenancy" in {task.role for task in tasks}
