"""Finds the first broken link of a node's chain. Nothing here talks to a cluster."""

from itertools import chain

from aliquot.cluster.causes import hami_core, nv_fractions
from aliquot.cluster.causes.catalogue import ChainLink, KnownCause
from aliquot.cluster.causes.evidence import ChainEvidence, ProbeView, Symptom
from aliquot.cluster.causes.node_cause import NodeCause, Places
from aliquot.cluster.causes.nv_fractions import Breaks
from aliquot.model.modes import Mode

_ENFORCERS = {Mode.NV_FRACTIONS: nv_fractions.breaks, Mode.HAMI_CORE: hami_core.breaks}
_SHORTFALLS = (KnownCause.FREED_MEMORY_CHARGED, KnownCause.NO_RECLAIM)
"""These causes give a container too little memory. Those of the other trials give it too much."""


def first_broken_link(evidence: ChainEvidence, places: Places) -> NodeCause | None:
    """Return the cause of what the evidence shows, or None if it shows no broken link."""
    later = _applied_limit(evidence, evidence.probe) if evidence.probe else ()
    for known, seen in chain(_ENFORCERS[evidence.mode](evidence), later):
        return NodeCause(known, f"{seen}.", places)
    return None


def _applied_limit(evidence: ChainEvidence, probe: ProbeView) -> Breaks:
    """Yield what is wrong with a limit that has reached its enforcer, going by the total that CUDA reports."""
    limit_mib, total_mib, trial = probe.judgement.limit_mib, probe.total_mib, evidence.trial
    if not (limit_mib and total_mib):
        return
    seen = f"{probe} was given a limit of {limit_mib:,} MiB, and CUDA shows it {total_mib:,} MiB"
    is_told, has_escaped = evidence.is_told_its_limit(probe), evidence.symptom is Symptom.ESCAPE
    if not (is_told or evidence.is_told_whole_card(probe)):
        yield _other_size(evidence, probe, is_larger=total_mib > limit_mib), seen
    if not has_escaped:
        if trial and trial in (_SHORTFALLS if is_told else [KnownCause.TOTAL_NOT_LIMIT]):
            yield trial, seen
        return
    told = [each for each in (probe, *evidence.neighbours) if evidence.is_told_its_limit(each)]
    if told and trial and trial.link is ChainLink.ACCOUNTING and trial not in _SHORTFALLS:
        yield trial, f"{told[0]} sees its limit in CUDA, so limits do reach the containers of {evidence.name}"
    elif is_told:
        yield KnownCause.LIMIT_NOT_ENFORCED, seen
    elif evidence.mode is Mode.NV_FRACTIONS:
        yield nv_fractions.unexplained_escape(evidence, probe)
    else:
        yield KnownCause.LIMIT_NOT_APPLIED, seen


def _other_size(evidence: ChainEvidence, probe: ProbeView, *, is_larger: bool) -> KnownCause:
    if evidence.are_alike(probe.total_mib, probe.judgement.request_mib):
        return KnownCause.LIMIT_IS_REQUEST
    # A neighbour whose own limit is off too points to a factor, which has met its limit by chance.
    if any(
        evidence.is_told_its_limit(each) and evidence.are_alike(probe.total_mib, each.total_mib)
        for each in evidence.neighbours
    ):
        return KnownCause.LIMIT_SWAPPED
    return KnownCause.LIMIT_LARGER if is_larger else KnownCause.LIMIT_SMALLER
