"""A skip reaches the suite and its report, and a cluster in mid-upgrade is not judged."""

import runpy
import shutil
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from aliquot.deploy.lock import NAME, REHEARSAL, Lock
from aliquot.deploy.plan import prerequisites
from aliquot.inventory.loader import load_spec
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.suite import OptIn, Severity
from aliquot.suite.runner import catalogue, summary
from tests.reports.support import validate
from tests.suite.support import ROOT, Run

CHECKS = """
from aliquot.deploy.lock import Lock
from aliquot.suite import CheckScope, Failed, OptIn, Severity, check

def declare(id, **terms):
    return check(id, "A claim.", scope=CheckScope.CLUSTER, **terms)

@declare("stack.good")
def test_good(result):
    result.passed("it holds")

@declare("stack.bad", severity=Severity.INFO)
def test_bad(result):
    raise Failed("it does not hold")

@check("memory.upgraded", "A claim.")
def test_a_whole_upgrade_happens_meanwhile(node, cluster, result):
    lock = Lock(cluster.api, "elsewhere/1")
    lock.acquire()
    lock.release()
    result.record(uncapped_pods=["team/a"])
    raise Failed("the cap is gone")

@declare("isolation.faults", opt_in=OptIn.KERNEL_FAULT)
def test_faults(result):
    result.passed("it faulted")

@declare("isolation.last")
def test_last(result):
    result.passed("it holds")
"""


@pytest.fixture
def api(memory):
    memory.install()
    spec = load_spec(memory.inventory, "lab")
    with Cluster(spec.context, spec.kubeconfig) as cluster:
        cluster.apply(prerequisites.namespace(SYSTEM_NAMESPACE))
        yield cluster


@pytest.fixture
def run(memory, api, tmp_path):
    (folder := tmp_path / "checks").mkdir()
    (folder / "test_own.py").write_text(CHECKS)
    for name in ("conftest.py", "pytest.ini"):
        shutil.copy(ROOT / "conformance" / name, folder)

    def run(*arguments, **variables):
        inventory = yaml.safe_load(memory.inventory.read_text())
        inventory["gpu_clusters"]["hosts"]["lab"] |= {"aliquot_rehearsal": False} | variables
        (changed := memory.inventory.with_name("changed.yml")).write_text(yaml.safe_dump(inventory))
        return Run(changed, tmp_path / "lab", *arguments, checks=folder).result()

    return run


def hold(api, name=NAME, holder="elsewhere/1", *, renewed=timedelta(), seconds=600):
    Lock(api, holder, name=name).acquire()
    moment = (datetime.now(UTC) + renewed).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    terms = {"renewTime": moment, "leaseDurationSeconds": seconds}
    api.patch(kinds.LEASE, name, {"spec": terms}, SYSTEM_NAMESPACE)


def test_the_flag_and_the_variable_add_up_and_show_with_their_reasons(run):
    skips = {"stack.bad": "ticket=7", "node.*": "no SSH"}
    result = run("--skip=memory.*=one GPU", "--skip=stack.bad", aliquot_skip_checks=skips)

    validate("report", result.report)
    assert (result.status, result.report["skipped"]) == (0, skips | {"memory.*": "one GPU"})
    assert result["stack.bad"]["outcome"] == "not_applicable"
    assert result["stack.bad"]["evidence"] == {"skipped": "ticket=7"}
    assert "skipped: memory.*, node.*, stack.bad" in summary.headline(result.report)
    severities = {check["id"]: check["severity"] for check in result.report["checks"]}
    assert [severities[each] for each in ("stack.good", "stack.bad", "memory.upgraded")] == [
        "warning",
        "info",
        "critical",
    ]


def test_a_skip_that_matches_no_check_stops_the_run_and_suggests_one(run):
    result = run("--skip=stack.bda", aliquot_skip_checks={"isolation": "why not"})

    by_flag, by_variable = result.report["problems"]
    assert (result.status, result.having("passed")) == (10, set())
    assert by_flag.startswith("--skip stack.bda")
    assert "stack.bad?" in by_flag
    assert by_variable.startswith("aliquot_skip_checks")
    assert "isolation.*?" in by_variable


