"""The suite runs on a lab that has no idle card, beside tenants that really use their shares."""

import pytest

from aliquot.reports.findings import findings
from aliquot_lab.kube import kinds
from tests.faults.labs import HAMI, NV, title
from tests.faults.runs import run_suite
from tests.faults.tenants import await_working, book_cards, harm_done, share_user, tenant_pod
from tests.lab.driver import Driver, eventually

PROOF = "memory.past-share"
NO_CAP = {NV: "memory-hook-skipped", HAMI: "hami-library-missing"}
TIGHTEST_PERCENT = 91
"""This leaves just the room that the proof books, so that whatever it took beyond that would be the tenant's."""
# Takes 6 GiB as soon as the card has them free, and keeps them.
GRAB = """
import ctypes, signal, time
cuda, context, pointer = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
while cuda.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(6 << 30)):
    time.sleep(0.01)
signal.pause()
"""

pytestmark = pytest.mark.slow
under_each_enforcer = pytest.mark.parametrize(
    "spec", [pytest.param(spec, id=title(spec), marks=pytest.mark.lab(spec)) for spec in NO_CAP]
)


def proofs(result):
    """Return, for each node that was tried, the proof's outcome and whether it ran beside tenants."""
    return {
        name: (node["outcome"], node["evidence"].get("beside_tenants", False))
        for name, node in result.checks[PROOF]["nodes"].items()
    }


def exposed(cause):
    return {each["pod"]: each["started_since_proof"] for each in cause["exposed"]["default"]}


def uncovered(result):
    return [each["pod"] for each in result.report["coverage"]["uncovered"]]


@under_each_enforcer
def test_a_healthy_lab_with_every_card_booked_is_conformant_with_full_coverage(lab, tmp_path, spec):
    tenants = book_cards(lab, (70, 75, 80), pause=0.05)

    result = run_suite(lab, tmp_path, "--profile=smoke")

    coverage = result.report["coverage"]
    assert (result.exit_code, result.report["verdict"]) == (0, "conformant")
    assert proofs(result) == {node.name: ("passed", True) for node in spec.nodes}
    assert (coverage["covered"], coverage["fractions"]) == (len(tenants), len(tenants))
    assert result.outcomes["scheduling.whole-gpu"] == "not_applicable"
    assert harm_done(Driver(lab), tenants) == []


@under_each_enforcer
def test_no_tenant_is_refused_its_whole_share_or_evicted_whether_or_not_the_cap_holds(lab, tmp_path, spec):
    driver, tenants = Driver(lab), book_cards(lab, [TIGHTEST_PERCENT], pause=0.02)
    lab.inject(NO_CAP[spec], "gpu-2")

    result = run_suite(lab, tmp_path, "--profile=smoke")

    assert result.exit_code == 1
    assert proofs(result) == {
        node.name: ("failed" if node.name == "gpu-2" else "passed", True) for node in spec.nodes
    }
    assert harm_done(driver, tenants) == []
    (finding,) = findings(result.report, tmp_path, "lab", lambda *_: "")
    assert (finding["nodes"], exposed(finding["cause"])) == (["gpu-2"], {"tenant-gpu-2-0": True})

    # The tenants do notice a neighbour that takes more than it has booked.
    greedy = tenant_pod("greedy", 0.08, "gpu-2")
    greedy["spec"]["containers"][0]["command"][3] = GRAB
    driver.create(greedy)
    eventually(lambda: "cuMemAlloc_v2 returned 2" in driver.log("tenant-gpu-2-0"))
    assert len(eventually(lambda: harm_done(driver, tenants))) == 1


@pytest.mark.lab(NV)
def test_a_mended_nodes_new_proof_does_not_vouch_for_a_tenant_that_started_while_it_was_broken(lab, tmp_path):
    driver = Driver(lab)

    def start(name):
        driver.create(share_user(name, "gpu-2", 30))
        await_working(driver, name)

    start("before")
    assert run_suite(lab, tmp_path / "sound", "--node=gpu-2", checks=[PROOF]).exit_code == 0
    lab.inject(NO_CAP[NV], "gpu-2")
    assert run_suite(lab, tmp_path / "broken", "--node=gpu-2", checks=[PROOF]).exit_code == 1
    start("while-broken")
    (stored,) = run_suite(lab, tmp_path / "stored", checks=["coverage.failed-nodes"]).report["causes"]
    assert (stored["id"], exposed(stored)) == (
        "hook-toolkit-or-driver",
        {"before": False, "while-broken": True},
    )
    lab.clear_faults()

    mended = run_suite(lab, tmp_path / "mended", "--profile=smoke")

    assert (proofs(mended)["gpu-2"], mended.outcomes["coverage.failed-nodes"]) == (("passed", True), "passed")
    assert uncovered(mended) == ["default/while-broken"]
    assert (mended.exit_code, mended.outcomes["coverage.fractions"]) == (10, "untested")

    driver.delete(kinds.POD, "while-broken", "default")
    start("restarted")
    eventually(lambda: len(driver.all(kinds.POD, "default")) == 2)
    restarted = run_suite(lab, tmp_path / "restarted", "--profile=read-only")

    assert (restarted.exit_code, uncovered(restarted)) == (0, [])
