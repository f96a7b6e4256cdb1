"""One broken link is one finding, and it hides no other fault. The results and the cluster are plain data."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from aliquot.cluster.causes import KnownCause, NodeCause
from aliquot.cluster.proofs.coverage import FractionStart, NodeCoverage, ProofCoverage, ProofState
from aliquot.errors import ClusterError
from aliquot.model.finding import Finding
from aliquot.reports.findings import findings
from aliquot.suite.causes import tracing
from aliquot.suite.causes.grouping import causes_section
from aliquot.suite.causes.tracing import TRIALS
from aliquot.suite.declaration import Check
from aliquot.suite.guarantees import GUARANTEES
from aliquot.suite.outcomes import CapNotHolding, CheckResult, NotApplicable, Outcome, conclude
from aliquot.suite.pods.probes import CudaError
from aliquot.suite.runner import summary
from aliquot.suite.runner.catalogue import checks
from aliquot.suite.runner.report import SuiteRun
from tests.cluster.fraction_pods import NV
from tests.cluster.proofs.support import PROOF, at
from tests.cluster.test_causes import PLACES
from tests.reports.support import published, validate

TENANTS = [("vision", "early", 1), ("vision", "late", 5), ("speech", "api", 6)]


class PlainCluster:
    """A cluster whose node gpu-1 was last proved at hour 3, and has TENANTS. Its nodes show nothing of their own."""

    guarantees, nodes, snapshot = GUARANTEES[NV], {}, SimpleNamespace(every_pod=[])

    @property
    def final_coverage(self):
        fractions = tuple(FractionStart(team, name, name, "gpu-1", at(hour)) for team, name, hour in TENANTS)
        first = NodeCoverage(ProofState.FAILED, fractions=fractions, last_good={PROOF: at(3)})
        return ProofCoverage({"gpu-1": first, "gpu-2": NodeCoverage(ProofState.FAILED)})


def ended(outcome=Outcome.FAILED, cause=None, **evidence):
    return CheckResult(
        outcome,
        f"it saw {evidence or cause}",
        evidence,
        finding=Finding(f"it saw {evidence or cause}"),
        cause=cause,
    )


def on_nodes(**causes):
    """Return the result of a check that failed on these nodes. `gpu_1=None` is a failure with no cause."""
    result = CheckResult()
    for key, known in causes.items():
        node = key.replace("_", "-")
        result.nodes[node] = ended(
            cause=known and NodeCause(known, "Seen.", replace(PLACES, node=node)), node=node
        )
    result.adopt_worst()
    return result


def report_of(results, cluster=None):
    results = {Check(name, "A claim."): each for name, each in results.items()}
    run = SuiteRun("prod", results=results, causes=causes_section(cluster or PlainCluster(), results))
    report = run.report() | {"finished": (at(3) + timedelta(hours=26)).isoformat()}
    validate("report", report)
    return report


def grouped(results):
    """Return each finding's cause, checks and nodes."""
    found = findings(report_of(results), Path(), "prod", lambda *_: "")
    return [(each.get("cause", {}).get("id"), set(each["checks"]), each["nodes"]) for each in found]


def test_one_link_is_one_finding_whatever_each_check_made_of_it():
    results = {
        PROOF: on_nodes(gpu_1=KnownCause.HOOK_TOOLKIT_OR_DRIVER),
        "memory.exact-request": on_nodes(gpu_1=KnownCause.LIMIT_LARGER),
        "memory.vmm": on_nodes(gpu_1=KnownCause.VMM_UNCOUNTED),
        "memory.guarantee": on_nodes(gpu_1=None),
        "audit.memory-use": ended(uncapped_pods=["vision/late"]),
        "coverage.failed-nodes": ended(failed_nodes={"gpu-1": [PROOF]}),
    }

    assert grouped(results) == [("limit-larger", set(results), ["gpu-1"])]


def test_a_link_that_leaves_fractions_without_a_gpu_accounts_for_the_checks_that_list_theirs():
    results = {
        "scheduling.quarters": on_nodes(gpu_1=None),
        PROOF: on_nodes(gpu_1=KnownCause.VARIABLES_MISSING),
    }

    assert grouped(results) == [("variables-missing", set(results), ["gpu-1"])]


def test_nodes_with_one_cause_share_a_finding_and_those_with_two_do_not():
    record = {"coverage.failed-nodes": ended(failed_nodes={"gpu-1": [PROOF], "gpu-2": [PROOF]})}
    both = {PROOF, *record}

    same = {PROOF: on_nodes(gpu_1=KnownCause.ACCOUNTING_OFF, gpu_2=KnownCause.ACCOUNTING_OFF)}
    different = {PROOF: on_nodes(gpu_1=KnownCause.ACCOUNTING_OFF, gpu_2=KnownCause.HOOK_MISSING)}

    assert grouped(same | record) == [("accounting-off", both, ["gpu-1", "gpu-2"])]
    assert grouped(different | record) == [
        ("hook-missing", both, ["gpu-2"]),
        ("accounting-off", both, ["gpu-1"]),
    ]


