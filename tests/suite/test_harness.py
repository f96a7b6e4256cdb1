"""The parts of the harness that need no cluster."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aliquot.errors import InputError
from aliquot.kube import ApiError, RetryPolicy
from aliquot.model.modes import Mode
from aliquot.suite.cluster import occupancy
from aliquot.suite.declaration import AREAS, Check, CheckScope, Profile
from aliquot.suite.guarantees import PROMISES
from aliquot.suite.outcomes import CheckResult, Failed, Outcome, Untested
from aliquot.suite.pods import probe_log
from aliquot.suite.pods.manifests import RUN_LABEL
from aliquot.suite.pods.probes import ProbePod
from aliquot.suite.runner import catalogue, report, summary
from aliquot.suite.timeouts import Timeouts

NODE = {"metadata": {"name": "gpu-1"}, "status": {"allocatable": {"nvidia.com/gpu": "4"}}}


def pod(name, labels=None, gpus=0, node="gpu-1", **status):
    return {
        "metadata": {"name": name, "namespace": "ml", "labels": labels},
        "spec": {"nodeName": node, "containers": [{"resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}]},
        "status": {"phase": "Running", **status},
    }


def test_every_mode_has_a_promise():
    assert set(PROMISES) == set(Mode)


@settings(derandomize=True)
@given(st.text(), st.dictionaries(st.text(), st.text() | st.just("} END ALIQUOT-PROBE {")), st.text())
def test_a_record_survives_foreign_text_on_its_line(before, record, after):
    assert probe_log.parse(f"{before}ALIQUOT-PROBE {json.dumps(record)} END{after}") == record


@pytest.mark.parametrize(
    "line", ["", '{"ok": true}', 'ALIQUOT-PROBE {"ok": tr', 'ALIQUOT-PROBE {"ok": 1} EN']
)
def test_a_foreign_or_broken_line_is_no_record(line):
    assert probe_log.parse(line) is None


def test_room_counts_each_shared_gpu_once_and_what_is_still_being_bound():
    pods = [
        pod("gpu-reservation-1", {"runai-gpu-group": "g1"}, gpus=1),
        pod("mine", {"runai-gpu-group": "g1", RUN_LABEL: "run"}),
        pod("another-run", {"runai-gpu-group/g1": "g1", RUN_LABEL: "other"}),
        pod("whole", gpus=1),
        pod("done", gpus=1, phase="Succeeded"),
        pod("elsewhere", gpus=1, node="gpu-2"),
        pod("no-gpu"),
    ]
    requests = [
        {"metadata": {"name": name, "namespace": "ml"}, "spec": {"selectedNode": "gpu-1", **spec}}
        for name, spec in (("soon", {"selectedGPUGroups": ["g2"]}), ("whole", {"receivedGPU": {"count": 1}}))
    ]
    seen = occupancy.survey(NODE, pods, requests, "run")
    assert (seen.free_gpus, seen.tenants) == (1, ["ml/another-run", "ml/whole", "ml/soon"])
    assert seen.groups == {
        "g1": occupancy.SharedGpu(["ml/mine"], ["ml/another-run"]),
        "g2": occupancy.SharedGpu([], ["ml/soon"]),
    }


@pytest.mark.parametrize(
    ("outcomes", "problems", "verdict"),
    [
        ("passed known_limit not_applicable", [], "conformant"),
        ("passed untested", [], "incomplete"),
        ("passed", ["interrupted"], "incomplete"),
        ("not_applicable", [], "incomplete"),
        ("", [], "incomplete"),
        ("failed untested", ["interrupted"], "violated"),
    ],
)
def test_verdict(outcomes, problems, verdict):
    assert report.judge(map(Outcome, outcomes.split()), problems) == verdict


@pytest.mark.parametrize(
    ("marks", "devices", "stamp"),
    [
        ({}, ["NVIDIA A100"], "real"),
        ({}, [], "unknown"),
        ({}, ["NVIDIA A100 (simulated)"], "simulated"),
        ({"labels": {"run.ai/fake.gpu": "true"}}, ["NVIDIA A100"], "simulated"),
        ({"annotations": {"kwok.x-k8s.io/node": "fake"}}, [], "simulated"),
    ],
)
def test_hardware_stamp(marks, devices, stamp):
    assert report.hardware({"n": {"metadata": marks}}, {"n": [{"name": name} for name in devices]}) == stamp


def test_the_summary_names_each_cause_once_and_shows_waivers():
    results = {Check(f"a.{n}", "claim"): CheckResult(Outcome.UNTESTED, "no free GPU") for n in (1, 2)}
    spec = SimpleNamespace(mode="HamiCore", pins="2026-11", waive={"old-driver": "until May"})
    run = report.SuiteRun("prod", spec, Profile.SMOKE, "-k a", results=results)
    assert summary.render(json.loads(json.dumps(run.report()))).splitlines() == [
        "prod: INCOMPLETE (HamiCore; smoke profile; only -k a; 0 of 0 GPU nodes tested; enforcement not proved; "
        "waived: old-driver)",
        "  checks      2 untested",
        "  waived      old-driver: until May",
        "UNTESTED a.1, a.2",
        "  no free GPU",
    ]


def test_every_check_has_its_own_id_in_a_known_area_and_only_what_reads_is_read_only():
    checks = catalogue.checks()
    assert len({check.id for check in checks}) == len(checks)
    assert {check.area for check in checks} == set(AREAS)
    assert {check.scope for check in checks if check.profile is Profile.READ_ONLY} == {CheckScope.CLUSTER}


@pytest.mark.parametrize(
    ("outcomes", "worst", "message"),
    [
        ("passed failed untested failed", "failed", "n1 (also on n3)"),
        ("passed untested known_limit", "untested", "n1"),
        ("passed known_limit", "known_limit", "n1"),
        ("not_applicable passed", "passed", "n1"),
    ],
)
def test_the_worst_node_decides(outcomes, worst, message):
    nodes = {
        f"n{n}": CheckResult(Outcome(each), f"n{n}", {"n": n}) for n, each in enumerate(outcomes.split())
    }
    result = CheckResult(nodes=nodes)
    result.adopt_worst()
    assert (result.outcome, result.message, result.evidence) == (worst, message, {"n": 1})


@pytest.mark.parametrize("setting", ["step", "step=0", "step=nan", "step=soon", "stp=5"])
def test_a_bad_deadline_is_refused(setting):
    with pytest.raises(InputError, match="NAME=SECONDS"):
        Timeouts.overridden([setting])


class StillCluster:
    """A cluster in which one pod and its log never change."""

    def __init__(self, the_pod, log):
        self._pod, self._log = the_pod, log

    def snapshot(self, *_, **__):
        return [self._pod], "1"

    def watch(self, *_, **__):
        return []

    def get(self, *_):
        return self._pod

    patch = get
    retry_policy = RetryPolicy()

    def follow_logs(self, *_, **__):
        if self._log is None:
            raise ApiError("GET log", 500, "kubelet is down")
        return self._log

    def logs(self, *_, **__):
        return "\n".join(self._log)


def probe(the_pod, log=()):
    return ProbePod(StillCluster(the_pod, log), the_pod, Timeouts(placement=0.01, start=0.01, step=0.01))


def container(state, **details):
    return {"containerStatuses": [{"state": {state: details}}]}


NO_DRIVER = 'ALIQUOT-PROBE {"index": 0, "ok": false, "error": "no_driver", "message": "no libcuda"} END'
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no CPU"}


@pytest.mark.parametrize(
    ("status", "log", "stop", "words"),
    [
        ({}, ["hello"], Untested, "to answer open; last seen: Running.*'hello'"),
        ({}, None, Untested, "kubelet is down"),
        ({"phase": "Failed", **container("terminated", exitCode=139)}, ["oops"], Untested, "code 139.*oops"),
        ({}, ["[HAMI-core Msg]", NO_DRIVER], Failed, "no GPU driver inside"),
    ],
)
def test_a_probe_that_gives_no_good_answer(status, log, stop, words):
    with pytest.raises(stop, match=words):
        probe(pod("p", **status), log).step("open")


@pytest.mark.parametrize(
    ("state", "stop", "words"),
    [
        ({"reason": "ImagePullBackOff"}, Untested, "aliquot_probe_image"),
        ({"reason": "StartError", "message": "executable file not found"}, Untested, "aliquot_probe_image"),
        ({"reason": "StartError", "message": "unresolvable CDI devices"}, Failed, "unresolvable CDI"),
        ({"reason": "ContainerCreating"}, Untested, "last seen: Pending, ContainerCreating"),
    ],
)
def test_a_probe_that_does_not_start(state, stop, words):
    with pytest.raises(stop, match=words):
        probe(pod("p", phase="Pending", **container("waiting", **state))).await_start()


@pytest.mark.parametrize(("conditions", "stop"), [([], Failed), ([UNSCHEDULABLE], Untested)])
def test_a_silent_scheduler_fails_but_one_that_sees_no_room_does_not(conditions, stop):
    with pytest.raises(stop, match="last seen: Pending"):
        probe(pod("p", node=None, phase="Pending", conditions=conditions)).await_placement(lambda: False)
