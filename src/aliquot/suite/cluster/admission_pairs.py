"""Admission rules, each tried as a bad pod beside a valid twin, in dry runs."""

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


def asking(annotations: Mapping[str, str], gpus: int = 0) -> ProbeSpec:
    """A dry-run pod with two containers: `probe`, and then `other`."""
    return ProbeSpec("dry-run", annotations, gpus=gpus, containers=("probe", "other"))


def kai_answers(subject: ClusterUnderTest, ask: ProbeSpec) -> Tree | ApiError:
    """What admission makes of a pod when KAI alone has a say."""
    selector = dig(subject.kai_config, "spec.global.namespaceLabelSelector", {})
    namespace = subject.workspace.dry_run_namespace
    if not objects.matches(namespace, selector):
        raise Untested(
            f"KAI's webhooks skip the namespace {objects.name(namespace)}, which lacks the labels {selector}. "
            "Install charts/gpu-conformance with them in namespaceLabels."
        )
    return subject.workspace.dry_run(replace(ask, annotations={**ask.annotations, **_NO_ISOLATOR}))


def expect_refused(subject: ClusterUnderTest, finding: CheckResult, *bad: ProbeSpec, twin: ProbeSpec) -> None:
    """Without the twin, a webhook that refuses everything would pass."""
    if isinstance(answer := kai_answers(subject, twin), ApiError):
        if denied_by_kai(answer):
            raise Failed(
                f"KAI refused a valid pod with {_spell(twin)}: {answer.message}. Check its sharing mode."
            )
        raise Untested(f"even a valid pod is refused, so a refusal shows nothing: {answer.message}")
    refusals: dict[str, str] = {}
    finding.record(accepted=_spell(twin), refused=refusals)
    for ask in bad:
        answer = kai_answers(subject, ask)
        if not isinstance(answer, ApiError):
            raise Failed(
                f"a pod with {_spell(ask)} was admitted; KAI should refuse it. "
                "Check KAI's sharing mode, and the webhook configuration validating-kai-admission."
            )
        if not denied_by_kai(answer):
            raise Untested(
                f"a pod with {_spell(ask)} was refused, but not by KAI's webhook: {answer.message}"
            )
        refusals[_spell(ask)] = answer.message.partition(f"{WEBHOOK_DENIED}: ")[2]
    finding.passed(
        f"KAI's webhook refused {count(len(bad), 'bad pod')}, and admitted one with {_spell(twin)}"
    )


def _spell(ask: ProbeSpec) -> str:
    terms = [f"{key}={value}" for key, value in ask.annotations.items()]
    return ", ".join(terms + [f"{GPU_RESOURCE}={ask.gpus}"] * bool(ask.gpus))
