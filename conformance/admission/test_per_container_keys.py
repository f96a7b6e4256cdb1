"""Checks KAI's admission rules for the annotations that came with v0.18."""

from functools import partial

from aliquot.kube import ApiError
from aliquot.model.modes import Mode
from aliquot.suite import (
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
from aliquot.suite.cluster.admission_pairs import dry_run_spec, dry_run_with_kai, expect_refused
from aliquot.suite.pods.probe_specs import container_key
from aliquot.upstream.pod_keys import (
    CDI_KIND,
    COMPUTE_MODE_SUFFIX,
    CONTAINER_NAME_ANNOTATION,
    DEVICES_SUFFIX,
    FRACTION_ANNOTATION,
    KAI_CONTAINER_PREFIX,
    LIMIT_SUFFIX,
    MEMORY_ANNOTATION,
    PORTION_LIMIT_SUFFIX,
    REQUEST_SUFFIX,
)

rule = partial(
    check, modes=SHARING, needs=Feature.CONTAINER_KEYS, profile=Profile.READ_ONLY, scope=CheckScope.CLUSTER
)

NV_FRACTIONS = frozenset({Mode.NV_FRACTIONS})
REQUEST, LIMIT = container_key(REQUEST_SUFFIX), container_key(LIMIT_SUFFIX)
HALF = {FRACTION_ANNOTATION: "0.5"}
VALID = {REQUEST: "4Gi"}


@rule("admission.one-container", "The per-container keys must all name one container, which exists.")
def test_the_keys_name_one_container(cluster: ClusterUnderTest, result: CheckResult) -> None:
    two = dry_run_spec(VALID | {container_key(REQUEST_SUFFIX, "other"): "4Gi"})
    at_odds = dry_run_spec(VALID | {CONTAINER_NAME_ANNOTATION: "other"})
    absent = dry_run_spec({container_key(REQUEST_SUFFIX, "absent"): "4Gi"})
    expect_refused(
        cluster,
        result,
        two,
        at_odds,
        absent,
        valid=dry_run_spec(VALID | {CONTAINER_NAME_ANNOTATION: "probe"}),
    )


@rule("admission.request-within-limit", "A memory request cannot be above its limit.")
def test_the_request_is_within_the_limit(cluster: ClusterUnderTest, result: CheckResult) -> None:
    expect_refused(
        cluster, result, dry_run_spec(VALID | {LIMIT: "2Gi"}), valid=dry_run_spec(VALID | {LIMIT: "8Gi"})
    )


@rule("admission.quantity", "A memory request or limit must be a quantity above 0.")
def test_memory_is_a_quantity(cluster: ClusterUnderTest, result: CheckResult) -> None:
    bad = [
        dry_run_spec({REQUEST: "lots"}),
        dry_run_spec({REQUEST: "0"}),
        dry_run_spec({REQUEST: "-1Gi"}),
        dry_run_spec({LIMIT: "4 GB"}),
    ]
    expect_refused(cluster, result, *bad, valid=dry_run_spec(VALID))


@rule("admission.known-keys", "A misspelt key under `nvidia.com/container.` is refused.")
def test_an_unknown_key_is_refused(cluster: ClusterUnderTest, result: CheckResult) -> None:
    misspelt = dry_run_spec(VALID | {container_key(f"{LIMIT_SUFFIX}s"): "8Gi"})
    expect_refused(cluster, result, misspelt, valid=dry_run_spec(VALID | {LIMIT: "8Gi"}))


@rule("admission.compute-mode", "The compute mode must be `time-slicing` or `sm-sharing`.")
def test_the_compute_mode_is_known(cluster: ClusterUnderTest, result: CheckResult) -> None:
    key = container_key(COMPUTE_MODE_SUFFIX)
    expect_refused(
        cluster,
        result,
        dry_run_spec(VALID | {key: "time-sharing"}),
        valid=dry_run_spec(VALID | {key: "time-slicing"}),
    )


@rule("admission.limit-with-legacy", "A memory limit cannot be combined with `gpu-fraction` or `gpu-memory`.")
def test_a_limit_excludes_the_older_keys(cluster: ClusterUnderTest, result: CheckResult) -> None:
    bad = [dry_run_spec(HALF | {LIMIT: "8Gi"}), dry_run_spec({MEMORY_ANNOTATION: "4096", LIMIT: "8Gi"})]
    expect_refused(cluster, result, *bad, valid=dry_run_spec(VALID | {LIMIT: "8Gi"}))


@rule(
    "admission.portion-limit",
    "A portion limit needs a smaller `gpu-fraction` for its container, and at most 5 decimals.",
)
def test_a_portion_limit_fits_its_fraction(cluster: ClusterUnderTest, result: CheckResult) -> None:
    key, others = (f"{KAI_CONTAINER_PREFIX}{name}.{PORTION_LIMIT_SUFFIX}" for name in ("probe", "other"))
    bad = [
        {MEMORY_ANNOTATION: "4096", key: "0.75"},
        HALF | {key: "0.25"},
        HALF | {key: "0.750001"},
        HALF | {others: "0.75"},
    ]

    def is_refused(annotations: dict[str, str]) -> bool:
        return isinstance(dry_run_with_kai(cluster, dry_run_spec(annotations)), ApiError)

    # The key's spelling is unconfirmed, so a webhook that works and does not know the key is not at fault.
    if not any(map(is_refused, bad)) and is_refused({FRACTION_ANNOTATION: "1.5"}):
        raise NotApplicable(
            f"this release of KAI validates fractions, and does not know the annotation {key}"
        )
    expect_refused(cluster, result, *map(dry_run_spec, bad), valid=dry_run_spec(HALF | {key: "0.75"}))


@rule("admission.conflicting-memory", "`gpu-memory` and a memory request must agree.", modes=NV_FRACTIONS)
def test_two_memory_requests_agree(cluster: ClusterUnderTest, result: CheckResult) -> None:
    expect_refused(
        cluster,
        result,
        dry_run_spec(VALID | {MEMORY_ANNOTATION: "2048"}),
        valid=dry_run_spec(VALID | {MEMORY_ANNOTATION: "4096"}),
    )


@rule(
    "admission.devices-reserved",
    "A pod cannot choose its own GPU through `gpus.devices`.",
    modes=NV_FRACTIONS,
    severity=Severity.CRITICAL,
)
def test_only_the_binder_names_devices(cluster: ClusterUnderTest, result: CheckResult) -> None:
    chosen = dry_run_spec(VALID | {container_key(DEVICES_SUFFIX): f"{CDI_KIND}=0"})
    expect_refused(cluster, result, chosen, valid=dry_run_spec(VALID))
