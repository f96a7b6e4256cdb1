"""Computes aliquot's values for KAI Scheduler's chart."""

from aliquot.model.modes import Mode
from aliquot.model.spec import GPU_OPERATOR, KAI_SCHEDULER, PoolKind, Spec
from aliquot.upstream import thresholds
from aliquot.upstream.catalog import mirrored
from aliquot.upstream.chart_values import KAI_REGISTRY
from aliquot.util import versions
from aliquot.util.trees import Tree, nest
from aliquot.values.wiring import Wiring

# The keys in this module are those of the chart, before v0.18 and from then on.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/values.yaml
# Source: kai-scheduler/KAI-Scheduler@066a7b65 docs/gpu-sharing/README.md
CREATES_DEFAULT_QUEUES = "defaultQueue.createDefaultQueue"
"""The chart reads this key only on a first install, so a later difference in it is no change."""
BLOCKS_VISIBLE_DEVICES = "global.blockNvidiaVisibleDevices"


def values(spec: Spec, wiring: Wiring) -> Tree:
    version = spec.components[KAI_SCHEDULER].version
    flat = _mode(spec.mode, version)
    flat["admission.gpuFractionRuntimeClassName"] = wiring.runtime_class
    if spec.components[GPU_OPERATOR].managed:  # KAI would detect it, but goes stale when the setting changes
        flat["binder.cdiEnabled"] = wiring.cdi
    if wiring.runtime_class and not wiring.cdi:  # a reservation pod then sees its GPU only through the class
        flat["binder.runtimeClassName"] = wiring.runtime_class
    if spec.mode is not Mode.DISABLED and any(
        pool.autoscaled and pool.kind is PoolKind.FRACTIONAL for pool in spec.pools
    ):
        flat["global.clusterAutoscaling"] = True
    if wiring.platform == "openshift" and not versions.below(version, thresholds.KAI_OPENSHIFT_VALUE):
        flat["openshift"] = True
    if spec.block_nvidia_visible_devices:  # off is the chart's default, and saying so would change a release
        flat[BLOCKS_VISIBLE_DEVICES] = True
    if spec.registry:
        flat["global.registry"] = mirrored(KAI_REGISTRY, spec.registry)
    if spec.pull_secrets:
        flat["global.imagePullSecrets"] = spec.pull_secret_references
    return nest(flat)


def _mode(mode: Mode, version: str | None) -> dict[str, object]:
    if not versions.below(version, thresholds.KAI_MODES_BY_NAME):  # such a chart shares by default
        return {"global.gpuSharingMode": mode.value}
    flat: dict[str, object] = {"global.gpuSharing": mode is not Mode.DISABLED}
    if mode is Mode.HAMI_CORE:
        flat["binder.plugins.hamicore.enabled"] = True
    return flat