def test_a_run_that_skips_everything_is_not_conformant(run):
    assert run("--skip=*").report["verdict"] == "incomplete"


@pytest.mark.parametrize(
    ("arguments", "variables", "outcome"),
    [
        (["--check=isolation.*"], {}, "not_applicable"),
        (["--check=isolation.fault?"], {}, "not_applicable"),
        (["--check=isolation.faults"], {}, "passed"),
        (["--check=isolation.*", "--opt-in=kernel-fault"], {}, "passed"),
        (["--check=isolation.*"], {"aliquot_rehearsal": True}, "passed"),
        (["--check=isolation.*", "--skip=*.faults"], {"aliquot_rehearsal": True}, "not_applicable"),
    ],
)
def test_a_kernel_is_faulted_only_on_request(run, arguments, variables, outcome):
    assert run(*arguments, **variables)["isolation.faults"]["outcome"] == outcome


def test_every_check_that_faults_a_kernel_is_opt_in():
    faulting = {
        value.declaration.id
        for path in (ROOT / "conformance").glob("*/test_*.py")
        for value in runpy.run_path(str(path)).values()
        if hasattr(value, "declaration") and "provoke_fault" in value.__code__.co_names
    }
    assert (
        faulting == {check.id for check in catalogue.checks() if check.opt_in is OptIn.KERNEL_FAULT} != set()
    )


def test_an_uncapped_tenant_is_critical_and_a_drifted_queue_is_not():
    critical = {check.id for check in catalogue.checks() if check.severity is Severity.CRITICAL}
    assert critical >= {"audit.caps", "memory.past-share", "stack.enforcer-on-nodes", "pools.no-mixing"}
    assert critical >= {"stack.cdi", "node.cdi"}, "without CDI, NvFractions sets no limit"
    assert critical.isdisjoint({"stack.queues", "admission.quantity", "memory.metrics"})


@pytest.mark.parametrize("lease", [NAME, REHEARSAL])
def test_a_cluster_whose_lease_is_held_is_not_judged(run, api, lease):
    hold(api, lease)
    result = run("--wait=upgrade=0.2")

    assert (result.status, len(result.having("untested"))) == (10, 5)
    assert f"{SYSTEM_NAMESPACE}/{lease}" in result.report["problems"][0]


@pytest.mark.parametrize(
    "terms",
    [
        pytest.param({"renewed": timedelta(hours=-1)}, id="lapsed"),
        pytest.param({"seconds": 2}, id="lapses-meanwhile"),
        pytest.param({"renewed": timedelta(hours=1), "seconds": 1}, id="dead-with-a-clock-ahead"),
        pytest.param({"holder": "the-launcher"}, id="own"),
        pytest.param({"holder": "the-launcher", "name": REHEARSAL}, id="own-rehearsal"),
    ],
)
def test_a_stale_lease_or_the_launchers_own_does_not_block(run, api, terms):
    hold(api, **terms)
    assert run("--check=stack.good", "--wait=upgrade=20", "--lease-holder=the-launcher").status == 0


def test_an_upgrade_in_mid_run_withdraws_the_check_that_it_met_and_stops_the_run(run):
    result = run("--skip=stack.bad")

    met = result["memory.upgraded"]
    assert (result.status, result.having("passed")) == (10, {"stack.good"})
    assert result.outcomes_by_node("memory.upgraded") == {"gpu-1": "untested"}
    assert met["evidence"] == met["nodes"]["gpu-1"]["evidence"] == {}
    assert result.report["problems"] == [met["message"]] == [result["isolation.last"]["message"]]


def test_a_failure_from_before_the_upgrade_still_counts(run):
    result = run()
    assert (result.status, result.having("failed")) == (1, {"stack.bad"})
