"""Lists the running fractions that lack their cap, by the judgement, their measured use and the record of proofs."""

from collections.abc import Collection

from aliquot.cluster.caps import CapJudgement
from aliquot.cluster.proofs.coverage import FractionStart, ProofState
from aliquot.cluster.proofs.entries import NodeRecord
from aliquot.errors import ClusterError, InputError
from aliquot.kube import kinds
from aliquot.model.finding import Finding
from aliquot.restarts.model import Exposure, ExposureKind, ListedFraction, RestartResult
from aliquot.restarts.view import RestartView
from aliquot.suite.cluster.measured_use import MeasuredUse
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some


def exposure_of(pod: Tree, judgement: CapJudgement, entry: NodeRecord, overuse: str = "") -> Exposure | None:
    """Return the strongest evidence that the pod lacks its cap, or None if there is none."""
    if judgement.is_uncapped:
        return Exposure(ExposureKind.UNCAPPED, str(judgement), judgement.faults)
    if overuse:
        return Exposure(ExposureKind.OVER_LIMIT, overuse)
    start = FractionStart.of(pod)
    if sighting := entry.sighting_of(start.key):
        return Exposure(ExposureKind.SEEN_UNCAPPED, str(sighting))
    if start.is_between_runs or not start.started or start.key in entry.seen_capped:
        return None
    good_until = [entry.last_good.get(check) for check in entry.failures]
    if any(each.includes(start.started) for each in entry.windows) or any(
        each is None or each <= start.started for each in good_until
    ):
        text = (
            f"started at {start.started:%Y-%m-%d %H:%M:%S %Z}, while the cap of its node may have been broken"
        )
        return Exposure(ExposureKind.STARTED_BEFORE_REPAIR, text)
    return None


def list_uncapped(view: RestartView, namespaces: Collection[str], named: Collection[str]) -> RestartResult:
    """Return the fractions that lack their cap. Namespaces and named pods, if any are given, narrow the list."""
    spec = view.spec
    result = RestartResult(spec.name)
    _confirm_names(view, namespaces, named)
    if (live := view.installed.mode) is not spec.mode:
        raise ClusterError(
            f"{spec.name}: the inventory has the sharing mode {spec.mode}, and KAI has {live or 'none'}, so no "
            "fraction can be judged. Run site.yml first."
        )
    if not spec.mode.enforcer:
        result.notes.append(f"{spec.mode} caps no fraction, so a restart would give none a cap.")
        return result

    chosen = {
        objects.full_name(pod): pod
        for pod in view.snapshot.running_fractions
        if not namespaces or objects.namespace(pod) in namespaces
        if not named or objects.full_name(pod) in named
    }
    overuse = {
        each.uid: f"holds {each.used_mib:,} MiB, and its limit is {each.limit_mib:,} MiB"
        for node in MeasuredUse(view).nodes
        for each in node.fractions
        if each.is_over
    }
    running = view.snapshot.running  # The reservation pods among them tell the judge which GPUs are booked.
    judged = dict(zip(map(objects.full_name, running), view.judge_caps(running), strict=True))
    for name, pod in sorted(chosen.items()):
        entry = view.entry_of(pod["spec"]["nodeName"])
        if exposure := exposure_of(pod, judged[name], entry, overuse.get(pod["metadata"]["uid"], "")):
            result.fractions.append(ListedFraction(pod, exposure))

    listed = {each.name for each in result.fractions}
    result.problems += view.record.problems
    if unread := sorted(name for name in chosen.keys() - listed if judged[name].unread):
        message = f"{count(len(unread), 'fraction')} could not be judged: {unread[0]} {judged[unread[0]]}."
        result.problems.append(Finding(message, "Use a kubeconfig that may read the tenants' ConfigMaps."))
    if view.change_in_progress:
        result.problems.append(Finding(f"{view.change_in_progress}.", "Run this again when it has ended."))
    if spared := set(named) - listed:
        result.notes.append(
            f"Named, but not a running fraction that is known to lack its cap: {some(spared)}."
        )
    result.notes += _unproved(view, chosen.keys() - listed)
    return result


def _confirm_names(view: RestartView, namespaces: Collection[str], named: Collection[str]) -> None:
    """Raise InputError for a name that matches nothing, since the list would then be empty for the wrong reason."""
    for namespace in namespaces:
        if not (namespace and view.get(kinds.NAMESPACE, namespace)):
            raise InputError(f"--namespace: {view.spec.name} has no namespace {namespace!r}.")
    for each in named:
        namespace, _, name = each.partition("/")
        if not (namespace and name):
            raise InputError(f"--pod {each}: write NAMESPACE/NAME.")
        if not view.get(kinds.POD, name, namespace):
            raise InputError(f"--pod: {view.spec.name} has no pod {each}.")


def _unproved(view: RestartView, unlisted: Collection[str]) -> list[str]:
    """Return a note about the other fractions for which no proof vouches, if there are any."""
    unproved = [
        each.fraction
        for each in view.final_coverage.uncovered
        if each.cause in (ProofState.STALE, ProofState.NEVER_TESTED) and each.fraction.full_name in unlisted
    ]
    if not unproved:
        return []
    return [
        f"No current proof covers {count(len(unproved), 'other fraction')}, on "
        f"{some({each.node for each in unproved})}. `aliquot conform` shows whether the cap holds there."
    ]
