"""A probe pod's log and status decide whether a check fails or is untested."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aliquot.kube import ApiError, RetryPolicy
from aliquot.suite.outcomes import Failed, Untested
from aliquot.suite.pods import probe_log
from aliquot.suite.pods.manifests import STEPS_ANNOTATION
from aliquot.suite.pods.probes import ProbePod
from aliquot.suite.timeouts import Timeouts
from tests.strategies import seeded


def pod(name, labels=None, gpus=0, node="gpu-1", **status):
    return {
        "metadata": {"name": name, "namespace": "ml", "labels": labels},
        "spec": {"nodeName": node, "containers": [{"resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}]},
        "status": {"phase": "Running", **status},
    }


@seeded
@given(st.text(), st.dictionaries(st.text(), st.text() | st.just("} END ALIQUOT-PROBE {")), st.text())
def test_a_record_survives_foreign_text_on_its_line(before, record, after):
    assert probe_log.parse(f"{before}ALIQUOT-PROBE {json.dumps(record)} END{after}") == record


@pytest.mark.parametrize(
    "line", ["", '{"ok": true}', 'ALIQUOT-PROBE {"ok": tr', 'ALIQUOT-PROBE {"ok": 1} EN']
)
def test_a_foreign_or_broken_line_is_no_record(line):
    assert probe_log.parse(line) is None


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


@pytest.mark.parametrize(("lines_of_first_stream", "streams"), [(3, 1), (1, 2)])
def test_steps_share_one_log_stream_until_it_ends(lines_of_first_stream, streams):
    log = [f"ALIQUOT-PROBE {json.dumps({'index': index, 'ok': True})} END" for index in range(3)]
    cluster, opened = StillCluster(pod("p"), log), []

    def follow_logs(*_, **__):
        opened.append(True)
        yield from log if opened[1:] else log[:lines_of_first_stream]

    cluster.follow_logs = follow_logs
    running = ProbePod(cluster, pod("p"), Timeouts())

    assert [running.step("kernel")["index"] for _ in log] == [0, 1, 2]
    assert len(opened) == streams


def test_closing_a_probe_closes_the_log_stream_of_each_container():
    cluster, streams = StillCluster(pod("p"), []), []

    def follow_logs(*_, **__):
        streams.append(line for line in ['ALIQUOT-PROBE {"index": 0, "ok": true} END', "more"])
        return streams[-1]

    cluster.follow_logs = follow_logs
    main = ProbePod(cluster, pod("p"), Timeouts())
    for each in (main, main.in_container("sidecar")):
        each.step("kernel")

    main.close()

    assert [list(stream) for stream in streams] == [[], []]


def meshed(probe_state, proxy_state, phase="Running"):
    """Return a probe's pod into which a mesh has put a first container."""
    states = {"proxy": proxy_state, "probe": probe_state}
    found = pod("p", phase=phase, containerStatuses=[{"name": k, "state": v} for k, v in states.items()])
    found["metadata"]["annotations"] = {STEPS_ANNOTATION: ""}
    found["spec"]["restartPolicy"] = "Never"
    return found


def test_a_proxy_that_cannot_start_is_not_blamed_on_the_gpu_runtime():
    probe(meshed({"running": {}}, {"waiting": {"reason": "CreateContainerError"}})).await_start()


def test_a_pod_that_runs_only_its_proxy_has_not_started():
    with pytest.raises(Untested, match="ContainerCreating"):
        probe(meshed({"waiting": {"reason": "ContainerCreating"}}, {"running": {}})).await_start()


def test_a_probe_has_ended_although_its_proxy_runs():
    with pytest.raises(Untested, match=r"ended early.*code 137"):
        probe(meshed({"terminated": {"exitCode": 137}}, {"running": {}})).confirm_alive()
