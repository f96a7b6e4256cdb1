"""Every chart version that the lab's registry serves."""

from collections.abc import Callable
from dataclasses import dataclass, field

from aliquot_lab.kube.objects import Json
from aliquot_lab.standins import crds, defects
from aliquot_lab.versions import Version, parse_version


@dataclass(frozen=True)
class Release:
    """One version of a stand-in chart. ``defaults`` overrides values.yaml by dotted path; None removes a key.

    ``subcharts`` are packaged inside the chart, each under the value that turns it on.
    """

    repository: str
    version: str
    crds: Callable[[Version], list[Json]] = lambda _version: []
    defaults: Json = field(default_factory=dict)
    app_version: str = ""
    subcharts: dict[str, "Release"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.repository.rpartition("/")[2]


def _gpu_operator(version: str, driver: str, toolkit: str, plugin: str, manager: str, nfd: str) -> Release:
    defaults: Json = {
        "driver.version": driver,
        "toolkit.version": toolkit,
        "devicePlugin.version": plugin,
        "gfd.version": plugin,
        "driver.manager.version": manager,
        "node-feature-discovery.image.tag": nfd,
    }
    if version.startswith(("v25.10.", "v26.3.")):
        defaults |= dict.fromkeys(("clusterPolicy", "gpuCluster", "draDriver"))
        defaults |= {"dcgmExporter.version": "4.5.3-4.8.2-distroless", "migManager.version": "v0.14.2"}
    if parse_version(version) >= (26, 7, 3):
        defaults["dcgmExporter.version"] = "4.7.0-4.9.0-distroless"
    return Release("nvidia/cloud-native-charts/gpu-operator", version, crds.gpu_operator, defaults)


KAI = "kai-scheduler/kai-scheduler/kai-scheduler"
KAI_16 = dict.fromkeys(
    (
        "openshift",
        "kaiConfig",
        "global.priorityClassName",
        "global.resourceReservation.createNamespace",
        "global.resourceReservation.createServiceAccount",
    )
)
KAI_18 = {
    "global.gpuSharing": None,
    "global.gpuSharingMode": "",
    "global.nvFractions": {"set": False},
    "global.fips": None,
    "global.fipsMode": "off",
    **{
        f"{hook}.image.name": "helm-hooks"
        for hook in ("crdupgrader", "kaiConfigDeployer", "topologyMigration", "postCleanup")
    },
}


def _kai_with_modes(version: str, fractioning: str) -> Release:
    bundled = Release("kai-scheduler/gpu-fractioning", fractioning, crds.fractioning)
    return Release(KAI, version, crds.kai, KAI_18, subcharts={"global.nvFractions.set": bundled})


RELEASES = (
    _gpu_operator("v25.10.1", "580.105.08", "v1.18.1", "v0.18.1", "v0.9.1", "v0.18.2"),
    _gpu_operator("v26.3.3", "580.126.20", "v1.19.1", "v0.19.3", "v0.11.0", "v0.18.3"),
    _gpu_operator("v26.7.0", "595.91.07", "v1.20.0", "v0.20.0", "v0.12.0", "v0.19.0"),
    _gpu_operator("v26.7.1", "595.91.07", "v1.20.1", "v0.20.1", "v0.12.1", "v0.19.0"),
    _gpu_operator("v26.7.2", "595.91.07", "v1.20.1", "v0.20.1", "v0.12.1", "v0.19.0"),
    # Unconfirmed: this chart could not be read. Its toolkit and plugin are those that came out in the same days.
    _gpu_operator("v26.7.3", "595.91.07", "v1.20.2", "v0.20.2", "v0.12.1", "v0.19.0"),
    Release("kai-scheduler/gpu-fractioning", "v0.1.8", crds.fractioning),
    Release("kai-scheduler/gpu-fractioning", "v0.1.9", crds.fractioning),
    Release("projecthami/kai-resource-isolator", "1.1.0-chart", app_version="v1.1.0"),
    Release(KAI, "v0.16.8", crds.kai, KAI_16),
    Release(KAI, "v0.17.0", crds.kai),
    _kai_with_modes("v0.18.6", fractioning="v0.1.6"),
    _kai_with_modes("v0.18.9", fractioning="v0.1.9"),
    _kai_with_modes("v0.19.0", fractioning="v0.1.9"),
)
BAD_RELEASES = (
    Release("kai-scheduler/gpu-fractioning", defects.ENFORCEMENT_LOST, crds.fractioning),
    Release(KAI, defects.CANARIES_KILLED, crds.kai, KAI_18),
    Release(KAI, defects.SCHEDULER_NEVER_RETURNS, crds.kai, KAI_18),
    Release(KAI, defects.HOOK_CANNOT_START, crds.kai, KAI_18 | {"crdupgrader.image.name": "crd-upgrader"}),
    Release(KAI, defects.QUEUES_DROPPED, crds.kai, KAI_18),
)
