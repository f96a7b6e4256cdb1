"""Checks KAI's admission rules for the annotations that every version has."""

from functools import partial

from aliquot.suite import (
    NOT_SHARING,
    SHARING,
    CheckResult,
    CheckScope,
    ClusterUnderTest,
    Feature,
    NotApplicable,
    Profile,
    Severity,
    check,
)
from aliquot.suite.cluster.admission_pairs import dry_run_spec, expect_refused
from aliquot.upstream.pod_keys import (
    CONTAINER_NAME_ANNOTATION,
    DEVICE_COUNT_ANNOTATION,
    FRACTION_ANNOTATION,
    MEMORY_ANNOTATION,
    MPS_ANNOTATION,
)

rule = partial(check, modes=SHARING, profile=Profile.READ_ONLY, scope=CheckScope.CLUSTER)

HALF = {FRACTION_ANNOTATION: "0.5"}
MEMORY = {MEMORY_ANNOTATION: "4096"}


@rule(
    "admission.disabled-rejects",
    "With sharing disabled, KAI refuses a fraction.",
    modes=NOT_SHARING,
    severity=Severity.CRITICAL,
)
def test_disabled_rejects_fractions(cluster: ClusterUnderTest, result: CheckResult) -> None:
    expect_refused(cluster, result, dry_run_spec(HALF), dry_run_spec(MEMORY), valid=dry_run_spec({}, gpus=1))


@rule("admission.fraction-range", "`gpu-fraction` must be a number above 0 and below 1.")
def test_a_fraction_is_between_0_and_1(cluster: ClusterUnderTest, result: CheckResult) -> None:
    bad = [dry_run_spec({FRACTION_ANNOTATION: text}) for text in ("0", "1", "1.5", "-0.5", "half", "NaN")]
    expect_refused(cluster, result, *bad, valid=dry_run_spec(HALF))


@rule("admission.memory-integer", "`gpu-memory` must be a whole number of MiB above 0, with no unit.")
def test_memory_is_a_positive_integer(cluster: ClusterUnderTest, result: CheckResult) -> None:
    bad = [dry_run_spec({MEMORY_ANNOTATION: text}) for text in ("0", "4Gi", "1.5")]
    expect_refused(cluster, result, *bad, valid=dry_run_spec(MEMORY))


@rule("admission.device-count", "A device count must be a positive integer, and come with a fraction.")
def test_a_device_count_is_positive_and_has_a_fraction(
    cluster: ClusterUnderTest, result: CheckResult
) -> None:
    key = DEVICE_COUNT_ANNOTATION
    bad = [dry_run_spec(HALF | {key: "0"}), dry_run_spec(HALF | {key: "two"}), dry_run_spec({key: "2"})]
    expect_refused(cluster, result, *bad, valid=dry_run_spec(HALF | {key: "2"}))


@rule("admission.whole-and-fraction", "A pod cannot ask for a fraction and a whole GPU.")
def test_a_fraction_excludes_a_whole_gpu(cluster: ClusterUnderTest, result: CheckResult) -> None:
    expect_refused(
        cluster,
        result,
        dry_run_spec(HALF, gpus=1),
        dry_run_spec(MEMORY, gpus=1),
        valid=dry_run_spec({}, gpus=1),
    )


@rule("admission.fraction-and-memory", "A pod cannot have both `gpu-fraction` and `gpu-memory`.")
def test_a_fraction_excludes_memory(cluster: ClusterUnderTest, result: CheckResult) -> None:
    expect_refused(cluster, result, dry_run_spec(HALF | MEMORY), valid=dry_run_spec(MEMORY))


@rule("admission.container-name", "The container that a fraction names must exist.")
def test_the_named_container_exists(cluster: ClusterUnderTest, result: CheckResult) -> None:
    key = CONTAINER_NAME_ANNOTATION
    expect_refused(
        cluster, result, dry_run_spec(HALF | {key: "absent"}), valid=dry_run_spec(HALF | {key: "other"})
    )


@rule("admission.mps", "Before KAI v0.18, the annotation `mps` needs a fraction.")
def test_mps_needs_a_fraction(cluster: ClusterUnderTest, result: CheckResult) -> None:
    if Feature.CONTAINER_KEYS.is_declared(cluster.spec):
        raise NotApplicable("KAI is not known to have this rule from v0.18")
    mps = {MPS_ANNOTATION: "true"}
    expect_refused(cluster, result, dry_run_spec(mps), valid=dry_run_spec(HALF | mps))
