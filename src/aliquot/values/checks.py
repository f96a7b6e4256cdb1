"""Checks the user's own Helm values. No upstream chart has a schema, so Helm would accept any of them."""

import json
from typing import Any

from aliquot.model.modes import Mode
from aliquot.model.problems import Problems
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER, Component, Spec
from aliquot.upstream import thresholds
from aliquot.upstream.chart_values import DEAD_KEYS
from aliquot.util import versions
from aliquot.util.trees import dig, has
from aliquot.values.kai_scheduler import BLOCKS_VISIBLE_DEVICES

# The keys in this module are those of the charts that `chart_values` cites.
_LISTS_OF_MAPPINGS = {GPU_OPERATOR: ("daemonsets.tolerations", "toolkit.env")}
"""aliquot itself reads these values to configure the other components."""


def check_user_values(spec: Spec, problems: Problems) -> None:
    """Report the user's values that are dead, of the wrong type, or against the rest of the inventory."""
    for component in spec.stack:
        for key, advice in DEAD_KEYS[component.name].items():
            if has(component.values, key):
                problems.warn(_where(component, key), f"has no effect: the chart does not read it. {advice}")
        for key in _LISTS_OF_MAPPINGS.get(component.name, ()):
            entries = dig(component.values, key, [])
            if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
                problems.error(_where(component, key), "expected a list of mappings.")
        for key, (needed, reason) in _decided_values(spec, component.name).items():
            if has(component.values, key) and (given := dig(component.values, key)) != needed:
                problems.error(
                    _where(component, key),
                    f"is {json.dumps(given)}, which contradicts {reason}. Remove it, or write {json.dumps(needed)}.",
                )
    _check_gpu_operator(spec.components[GPU_OPERATOR], problems)
    _check_kai(spec.components[KAI_SCHEDULER], problems)


def _where(component: Component, key: str) -> str:
    return f"{component.source_of(key)}: {key}"


def _decided_values(spec: Spec, component: str) -> dict[str, tuple[Any, str]]:
    """Return the values that the inventory has already decided, each with what decided it."""
    by_mode = f"aliquot_sharing_mode: {spec.mode}"
    decided: dict[str, tuple[Any, str]] = {}
    if component == KAI_SCHEDULER:
        decided = {
            "global.gpuSharing": (spec.mode is not Mode.DISABLED, by_mode),
            "global.gpuSharingMode": (spec.mode, by_mode),
            "scheduler.args.gpu-sharing-mode": (spec.mode, by_mode),
            "binder.plugins.hamicore.enabled": (spec.mode is Mode.HAMI_CORE, by_mode),
            "binder.plugins.nvfractions.enabled": (spec.mode is Mode.NV_FRACTIONS, by_mode),
            "global.nvFractions.set": (False, "the rule that gpu-fractioning is a release of its own"),
        }
        if spec.mode is not Mode.DISABLED:
            decided["binder.plugins.gpusharing.enabled"] = (spec.mode is not Mode.NV_FRACTIONS, by_mode)
        if spec.block_nvidia_visible_devices:
            decided[BLOCKS_VISIBLE_DEVICES] = (True, "aliquot_block_nvidia_visible_devices")
        for service in ("admission", "binder", "podgrouper", "scheduler"):
            decided[f"{service}.enabled"] = (True, "the need to schedule pods")
    if component == GPU_OPERATOR:
        decided = {"clusterPolicy.deployCR": (True, "the need for a ClusterPolicy")}
        decided["gpuCluster.deployCR"] = (False, "the need for a ClusterPolicy")
    if component == GPU_FRACTIONING:
        decided = {"supportSmSharing": (spec.sm_sharing, "aliquot_sm_sharing")}
    if spec.mode is Mode.NV_FRACTIONS and (
        key := {GPU_OPERATOR: "cdi.enabled", KAI_SCHEDULER: "binder.cdiEnabled"}.get(component)
    ):
        decided[key] = (True, f"{by_mode}, whose memory limits are applied through CDI")
    return decided


def _check_gpu_operator(operator: Component, problems: Problems) -> None:
    if not isinstance(dig(operator.values, "driver.version", ""), str):
        problems.error(_where(operator, "driver.version"), "is read as a number. Put it in quotes.")
    for key in ("cdi.enabled", "cdi.nriPluginEnabled", "driver.enabled", "toolkit.enabled"):
        if has(operator.values, key) and not isinstance(dig(operator.values, key), bool):
            problems.error(_where(operator, key), "expected true or false, without quotes.")
    if dig(operator.values, "cdi.nriPluginEnabled") is True:
        for key in ("cdi.enabled", "toolkit.enabled"):
            if dig(operator.values, key) is False:
                problems.error(_where(operator, key), "is false, but cdi.nriPluginEnabled needs it.")


def _check_kai(kai: Component, problems: Problems) -> None:
    key = "admission.gpuFractionRuntimeClassName"
    if has(kai.values, key) and dig(kai.values, key) is None:
        problems.error(
            _where(kai, key), 'is null, which KAI turns back into nvidia. For no runtime class, write "".'
        )
    if versions.below(kai.version, thresholds.KAI_MODES_BY_NAME):
        if has(kai.values, "global.gpuSharingMode"):
            problems.warn(_where(kai, "global.gpuSharingMode"), f"KAI {kai.version} ignores it. Remove it.")
    elif has(kai.values, "global.gpuSharing"):
        problems.warn(
            _where(kai, "global.gpuSharing"),
            f"is deprecated in KAI {kai.version}. Remove it: aliquot_sharing_mode sets the mode.",
        )
    if dig(kai.values, "kaiConfigDeployer.enabled") is False and not dig(kai.values, "kaiConfig.render"):
        problems.error(
            _where(kai, "kaiConfigDeployer.enabled"),
            "is false and kaiConfig.render is not true, so nothing would create KAI's Config.",
        )
