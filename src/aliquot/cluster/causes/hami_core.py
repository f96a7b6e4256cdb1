"""Follows the chain of HamiCore: the webhook, the library on the node, the preload file, and the limit's value."""

import posixpath

from aliquot.cluster import nodes, pods
from aliquot.cluster.caps import CapCause
from aliquot.cluster.caps.limits import hami_mib
from aliquot.cluster.causes.catalogue import KnownCause
from aliquot.cluster.causes.evidence import ChainEvidence, ProbeView
from aliquot.cluster.causes.nv_fractions import Breaks
from aliquot.upstream.device_access import HAMI_LIBRARY_FILE
from aliquot.upstream.node_labels import MEMORY_LABEL
from aliquot.upstream.object_names import LIBSYNC
from aliquot.upstream.pod_keys import HAMI_LIMIT, PRELOAD_FILE
from aliquot.util import objects
from aliquot.util.trees import dig


def breaks(evidence: ChainEvidence) -> Breaks:
    """Yield the broken links up to the library's own work. What a later link shows to have worked is not blamed."""
    if (probe := evidence.probe) is None:
        yield from _libsync(evidence)
        return
    if was_missed_by_webhook(probe):
        yield _webhook(evidence, probe)
    if not dig(probe.inside, "library.loaded"):
        yield from _loader(evidence, probe)
    yield from _limit(evidence, probe)


def was_missed_by_webhook(probe: ProbeView) -> bool:
    return any(fault.cause is CapCause.NO_LIBRARY for fault in probe.judgement.faults)


def _webhook(evidence: ChainEvidence, probe: ProbeView) -> tuple[KnownCause, str]:
    seen = f"{probe} was admitted with no mount of {PRELOAD_FILE}"
    if evidence.namespace is None:
        return KnownCause.WEBHOOK_SILENT, f"{seen}. The webhook's configuration could not be read"
    if (webhook := evidence.webhook) is None:
        return KnownCause.WEBHOOK_NOT_CALLED, f"{seen}, and no configuration has the isolator's webhook"
    if reason := webhook.why_not_selected(evidence.namespace, probe.pod):
        return KnownCause.WEBHOOK_NOT_CALLED, f"{seen}: {reason}"
    if evidence.webhook_replicas == 0:
        return KnownCause.WEBHOOK_DOWN, f"{seen}, and the webhook's Deployment has 0 ready replicas"
    if not dig(webhook.entry, "clientConfig.caBundle"):
        return KnownCause.WEBHOOK_WITHOUT_CA, f"{seen}, and {webhook.configuration} has no caBundle"
    if webhook.added_conditions:
        seen += f". The match condition `{webhook.added_conditions[0]}` may have left it out"
    return KnownCause.WEBHOOK_SILENT, seen


def _libsync(evidence: ChainEvidence) -> Breaks:
    if (pod := evidence.daemon(LIBSYNC)) is None:
        yield KnownCause.LIBSYNC_NOT_RUNNING, f"{evidence.name} has no libsync pod"
    elif trouble := pods.trouble(pod):
        yield KnownCause.LIBSYNC_NOT_RUNNING, f"{objects.full_name(pod)} is not ready ({trouble})"


def _loader(evidence: ChainEvidence, probe: ProbeView) -> Breaks:
    """Yield why the library is not among those that the probe's process has loaded."""
    library, preload = dig(probe.inside, "library", {}), dig(probe.inside, "files.preload", {})
    # Every other fix here needs libsync to run.
    for cause, seen in _libsync(evidence):
        yield cause, f"{probe} has not loaded {HAMI_LIBRARY_FILE}, and {seen}"
    if library.get("error") == "ENOENT":
        yield (
            KnownCause.LIBRARY_MISSING,
            f"{probe} has the node's HAMi folder, with no {HAMI_LIBRARY_FILE} in it",
        )
    if preload.get("error") == "EISDIR":
        yield KnownCause.PRELOAD_IS_DIRECTORY, f"{PRELOAD_FILE} is a directory in {probe}"
    if HAMI_LIBRARY_FILE not in map(posixpath.basename, preload.get("text", "").replace(":", " ").split()):
        content = (
            f"holds {preload['text'][:80]!r}"
            if "text" in preload
            else f"cannot be read ({preload.get('error')})"
        )
        yield KnownCause.PRELOAD_WRONG, f"{PRELOAD_FILE} in {probe} {content}"
    state = (
        f"has {library['bytes']:,} bytes"
        if "bytes" in library
        else f"cannot be read ({library.get('error')})"
    )
    yield KnownCause.LIBRARY_NOT_LOADED, f"{probe} has not loaded {HAMI_LIBRARY_FILE}, which {state}"


def _limit(evidence: ChainEvidence, probe: ProbeView) -> Breaks:
    variables, judgement = probe.inside["variables"], probe.judgement
    name = next((each for each in (f"{HAMI_LIMIT}_0", HAMI_LIMIT) if hami_mib(variables.get(each))), None)
    if name is None:
        seen = f"{probe} has loaded {HAMI_LIBRARY_FILE}, and has no usable {HAMI_LIMIT}"
        if nodes.card_mib(evidence.node):
            yield KnownCause.LIMIT_MISSING, seen
        else:
            yield KnownCause.MEMORY_LABEL_MISSING, f"{seen}. {evidence.name} lacks the label {MEMORY_LABEL}"
        return
    for fault in judgement.faults:
        if fault.cause in (CapCause.LIMIT_TOO_HIGH, CapCause.LIMIT_TOO_LOW):
            yield KnownCause.LIMIT_WRONG, f"{probe} {fault.text}"
    if judgement.limit_mib and not evidence.are_alike(hami_mib(variables[name]), judgement.limit_mib):
        yield (
            KnownCause.LIMIT_WRONG,
            f"{probe} has {name}={variables[name]}; KAI gave {judgement.limit_mib:,} MiB",
        )
