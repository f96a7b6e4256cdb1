"""The verdict and the page follow from what the canaries saw. These tests use plain data."""

import json
import re

import pytest

from aliquot.model import schema
from aliquot.model.modes import Mode
from aliquot.rehearsal import page, summary
from aliquot.rehearsal.gaps import scheduling_gaps, total_seconds
from aliquot.rehearsal.journal import Journal, exit_code
from aliquot.rehearsal.judging import Effect, FailureCode, FailureReason, reasons_against
from aliquot.rehearsal.observed import (
    HolderOutcome,
    Interval,
    MemoryHolder,
    NewPod,
    NewPodResult,
    ProofResult,
    Transition,
)
from aliquot.rehearsal.stream import conclude
from tests.rehearsal.support import codes, spec, valid

PLAIN, HAMI, NV, OFF = Mode
RESTART = [Interval("gpu-1", 20, 30)]


def holder(**changes):
    return MemoryHolder(
        **{"name": "h", "node": "gpu-1", "start": 1, "held_mib": 5120, "is_told_its_share": True} | changes
    )


def new_pod(created, result, bound=None):
    return NewPod("n", created, "gpu-1", bound, created + 4, result, 3172)


def gaps(**spans):
    return {"admission": [], "scheduling": [], "enforcement": []} | spans


def record(*announced, modes=(NV, NV), error="", **seen):
    """Return the record of a change that site.yml made from second 10 to second 60."""
    usual = {"has_canaries": True, "has_recovered": True, "announced": dict.fromkeys(announced, "words")}
    leg = Transition("upgrade", modes, 0, 70, Interval("site.yml", 10, 60, error), **usual | seen)
    journal = Journal(spec(pins="2026-10"), spec(), "smoke", legs=[leg], reasons=reasons_against(leg))
    return valid(journal.record())


@pytest.mark.parametrize(
    ("bound", "modes", "failures"),
    [
        (18, (NV, NV), []),
        (26, (NV, NV), ["enforcement_lost"]),
        (12, (NV, NV), ["enforcement_lost"]),
        (18, (HAMI, HAMI), ["enforcement_lost"]),
    ],
    ids=["overtaken", "bound in the gap", "ran before the gap", "no fractiond"],
)
def test_a_driver_restart_explains_only_the_uncapped_pod_that_it_overtook(bound, modes, failures):
    seen = {"driver_restarts": RESTART, "gaps": gaps(enforcement=[Interval("gpu-1", 19, 32)])}
    found = record(
        "driver_restart", modes=modes, newcomers=[new_pod(bound, NewPodResult.UNCAPPED, bound)], **seen
    )

    assert codes(found) == failures


@pytest.mark.parametrize(
    ("ended", "operator_began", "node"),
    [(45, 12, "gpu-1"), (22, 20, "gpu-1"), (22, 12, "gpu-2")],
    ids=["it ran after fractiond's return", "fractiond had crashed before", "another node"],
)
def test_a_driver_restart_hides_no_uncapped_pod_that_has_another_cause(ended, operator_began, node):
    found = record(
        "driver_restart",
        newcomers=[NewPod("n", 17, node, 18, ended, NewPodResult.UNCAPPED, 3172)],
        roles=[Interval("gpu_operator", operator_began, 50)],
        driver_restarts=RESTART,
        gaps=gaps(enforcement=[Interval("gpu-1", 19, 32)]),
    )

    assert codes(found) == ["enforcement_lost"]


def test_a_change_that_nobody_felt_passes_whatever_was_announced():
    found = record(
        "driver_restart",
        holders=[holder(data=ProofResult.HELD)],
        newcomers=[new_pod(20, NewPodResult.CAPPED)],
    )

    assert (found["verdict"], exit_code(found)) == ("passed", 0)