@pytest.mark.parametrize(
    ("check", "result", "nodes"),
    [
        ("isolation.fresh-memory", on_nodes(gpu_1=None), ["gpu-1"]),
        ("memory.metrics", on_nodes(gpu_1=None), ["gpu-1"]),
        ("scheduling.quarters", on_nodes(gpu_1=None), ["gpu-1"]),
        ("node.cgroups", on_nodes(gpu_1=None), ["gpu-1"]),
        ("memory.vmm", on_nodes(gpu_2=None), ["gpu-2"]),
        ("stack.cdi", ended(binder="false"), []),
        ("stack.enforcer-on-nodes", ended(faulty_nodes=["gpu-1"]), []),
        ("audit.caps", ended(uncapped_pods=["vision/late"]), []),
        ("audit.memory-use", ended(uncapped_pods=["vision/late", "elsewhere/pod"]), []),
        ("coverage.failed-nodes", ended(failed_nodes={"gpu-1": [PROOF], "gpu-2": [PROOF]}), []),
    ],
)
def test_a_cause_hides_no_other_fault(check, result, nodes):
    found = grouped({PROOF: on_nodes(gpu_1=KnownCause.ACCOUNTING_OFF), check: result})

    assert found == [("accounting-off", {PROOF}, ["gpu-1"]), (None, {check}, nodes)]


@pytest.mark.parametrize("name", ["terminal", "summary.md", "index.html"])
def test_every_format_says_when_a_shared_fix_names_only_the_first_node(tmp_path, name):
    def shown(**causes):
        report = report_of({PROOF: on_nodes(**causes)})
        if name == "terminal":
            return summary.render(report)
        published(tmp_path, report)
        return (tmp_path / name).read_text()

    of_a_node, of_the_cluster = KnownCause.HOOK_MISSING, KnownCause.OLD_TOOLKIT
    assert "first of 2 nodes" in shown(gpu_1=of_a_node, gpu_2=of_a_node)
    assert "first of" not in shown(gpu_1=of_a_node)
    assert "first of" not in shown(gpu_1=of_the_cluster, gpu_2=of_the_cluster)


def test_a_check_keeps_a_finding_for_the_nodes_that_no_cause_accounts_for():
    results = {PROOF: on_nodes(gpu_1=KnownCause.ACCOUNTING_OFF, gpu_2=None)}

    assert grouped(results) == [("accounting-off", {PROOF}, ["gpu-1"]), (None, {PROOF}, ["gpu-2"])]
    assert results[PROOF].nodes["gpu-2"].message in summary.render(report_of(results))


def test_a_gap_in_the_accounts_does_not_explain_a_failed_reclaim():
    results = {
        "memory.vmm": on_nodes(gpu_1=KnownCause.VMM_UNCOUNTED),
        "memory.guarantee": on_nodes(gpu_1=KnownCause.NO_RECLAIM),
    }

    assert [cause for cause, *_ in grouped(results)] == ["vmm-uncounted", "no-reclaim"]


def test_the_tenants_are_listed_by_team_with_the_time_since_the_last_good_proof():
    report = report_of({PROOF: on_nodes(gpu_1=KnownCause.ACCOUNTING_OFF)})

    (cause,) = report["causes"]
    assert cause["last_good_proofs"] == {"gpu-1": at(3).isoformat()}
    assert {
        team: {each["pod"]: each["started_since_proof"] for each in pods}
        for team, pods in cause["exposed"].items()
    } == {
        "speech": {"api": True},
        "vision": {"early": False, "late": True},
    }
    shown = summary.render(report)
    assert all(text in shown for text in ("3 fractions of 2 teams", "26 hours", "speech: api", cause["fix"]))


def test_tenants_that_cannot_be_listed_are_not_taken_for_none():
    class Unreachable(PlainCluster):
        @property
        def final_coverage(self):
            raise ClusterError("the API server has gone")

    report = report_of({PROOF: on_nodes(gpu_1=KnownCause.ACCOUNTING_OFF)}, Unreachable())

    assert report["causes"][0]["exposed"] is None
    assert "could not be listed" in summary.render(report)


def test_each_trial_is_a_check():
    assert TRIALS.keys() <= {check.id for check in checks()}


@pytest.mark.parametrize("key", ["failed_nodes", "faulty_nodes", "suspects"])
@pytest.mark.parametrize("value", [2, None, [{"name": "gpu-1"}]])
def test_a_sites_own_check_may_record_anything_as_evidence(key, value):
    found = grouped({PROOF: on_nodes(gpu_1=KnownCause.ACCOUNTING_OFF), "site.own": ended(**{key: value})})

    assert found == [("accounting-off", {PROOF}, ["gpu-1"]), (None, {"site.own"}, [])]


def explained(body):
    """Return the result of a check of memory that runs `body` on a node."""
    result, node = CheckResult(), SimpleNamespace(guarantees=GUARANTEES[NV])
    conclude(result, tracing.explaining(Check(PROOF, "A claim."), node, result)(body))
    return result


def test_a_fault_in_the_tracing_leaves_the_failure_standing(monkeypatch):
    def escape():
        raise CapNotHolding("it passed its limit")

    monkeypatch.setattr(tracing, "_gather", lambda *_: {}["variables"])
    result = explained(escape)

    assert (result.outcome, result.cause) == (Outcome.FAILED, None)
    assert "variables" in result.evidence["cause_not_traced"]


def test_a_check_that_does_not_apply_gets_no_cause():
    refusal = CudaError("not supported", 801)
    refusal.cause = NodeCause(KnownCause.LIMIT_LARGER, "Seen.", PLACES)

    def unsupported():
        try:
            raise refusal
        except CudaError:
            raise NotApplicable("the driver offers no such memory") from None

    result = explained(unsupported)

    assert (result.outcome, result.cause) == (Outcome.NOT_APPLICABLE, None)
