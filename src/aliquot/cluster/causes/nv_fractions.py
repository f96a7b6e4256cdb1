"""Follows the chain of NvFractions: the annotation, fractiond, the variables, the CDI hook, the toolkit, the driver."""

from collections.abc import Iterator

from aliquot.cluster import fitness, pods
from aliquot.cluster.caps import CapCause
from aliquot.cluster.causes.catalogue import KnownCause
from aliquot.cluster.causes.evidence import ChainEvidence, ProbeView, Symptom
from aliquot.cluster.fractiond_settings import FractiondSettings
from aliquot.cluster.installs import image_version
from aliquot.upstream import cap_chain
from aliquot.upstream.node_labels import FRACTIONING_READY
from aliquot.upstream.object_names import FRACTIOND
from aliquot.upstream.pod_keys import INJECTED_LIMIT, INJECTED_REQUEST, NV_FRACTIONS_PREFIX
from aliquot.upstream.thresholds import OPERANDS_NV_FRACTIONS
from aliquot.util import objects, versions
from aliquot.util.trees import dig

Breaks = Iterator[tuple[KnownCause, str]]
"""Causes in the order of the chain, each with its evidence. Only the first is ever used."""

_UNREADABLE = "unreadable"
_LEAST_TOOLKIT, _LEAST_PLUGIN = OPERANDS_NV_FRACTIONS["toolkit"], OPERANDS_NV_FRACTIONS["devicePlugin"]


def breaks(evidence: ChainEvidence) -> Breaks:
    """Yield the broken links up to the driver. What a later link shows to have worked is not blamed."""
    if (probe := evidence.probe) is None:
        yield from _fractiond(evidence)
        yield from _hook_to_driver(evidence)
        return
    if evidence.is_told_its_limit(probe):
        return
    for fault in probe.judgement.faults:
        if fault.cause is CapCause.NOT_CDI:
            yield KnownCause.BARE_UUID, f"{probe} {fault.text}"
        elif fault.cause in (CapCause.NO_LIMIT, CapCause.LIMIT_TOO_HIGH, CapCause.LIMIT_TOO_LOW):
            yield KnownCause.ANNOTATION_UNUSABLE, f"{probe} {fault.text}"
    yield from _variables(evidence, probe)
    if evidence.symptom is Symptom.NO_GPU:
        yield KnownCause.NO_DEVICE, f"{probe} has the annotations and variables of a share, and no GPU"
    if evidence.is_told_whole_card(probe) and not any(map(evidence.is_told_its_limit, evidence.neighbours)):
        yield from _hook_to_driver(evidence)


def unexplained_escape(evidence: ChainEvidence, probe: ProbeView) -> tuple[KnownCause, str]:
    """Return the cause for a container that has its variables and no limit, where no link is seen to be broken."""
    seen = (
        f"{probe} has {INJECTED_LIMIT}={probe.judgement.limit_mib}, and CUDA shows it {probe.total_mib:,} MiB"
    )
    mode = _accounting_mode(evidence)
    if mode is None:
        seen += (
            f". {cap_chain.DRIVER_PARAMETERS_FILE} could not be read, so the driver's accounting may be off"
        )
    else:
        seen += ". The driver's accounting is not turned off"
    if _has_hook(evidence) and versions.parse(evidence.host.get("toolkit")) and mode is not None:
        found = f"The CDI spec has the hook, and the host has toolkit {evidence.host['toolkit']}"
        return KnownCause.LIMIT_NOT_APPLIED, f"{seen}. {found}"
    if not evidence.daemon(cap_chain.TOOLKIT_DAEMON_SET):
        seen += ". The node's image brings the toolkit, whose version the API does not show"
    return KnownCause.HOOK_TOOLKIT_OR_DRIVER, seen


def _fractiond(evidence: ChainEvidence) -> Breaks:
    if (pod := evidence.daemon(FRACTIOND)) is None:
        seen = f"{evidence.name} has no fractiond pod"
        if (label := objects.labels(evidence.node).get(cap_chain.DEPLOY_CLIENT_LABEL)) != "true":
            seen += f", and its label {cap_chain.DEPLOY_CLIENT_LABEL} is {label or 'missing'}"
        if objects.holds(evidence.node, FRACTIONING_READY):
            yield KnownCause.FRACTIOND_GONE, f"{seen}. Its condition {FRACTIONING_READY} is still True"
        else:
            yield KnownCause.FRACTIOND_NEVER_RAN, seen
        return
    # The pod's other container only serves metrics.
    is_ready = any(each["name"] == FRACTIOND and each.get("ready") for each in pods.statuses(pod))
    if not is_ready and (trouble := pods.trouble(pod)):
        yield KnownCause.FRACTIOND_NOT_READY, f"{objects.full_name(pod)} is not ready ({trouble})"
    for container in (each for each in objects.containers(pod) if each["name"] == FRACTIOND):
        if (prefix := FractiondSettings.of_container(container).annotation_prefix) != NV_FRACTIONS_PREFIX:
            seen = f"{objects.full_name(pod)} runs with the prefix {prefix!r}, not {NV_FRACTIONS_PREFIX!r}"
            yield KnownCause.ANNOTATION_PREFIX, seen