@pytest.mark.parametrize(
    ("key", "seen", "otherwise"),
    [
        (
            "driver_restart",
            {"holders": [holder(fate=HolderOutcome.EVICTED, lost=21)], "driver_restarts": RESTART},
            "canaries_killed",
        ),
        ("mode_change", {"holders": [holder(fate=HolderOutcome.RESTARTED, lost=21)]}, "canaries_killed"),
        (
            "mode_change",
            {"holders": [holder(data=ProofResult.HELD, cap=ProofResult.BROKEN)]},
            "enforcement_lost",
        ),
        ("enforcer_restart", {"newcomers": [new_pod(20, NewPodResult.UNCAPPED)]}, "enforcement_lost"),
        ("enforcer_restart", {"gaps": gaps(enforcement=[Interval("gpu-1", 20, 25)])}, "enforcement_lost"),
        (
            "enforcer_restart",
            {"holders": [holder(start=22, is_told_its_share=False, fate=HolderOutcome.RESTARTED, lost=25)]},
            "starts_failed",
        ),
        ("kai_downgrade", {"newcomers": [new_pod(20, NewPodResult.STRANDED)]}, "starts_failed"),
        ("kai_scheduler", {"gaps": gaps(admission=[Interval("", 20, 25)])}, "admission_lost"),
        ("kai_scheduler", {"gaps": gaps(scheduling=[Interval("", 20, 25)])}, "scheduling_lost"),
        ("kai_scheduler", {"gaps": gaps(scheduling=[Interval("", 20, 100)])}, "scheduling_lost"),
    ],
)
def test_a_disruption_passes_only_if_it_was_announced(key, seen, otherwise):
    announced, unannounced = record(key, **seen), record(**seen)

    assert (announced["verdict"], exit_code(announced)) == ("passed_with_disruption", 0)
    assert [each["announced_by"] for each in announced["legs"][0]["disruptions"]] == [key]
    assert (unannounced["verdict"], codes(unannounced), exit_code(unannounced)) == ("failed", [otherwise], 1)


@pytest.mark.parametrize(
    ("seen", "code"),
    [
        ({"holders": [holder(fate=HolderOutcome.EVICTED, lost=31)]}, "canaries_killed"),
        ({"holders": [holder(fate=HolderOutcome.EVICTED, lost=21, node="gpu-2")]}, "canaries_killed"),
        ({"holders": [holder(data=ProofResult.BROKEN)]}, "data_lost"),
        ({"holders": [holder(data=ProofResult.HELD, cap=ProofResult.BROKEN)]}, "enforcement_lost"),
        ({"newcomers": [new_pod(61, NewPodResult.UNCAPPED)]}, "enforcement_lost"),
        ({"newcomers": [new_pod(61, NewPodResult.FAILED)]}, "starts_failed"),
        ({"gaps": gaps(scheduling=[Interval("", 20)]), "has_recovered": False}, "scheduling_lost"),
        ({"gaps": gaps(enforcement=[Interval("gpu-1", 20)])}, "enforcement_lost"),
        ({"gaps": gaps(enforcement=[Interval("gpu-1", 55, 69)])}, "enforcement_lost"),
        ({"gaps": gaps(scheduling=[Interval("", 55, 130)])}, "scheduling_lost"),
        (
            {"holders": [holder(is_told_its_share=False, data=ProofResult.HELD, cap=ProofResult.BROKEN)]},
            "enforcement_lost",
        ),
        (
            {"holders": [holder(is_told_its_share=False, fate=HolderOutcome.RESTARTED, lost=45)]},
            "canaries_killed",
        ),
        ({"has_recovered": False}, "starts_failed"),
        ({"lost_queues": ["vision is gone"]}, "queues_lost"),
        ({"error": "Helm failed"}, "site_failed"),
    ],
)
def test_an_upgrade_of_everything_does_not_excuse_everything(seen, code):
    found = record("driver_restart", "enforcer_restart", "kai_scheduler", driver_restarts=RESTART, **seen)

    assert codes(found) == [code]


@pytest.mark.parametrize(
    "seen",
    [{"holders": [holder(data=ProofResult.UNTESTED)]}, {"newcomers": [new_pod(61, NewPodResult.UNCLEAR)]}],
)
def test_what_could_not_be_told_is_no_pass(seen):
    found = record(**seen)

    assert (found["verdict"], codes(found), exit_code(found)) == ("failed", ["inconclusive"], 10)


@pytest.mark.parametrize(
    ("modes", "created", "verdict"),
    [
        ((PLAIN, PLAIN), 61, "passed"),
        ((NV, PLAIN), 61, "passed"),
        ((PLAIN, NV), 20, "passed"),
        ((PLAIN, NV), 61, "failed"),
        ((OFF, NV), 20, "passed_with_disruption"),
    ],
)
def test_an_uncapped_pod_is_judged_by_the_mode(modes, created, verdict):
    found = record("mode_change", modes=modes, newcomers=[new_pod(created, NewPodResult.UNCAPPED)])

    assert found["verdict"] == verdict


