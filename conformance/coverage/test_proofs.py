"""These checks judge the cluster by its record of proofs, which by now has the results of this run too."""

from functools import partial

from aliquot.cluster.proofs.coverage import STARTED_BEFORE_REPAIR, ProofCoverage, ProofState
from aliquot.suite import (
    CheckResult,
    CheckScope,
    ClusterUnderTest,
    NotApplicable,
    Profile,
    Untested,
    check,
)
from aliquot.suite.guarantees import CAPPING
from aliquot.suite.runner.coverage_report import covered_in_words
from aliquot.util.wording import count, some

coverage_check = partial(check, modes=CAPPING, profile=Profile.READ_ONLY, scope=CheckScope.CLUSTER)

MAKE_ROOM = (
    "Let the suite prove such a node: it must be Ready and uncordoned, with room for two small fractions."
)


@coverage_check(
    "coverage.failed-nodes", "Every node whose cap has failed, in this run or earlier, has passed since."
)
def test_no_failure_stands(cluster: ClusterUnderTest, result: CheckResult) -> None:
    coverage = cluster.final_coverage
    failed = {name: coverage.nodes[name].failures for name in coverage.having(ProofState.FAILED)}

    result.record(failed_nodes={name: sorted(failures) for name, failures in failed.items()})
    if failed:
        first = min(failed)
        again = " ".join(f"--check {check_id}" for check_id in sorted(failed[first]))
        result.expect_none(
            (
                f"{name} has failed {check_id} since {failure.since:%Y-%m-%d %H:%M %Z} "
                f"({failure.message.removeprefix(f'{name}: ').removesuffix('.')})"
                for name, failures in failed.items()
                for check_id, failure in sorted(failures.items())
            ),
            f"A failure counts until the same check passes on that node. Repair it, then run: --node {first} {again}",
        )
    require_whole(coverage)
    result.passed(f"there is no unresolved failure on any of {count(len(coverage.nodes), 'node')}")


@coverage_check(
    "coverage.uncapped-pods", "No container that was found uncapped, in this run or earlier, still runs."
)
def test_no_uncapped_container_still_runs(cluster: ClusterUnderTest, result: CheckResult) -> None:
    coverage = cluster.final_coverage

    result.record(uncapped_pods=sorted(each.fraction.full_name for each in coverage.uncapped))
    result.expect_none(
        map(str, coverage.uncapped),
        "A cap is set when a container starts, so holding less now changes nothing. Once its node is repaired, "
        "restart each of these pods, as `aliquot restart-uncapped` does.",
    )
    require_whole(coverage)
    result.passed(f"none of {count(coverage.fractions, 'running fraction')} has been found uncapped")


@coverage_check("coverage.fractions", "Enough of the running fractions are on nodes whose cap is proved.")
def test_fractions_are_on_proved_nodes(cluster: ClusterUnderTest, result: CheckResult) -> None:
    coverage = cluster.final_coverage
    required = cluster.spec.required_coverage
    figure = covered_in_words(coverage.covered, coverage.fractions)

    result.record(fractions=coverage.fractions, covered=coverage.covered, required_percent=required)
    if cluster.options.profile is Profile.READ_ONLY:
        raise NotApplicable(f"the read-only profile is not judged on coverage; {figure}")
    require_whole(coverage)
    if not coverage.reaches(required):
        raise Untested(
            f"{figure}, and aliquot_required_coverage is {required:g}%. {shortfall(coverage)}.",
            next_steps(coverage),
        )
    result.passed(figure)


def require_whole(coverage: ProofCoverage) -> None:
    """End the check as untested if a part of the record could not be read, since it may hold a failure."""
    if coverage.problems:
        first, *others = coverage.problems
        more = f" The record has {count(len(others), 'more problem')}." if others else ""
        raise Untested(first.message + more, first.next_step)


def shortfall(coverage: ProofCoverage) -> str:
    """Return a sentence that names the first fractions that are not covered, node by node, and says why."""
    parts = [
        f"{some((each.fraction.full_name for each in node.uncovered), 3)} on {name} "
        f"({node.uncovered[0].reason})"
        for name, node in coverage.nodes.items()
        if node.uncovered
    ]
    more = f"; and more on {count(len(parts) - 3, 'node')}" if parts[3:] else ""
    return f"Not covered: {'; '.join(parts[:3])}{more}"


def next_steps(coverage: ProofCoverage) -> str:
    """Return the next step for each cause that leaves a fraction uncovered."""
    causes = {each.cause for each in coverage.uncovered}
    steps = {
        "Repair the nodes that failed.": ProofState.FAILED in causes,
        MAKE_ROOM: not causes.isdisjoint({ProofState.STALE, ProofState.NEVER_TESTED}),
        "A cap is set when a container starts: `aliquot restart-uncapped` restarts the fractions that started "
        "before a repair. Or let --opt-in exec look into them.": STARTED_BEFORE_REPAIR in causes,
    }
    return " ".join(step for step, applies in steps.items() if applies)
