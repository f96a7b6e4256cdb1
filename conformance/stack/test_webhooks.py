from collections.abc import Iterator

from aliquot.cluster.admission import Admission
from aliquot.kube import ApiError, kinds
from aliquot.kube.failures import is_onward
from aliquot.model.modes import Mode
from aliquot.suite import (
    HALF_GPU,
    WHOLE_GPU,
    CheckResult,
    CheckScope,
    ClusterUnderTest,
    Failed,
    Profile,
    Untested,
    check,
)
from aliquot.suite.cluster.admission_pairs import asking, kai_answers
from aliquot.suite.pods import manifests
from aliquot.suite.pods.workspace import denied_by_kai
from aliquot.upstream.api_messages import MISSING_RUNTIME_CLASS
from aliquot.upstream.pod_keys import FRACTION_ANNOTATION
from aliquot.util.trees import Tree


@check(
    "stack.webhooks",
    "KAI's pod and queue webhooks answer, and so does the HAMi isolator's.",
    profile=Profile.READ_ONLY,
    reach=CheckScope.CLUSTER,
)
def test_the_webhooks_answer(subject: ClusterUnderTest, finding: CheckResult) -> None:
    if subject.kai_config is None:
        raise Failed("KAI has no Config kai-config, so it has no webhooks. Install it with Helm's hooks on.")

    faults = [*pod_faults(subject), *queue_faults(subject), *isolator_faults(subject)]

    asked = [
        "KAI's pod webhooks",
        "KAI's queue webhook",
        *["the isolator's"] * (subject.spec.mode is Mode.HAMI_CORE),
    ]
    finding.record(webhooks=len(asked), answered=len(asked) - len(faults))
    finding.expect_none(faults, "Check the webhook's configuration, Service and pods.")
    finding.passed(f"{', '.join(asked)} answered dry runs")


def pod_faults(subject: ClusterUnderTest) -> Iterator[str]:
    """A webhook that is gone admits everything, so only a refusal shows that it is there."""
    valid = kai_answers(subject, HALF_GPU if subject.promise.admits_fractions else WHOLE_GPU)
    if fault := obstacle(valid, "a valid GPU pod"):
        yield fault
    elif not isinstance(kai_answers(subject, asking({FRACTION_ANNOTATION: "1.5"})), ApiError):
        yield "KAI's validating webhook let a pod with gpu-fraction=1.5 through"


def queue_faults(subject: ClusterUnderTest) -> Iterator[str]:
    def dry_run(queue: Tree) -> Tree | ApiError:
        try:
            return subject.cluster.apply(queue, dry_run=True)
        except ApiError as error:
            return error

    valid = manifests.queue(manifests.DRY_RUN_QUEUE)
    if fault := obstacle(dry_run(valid), f"a valid {kinds.QUEUE.kind}"):
        yield fault
    elif not isinstance(dry_run(valid | {"spec": {}}), ApiError):
        yield "KAI's queue webhook let a Queue with no resources through"


def isolator_faults(subject: ClusterUnderTest) -> Iterator[str]:
    """Its webhook fails open, so only a mutated pod shows that it answers."""
    if subject.spec.mode is not Mode.HAMI_CORE:
        return
    answer = subject.workspace.dry_run(HALF_GPU)
    admission = Admission(None, answer.message) if isinstance(answer, ApiError) else Admission(answer)
    if admission.pod and not admission.has_isolator_mount:
        yield "the HAMi isolator did not mount its library in a half-GPU pod, which would run with no limit"


def obstacle(answer: Tree | ApiError, what: str) -> str | None:
    """A refusal by a quota, a policy or RBAC says nothing about the stack."""
    if not isinstance(answer, ApiError) or denied_by_kai(answer):
        return None
    if is_onward(answer) or MISSING_RUNTIME_CLASS.search(answer.message):
        return f"{what} cannot be created: {answer.message}"
    raise Untested(f"{what} was refused, but not by the stack: {answer.message}")