def _variables(evidence: ChainEvidence, probe: ProbeView) -> Breaks:
    variables = probe.inside["variables"]
    wanted = {INJECTED_REQUEST: probe.judgement.request_mib, INJECTED_LIMIT: probe.judgement.limit_mib}
    if missing := [name for name in wanted if name not in variables]:
        yield from _fractiond(evidence)
        yield (
            KnownCause.VARIABLES_MISSING,
            f"{probe} has its annotations, but no {' or '.join(missing)} inside",
        )
    for name, mib in wanted.items():
        if name in variables and variables[name] != str(mib):
            yield (
                KnownCause.VARIABLES_WRONG,
                f"{probe} has {name}={variables[name]}; its annotation says {mib}",
            )


def _hook_to_driver(evidence: ChainEvidence) -> Breaks:
    name, host = evidence.name, evidence.host
    if versions.below(
        plugin := image_version(evidence.daemon(cap_chain.DEVICE_PLUGIN_DAEMON_SET)), _LEAST_PLUGIN
    ):
        yield (
            KnownCause.OLD_DEVICE_PLUGIN,
            f"{name} runs device plugin {plugin}; the hook needs {_LEAST_PLUGIN}",
        )
    if disabling := _hook_disabling(evidence):
        yield (
            KnownCause.HOOK_DISABLED,
            f"the device plugin on {name} runs with {cap_chain.DISABLE_HOOKS_VARIABLE}={disabling}",
        )
    if _has_hook(evidence) is False:
        yield KnownCause.HOOK_MISSING, f"{host['cdi_spec']} on {name} lacks {cap_chain.MEMORY_HOOK}"
    if versions.below(
        toolkit := image_version(evidence.daemon(cap_chain.TOOLKIT_DAEMON_SET)), _LEAST_TOOLKIT
    ):
        yield KnownCause.OLD_TOOLKIT, f"{name} runs toolkit {toolkit}; the hook needs {_LEAST_TOOLKIT}"
    if versions.below(host.get("toolkit"), _LEAST_TOOLKIT):
        seen = f"{cap_chain.TOOLKIT_PROGRAM} on {name} is {host['toolkit']}; the hook needs {_LEAST_TOOLKIT}"
        yield KnownCause.OLD_HOST_TOOLKIT, seen
    if fault := fitness.driver_fault(evidence.node):
        yield KnownCause.OLD_DRIVER, fault
    if fitness.has_mig(evidence.node):
        yield KnownCause.MIG, f"the labels of {name} say that its GPUs are split by MIG"
    if _accounting_mode(evidence) == cap_chain.ACCOUNTING_OFF:
        setting = f"{cap_chain.ACCOUNTING_KEY}={cap_chain.ACCOUNTING_OFF}"
        yield KnownCause.ACCOUNTING_OFF, f"{cap_chain.DRIVER_PARAMETERS_FILE} on {name} has {setting}"


def _hook_disabling(evidence: ChainEvidence) -> str | None:
    """Return the device plugin's list of disabled hooks, if that covers the memory hook."""
    plugin = evidence.daemon(cap_chain.DEVICE_PLUGIN_DAEMON_SET)
    lists = (
        str(each.get("value", ""))
        for container in (objects.containers(plugin) if plugin else ())
        for each in container.get("env") or ()
        if each["name"] == cap_chain.DISABLE_HOOKS_VARIABLE
    )
    covering = {cap_chain.ALL_HOOKS, cap_chain.MEMORY_HOOK}
    return next((each for each in lists if covering & set(map(str.strip, each.split(",")))), None)


def _has_hook(evidence: ChainEvidence) -> bool | None:
    """Return whether the device plugin's CDI spec has the memory hook, or None if no such spec was read."""
    is_read = evidence.host.get("cdi_spec", "") not in ("", _UNREADABLE)
    return bool(evidence.host.get("cdi_hook")) if is_read else None


def _accounting_mode(evidence: ChainEvidence) -> str | None:
    """Return the mode that the driver was given, which is empty for its default, or None if that was not read."""
    files = dig(evidence.probe.inside, "files", {}) if evidence.probe else {}
    if (text := dig(files, "driver_parameters.text")) is not None:
        return match[1] if (match := cap_chain.ACCOUNTING_MODE.search(text)) else ""
    return evidence.host.get("accounting")
