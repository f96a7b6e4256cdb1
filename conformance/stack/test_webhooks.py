"""Checks, by dry runs, that the stack's admission webhooks answer."""

from collections.abc import Iterator

from aliquot.cluster.admission import Admission
from aliquot.kube import ApiError, kinds
from aliquot.kube.failures import is_backend_failure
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
from aliquot.suite.cluster.admission_pairs import dry_run_spec, dry_run_with_kai
from aliquot.suite.pods import manifests
from aliquot.suite.pods.workspace import denied_by_kai
from aliquot.upstream.kube_messages import MISSING_RUNTIME_CLASS
from aliquot.upstream.pod_keys import FRACTION_ANNOTATION
from aliquot.util.trees import Tree


@check(
    "stack.webhooks",
    "KAI's pod and queue webhooks answer, and so does the HAMi isolator's.",
    profile=Profile.READ_ONLY,
    scope=CheckScope.CLUSTER,
)
def test_the_webhooks_answer(cluster: ClusterUnderTest, result: CheckResult) -> None:
    if cluster.kai_config is None:
        raise Failed(
            "KAI has no Config kai-config, so it has no webhooks.", "Install it with Helm's hooks on."
        )

    faults = [*pod_faults(cluster), *queue_faults(cluster), *isolator_faults(cluster)]

    tried = [
        "KAI's pod webhooks",
        "KAI's queue webhook",
        *["the isolator's"] * (cluster.spec.mode is Mode.HAMI_CORE),
    ]
    result.record(webhooks=len(tried), answered=len(tried) - len(faults))
    result.expect_none(faults, "Check the webhook's configuration, Service and pods.")
    result.passed(f"{', '.join(tried)} answered dry runs")


def pod_faults(cluster: ClusterUnderTest) -> Iterator[str]:
    """Yield what is wrong with KAI's pod webhooks. A missing webhook admits everything, so one try must be refused."""
    valid = dry_run_with_kai(cluster, HALF_GPU if cluster.guarantees.admits_fractions else WHOLE_GPU)
    if fault := creation_fault(valid, "a valid GPU pod"):
        yield fault
    elif not isinstance(dry_run_with_kai(cluster, dry_run_spec({FRACTION_ANNOTATION: "1.5"})), ApiError):
        yield "KAI's validating webhook let a pod with gpu-fraction=1.5 through"


def queue_faults(cluster: ClusterUnderTest) -> Iterator[str]:
    """Yield what is wrong with KAI's queue webhook, by a valid Queue and an invalid one."""

    def dry_run(queue: Tree) -> Tree | ApiError:
        try:
            return cluster.api.apply(queue, dry_run=True)
        except ApiError as error:
            return error

    valid = manifests.queue(manifests.DRY_RUN_QUEUE)
    if fault := creation_fault(dry_run(valid), f"a valid {kinds.QUEUE.kind}"):
        yield fault
    elif not isinstance(dry_run(valid | {"spec": {}}), ApiError):
        yield "KAI's queue webhook let a Queue with no resources through"


def isolator_faults(cluster: ClusterUnderTest) -> Iterator[str]:
    """Yield a fault if the isolator leaves a pod unchanged. Its webhook fails open, so nothing else shows it."""
    if cluster.spec.mode is not Mode.HAMI_CORE:
        return
    answer = cluster.workspace.dry_run(HALF_GPU)
    admission = Admission(None, answer.message) if isinstance(answer, ApiError) else Admission(answer)
    if admission.pod and not admission.has_isolator_mount:
        yield "the HAMi isolator did not mount its library in a half-GPU pod, which would run with no limit"


def creation_fault(answer: Tree | ApiError, what: str) -> str | None:
    """Return why the stack kept a valid object out, if it did. Raise Untested for a quota, a policy or RBAC."""
    if not isinstance(answer, ApiError) or denied_by_kai(answer):
        return None
    if is_backend_failure(answer) or MISSING_RUNTIME_CLASS.search(answer.message):
        return f"{what} cannot be created: {answer.message}"
    raise Untested(
        f"{what} was refused, but not by the stack: {answer.message}", "Exempt the suite from that rule."
    )
