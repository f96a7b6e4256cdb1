"""Tests an admission rule in dry runs, with pods that break it and a similar pod that does not."""

from collections.abc import Mapping
from dataclasses import replace

from aliquot.kube import ApiError
from aliquot.kube.failures import WEBHOOK_DENIED
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.outcomes import CheckResult, Failed, Untested
from aliquot.suite.pods.probe_specs import ProbeSpec
from aliquot.suite.pods.workspace import denied_by_kai
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.upstream.pod_keys import ISOLATOR_INJECT_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count

_NO_ISOLATOR = {ISOLATOR_INJECT_ANNOTATION: "false"}
"""The isolator has refusals of its own, and adds host paths that Pod Security may refuse."""


def dry_run_spec(annotations: Mapping[str, str], gpus: int = 0) -> ProbeSpec:
    """Return the spec of a pod for a dry run. It has two containers: `probe`, and then `other`."""
    return ProbeSpec("dry-run", annotations, gpus=gpus, containers=("probe", "other"))


def dry_run_with_kai(cluster: ClusterUnderTest, probe_spec: ProbeSpec) -> Tree | ApiError:
    """Return the pod as admission would store it, or the refusal. The pod opts out of the HAMi isolator."""
    selector = dig(cluster.kai_config, "spec.global.namespaceLabelSelector", {})
    namespace = cluster.workspace.dry_run_namespace
    if not objects.matches(namespace, selector):
        raise Untested(
            f"KAI's webhooks skip the namespace {objects.name(namespace)}, which lacks the labels {selector}.",
            "Install charts/gpu-conformance with them in namespaceLabels.",
        )
    return cluster.workspace.dry_run(
        replace(probe_spec, annotations={**probe_spec.annotations, **_NO_ISOLATOR})
    )


def expect_refused(cluster: ClusterUnderTest, result: CheckResult, *bad: ProbeSpec, valid: ProbeSpec) -> None:
    """Pass the check if KAI's webhook refuses each `bad` pod and admits the `valid` one.

    Without the valid pod, a webhook that refuses everything would pass.
    """
    if isinstance(answer := dry_run_with_kai(cluster, valid), ApiError):
        if denied_by_kai(answer):
            raise Failed(
                f"KAI refused a valid pod with {_describe(valid)}: {answer.message}.",
                "Check KAI's sharing mode.",
            )
        raise Untested(f"even a valid pod is refused, so a refusal shows nothing: {answer.message}")
    refusals: dict[str, str] = {}
    result.record(accepted=_describe(valid), refused=refusals)
    for probe_spec in bad:
        answer = dry_run_with_kai(cluster, probe_spec)
        if not isinstance(answer, ApiError):
            raise Failed(
                f"a pod with {_describe(probe_spec)} was admitted; KAI should refuse it.",
                "Check KAI's sharing mode, and the webhook configuration validating-kai-admission.",
            )
        if not denied_by_kai(answer):
            raise Untested(
                f"a pod with {_describe(probe_spec)} was refused, but not by KAI's webhook: {answer.message}"
            )
        refusals[_describe(probe_spec)] = answer.message.partition(f"{WEBHOOK_DENIED}: ")[2]
    result.passed(
        f"KAI's webhook refused {count(len(bad), 'bad pod')}, and admitted one with {_describe(valid)}"
    )


def _describe(probe_spec: ProbeSpec) -> str:
    terms = [f"{key}={value}" for key, value in probe_spec.annotations.items()]
    return ", ".join(terms + [f"{GPU_RESOURCE}={probe_spec.gpus}"] * bool(probe_spec.gpus))