def test_a_pause_is_attributed_to_the_step_under_way_and_a_late_one_only_if_short():
    roles = [Interval("gpu_operator", 10, 30), Interval("kai_scheduler", 30, 60)]
    pauses = [Interval("", 12, 15), Interval("", 35, 40), Interval("", 61, 64), Interval("", 65, 130)]

    found = record("gpu_operator", "kai_scheduler", roles=roles, gaps=gaps(scheduling=pauses))

    assert [(each["announced_by"], each["message"]) for each in found["legs"][0]["disruptions"]] == [
        ("gpu_operator", "no fraction pod was scheduled for 3.0 s"),
        ("kai_scheduler", "no fraction pod was scheduled for 8.0 s, in 2 periods of up to 5.0 s"),
        (None, "no fraction pod was scheduled for 65.0 s"),
    ]


def test_a_gap_in_scheduling_runs_from_the_first_wait_to_the_next_bind():
    binds = {1: 1.2, 2: 2.2, 11: 11.2, 12: None, 13: 19, 14: 19.1, 30: 30.2, 31: None}
    pods = [NewPod("n", created, bound=bound) for created, bound in binds.items()]

    found = list(scheduling_gaps(pods, 10, 40))

    assert [(gap.start, gap.end) for gap in found] == [(12, 19), (31, None)]
    assert total_seconds([*found, Interval("", 15, 20)], 40) == 17


def test_the_usual_wait_of_a_slow_cluster_is_no_gap():
    pods = [NewPod("n", created, bound=created + 3) for created in (0, 4, 12, 20)]

    assert list(scheduling_gaps(pods, 10, 30)) == []


@pytest.mark.parametrize(
    ("last", "result"),
    [
        ({"ok": True, "allocated_mib": 1628}, NewPodResult.CAPPED),
        ({"ok": True, "allocated_mib": 2150}, NewPodResult.UNCAPPED),
        ({"ok": True, "allocated_mib": 200}, NewPodResult.UNCLEAR),
        ({"ok": False, "message": "no libcuda"}, NewPodResult.FAILED),
        ({"ok": True}, NewPodResult.FAILED),
    ],
)
def test_only_an_allocation_shows_a_cap(last, result):
    log = f"[HAMI-core Msg] Initialized\nALIQUOT-PROBE {json.dumps({'step': 's'} | last)} END\n"

    assert conclude(log, 2148)[0] is result


def test_the_schema_knows_every_word():
    document = schema.load("rehearsal")
    leg, pod = (document["$defs"][name]["properties"] for name in ("leg", "newcomer"))

    assert document["properties"]["reasons"]["items"]["properties"]["code"]["enum"] == list(FailureCode)
    assert leg["disruptions"]["items"]["properties"]["effect"]["enum"] == list(Effect)
    assert pod["result"]["enum"] == [*NewPodResult, None]


def test_the_page_keeps_a_clusters_text_as_text():
    text = '"><script>{{ 7 * 7 }}</script>'
    found = record(
        text,
        error=text,
        roles=[Interval(text, 10, 20)],
        holders=[holder(name=text, node=text, detail=text, fate=HolderOutcome.EVICTED, lost=21)],
        newcomers=[NewPod(text, 20, text, 21, 24, NewPodResult.FAILED, detail=text)],
        gaps=gaps(enforcement=[Interval(text, 20, 25, text)], admission=[Interval("", 20, None, text)]),
    )
    found |= {"cluster": text, "notes": [text], "not_undone": [text], "waived": {text: text}}
    found["lost_tenants"] = [{"tenant": text, "stage": "return", "seen": text}]
    found["conformance"] = {
        "baseline": {"verdict": "violated", "headline": text, "report": "baseline/report.json"}
    }
    found["changed_checks"] = [{"id": text, "outcomes": {"baseline": "failed"}, "message": text}]

    html = page.render(found)

    assert "<script" not in html
    assert html.count("&#34;&gt;&lt;script&gt;{{ 7 * 7 }}") >= 15
    assert re.findall(r'(?:href|src)="([^"]*)"', html) == ["baseline/report.json"]


def test_a_rehearsal_that_never_began_claims_nothing():
    journal = Journal(
        spec(pins="2026-10"),
        spec(),
        "smoke",
        reasons=[FailureReason(FailureCode.INCONCLUSIVE, "baseline", "no GPU")],
    )
    found = json.loads(json.dumps(journal.record()))

    assert summary.render(found).startswith("a: FAILED on unknown hardware")
    assert "restored" not in summary.render(found)
    assert "It did not run." in page.render(found)
