"""A shared lab is as good as new for each test that borrows it."""

import pytest

from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import labels_of, name_of, new
from tests.lab.driver import Driver, kai_pod
from tests.shared_labs import EMPTY, NV_FRACTIONS

HALF = {"gpu-fraction": "0.5"}


@pytest.mark.lab(NV_FRACTIONS)
def test_new_objects_edits_and_faults_are_undone_in_the_same_lab(lab_pool):
    with lab_pool.borrow(NV_FRACTIONS) as first:
        cluster, inventory = Driver(first), first.inventory.read_text()
        cluster.run(kai_pod("tenant", HALF))
        cluster.create(new(kinds.CONFIG_MAP, "left", "default"))
        cluster.patch(
            kinds.NODE, "gpu-1", "", {"metadata": {"labels": {"a": "b"}}, "spec": {"unschedulable": True}}
        )
        cluster.patch(kinds.DEPLOYMENT, "kai-operator", "kai-scheduler", {"spec": {"replicas": 0}})
        first.inject("memory-hook-skipped")
        first.inventory.write_text("")

    with lab_pool.borrow(NV_FRACTIONS) as second:
        assert (second, second.inventory.read_text()) == (first, inventory)
        assert cluster.all(kinds.POD, "default") + cluster.all(kinds.POD, "kai-resource-reservation") == []
        assert "left" not in map(name_of, cluster.all(kinds.CONFIG_MAP, "default"))
        assert "a" not in labels_of(cluster.get(kinds.NODE, "gpu-1"))
        assert cluster.get(kinds.DEPLOYMENT, "kai-operator", "kai-scheduler")["status"]["replicas"] == 1
        assert cluster.run(kai_pod("tenant", HALF))["total_mib"] == 20480


@pytest.mark.spoils_lab
@pytest.mark.lab(EMPTY)
def test_a_lab_that_has_lost_an_object_is_replaced(lab_pool):
    with lab_pool.borrow(EMPTY) as first:
        Driver(first).delete(kinds.NODE, "cpu-1")

    with lab_pool.borrow(EMPTY) as second:
        assert not first.is_running()
        assert list(map(name_of, Driver(second).all(kinds.NODE))) == ["cpu-1", "gpu-1"]
