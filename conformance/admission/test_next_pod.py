"""Checks by dry runs that the next fraction will be capped, in every namespace where one is to be expected."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aliquot.cluster import pods
from aliquot.cluster.admission import dry_run
from aliquot.cluster.caps.reading import judge_admitted
from aliquot.cluster.webhooks import PodWebhook, WebhookRole, read_pod_webhooks
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.suite import CheckResult, CheckScope, ClusterUnderTest, Profile, Severity, Untested, check
from aliquot.suite.guarantees import CAPPING
from aliquot.suite.next_pod.samples import Sampler
from aliquot.suite.next_pod.trials import Trial, Trials
from aliquot.suite.pods.manifests import NAMESPACE, RUN_LABEL
from aliquot.upstream.enforcer_settings import ABOUT_THE_POD, ABOUT_THE_REQUESTER
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some

TrialsBySample = dict[str, Trial]


@check(
    "admission.next-pod",
    "A new fraction would be capped in each team's namespace, and in each namespace that already has fractions.",
    modes=CAPPING,
    profile=Profile.READ_ONLY,
    scope=CheckScope.CLUSTER,
    severity=Severity.CRITICAL,
)
def test_the_next_fraction_will_be_capped(cluster: ClusterUnderTest, result: CheckResult) -> None:
    webhooks = [
        each
        for each in read_pod_webhooks(cluster.api, cluster.installed.kai.scheduler_name)
        if each.role is not WebhookRole.ISOLATOR or cluster.spec.mode is Mode.HAMI_CORE
    ]

    found = try_namespaces(cluster, webhooks, result)

    conclude(found, webhooks, result)


def try_namespaces(
    cluster: ClusterUnderTest, webhooks: list[PodWebhook], result: CheckResult
) -> dict[str, TrialsBySample]:
    """Make the dry runs, and return their results by namespace. With no team and no fraction, one stands in."""
    queues = {name: queue.name for queue in cluster.spec.queues for name in queue.namespaces}
    fractions = defaultdict(list)
    for pod in filter(pods.is_fraction, cluster.snapshot.tenants):
        fractions[objects.namespace(pod)].append(pod)
    wanted = {*queues, *fractions} - {NAMESPACE}
    namespaces = living_namespaces(cluster, wanted)
    result.record(missing_namespaces=sorted(wanted - namespaces.keys()))

    kai, selected = cluster.installed.kai, dig(cluster.kai_config, "spec.global.podLabelSelector", {})
    sampler = Sampler(
        cluster.spec.probe_image,
        kai.scheduler_name,
        webhooks,
        {RUN_LABEL: cluster.workspace.run_id},  # With this label the pool policy lets a dry run through.
        with_sidecar=cluster.spec.block_nvidia_visible_devices,
    )
    trials = Trials(partial(dry_run, cluster.api), partial(cap_faults, cluster), cluster.spec.mode, webhooks)

    def try_namespace(namespace: Tree) -> TrialsBySample:
        name = objects.name(namespace)
        labels = selected | ({kai.queue_label: queues[name]} if name in queues else {})
        samples = sampler.samples(name, labels, fractions.get(name, ()))
        return {described: trials.run(namespace, manifest) for described, manifest in samples}

    targets = [namespaces[name] for name in sorted(namespaces)] or [cluster.workspace.dry_run_namespace]
    with ThreadPoolExecutor(cluster.options.parallel) as threads:
        found = dict(zip(map(objects.name, targets), threads.map(try_namespace, targets), strict=True))
    # A namespace that is deleted during the run refuses pods, and will have no next one.
    blocked = {name for name in namespaces if any(trial.obstacle for trial in found[name].values())}
    gone = blocked - living_namespaces(cluster, blocked).keys()
    return {name: each for name, each in found.items() if name not in gone}


def living_namespaces(cluster: ClusterUnderTest, names: set[str]) -> dict[str, Tree]:
    """Read and return those of the namespaces that exist and are not being deleted."""
    listed = cluster.api.list(kinds.NAMESPACE, metadata_only=True) if names else []
    return {
        objects.name(each): each
        for each in listed
        if objects.name(each) in names
        if not objects.is_deleting(each)
    }


def cap_faults(cluster: ClusterUnderTest, admitted: Tree) -> list[str]:
    """Return why a pod that admission has let through would not be capped."""
    judgement = judge_admitted(cluster.api, cluster.cap_judge, admitted)
    return [f"it {fault.text}" for fault in judgement.faults]


def conclude(found: dict[str, TrialsBySample], webhooks: list[PodWebhook], result: CheckResult) -> None:
    """End the check as the trials say. A fault in one namespace outweighs an obstacle in another."""
    faults = [
        f"in {name}, {samples[0]} would not be capped: {fault}"
        for name, trials in found.items()
        for fault, samples in grouped(trials, lambda trial: trial.faults).items()
    ]
    obstacles, refusals = (
        first_of(found, lambda each: each.obstacle),
        first_of(found, lambda each: each.refusal),
    )
    namespaces_by_warning = defaultdict(list)
    for name, trials in found.items():
        for warning in grouped(trials, lambda trial: trial.warnings):
            namespaces_by_warning[warning].append(name)
    conditions = [(each.configuration, text) for each in webhooks for text in each.added_conditions]
    warnings = [f"in {some(names)}, {warning}" for warning, names in namespaces_by_warning.items()] + [
        f"{configuration} has the match condition `{text}`, which may leave out pods unlike those that were tried"
        for configuration, text in conditions
        if ABOUT_THE_POD.search(text)
    ]
    result.record(
        namespaces=sorted(found),
        pods_tried=sum(map(len, found.values())),
        uncapped_namespaces=sorted(first_of(found, lambda each: "; ".join(each.faults))),
        not_tried=obstacles,
        refused_after_webhooks=refusals,
        warnings=warnings,
    )

    result.expect_none(faults, "Correct the webhook's configuration or the label, then see audit.caps.")
    if obstacles:
        raise Untested(
            f"no dry run got through admission in {some(obstacles)}: {next(iter(obstacles.values()))}",
            "If a right is missing, upgrade the chart gpu-conformance, whose dryRunsEverywhere needs Kubernetes "
            "1.30. Otherwise see the check stack.webhooks.",
        )
    for configuration, text in conditions:
        if ABOUT_THE_REQUESTER.search(text):
            raise Untested(
                f"{configuration} has the match condition `{text}`, so the suite's dry runs do not show what "
                "happens to a tenant's pod.",
                "Remove the condition, or skip this check with aliquot_skip_checks.",
            )
    partly = f"; in {some(refusals)} a quota or a policy then refused it" if refusals else ""
    result.passed(
        f"admission prepared each fraction for its cap, in {count(len(found), 'namespace')}{partly}"
    )


def grouped(trials: TrialsBySample, texts_of: Callable[[Trial], Iterable[str]]) -> dict[str, list[str]]:
    """Return the samples whose trials have each text."""
    samples = defaultdict(list)
    for described, trial in trials.items():
        for text in texts_of(trial):
            samples[text].append(described)
    return samples


def first_of(found: dict[str, TrialsBySample], text_of: Callable[[Trial], str | None]) -> dict[str, str]:
    """Return the first text among each namespace's trials, for those that have one."""
    texts = {name: next(filter(None, map(text_of, trials.values())), None) for name, trials in found.items()}
    return {name: text for name, text in texts.items() if text}
