"""The lab that the tests of the stand-ins for KAI v0.17 share."""

from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import new
from tests.lab.driver import Driver, eventually
from tests.shared_labs import LabSpec


def _create_queues(lab):
    driver, unlimited = Driver(lab), {"quota": -1, "limit": -1}
    for name, quota, weight in (("with-quota", 1, 1), ("no-quota", 0, 0)):
        gpu = {"quota": quota, "limit": -1, "overQuotaWeight": weight}
        queue = new(
            kinds.QUEUE, name, spec={"resources": {"cpu": unlimited, "memory": unlimited, "gpu": gpu}}
        )
        eventually(lambda queue=queue: driver.create(queue))


HAMI_CORE_V17 = LabSpec(
    "hami-core-v17",
    "HamiCore",
    "2026-08",
    kai_values={"global": {"gpuSharing": True}, "binder": {"plugins": {"hamicore": {"enabled": True}}}},
    prepare=_create_queues,
)
