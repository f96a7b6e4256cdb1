"""Peaks and suggestions, from a real Prometheus whose past has the labels that real setups give."""

from datetime import UTC, datetime, timedelta

import pytest

from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.kube import kinds
from aliquot.usage.prometheus import Prometheus
from benchmarks.prometheus import StoredSeries
from tests.usage.support import busy_world, by_name, causes, running_prometheus, usage_of
from tests.why.metered import HAMI, KEY, NV, fraction, in_mode
from tests.why.world import World, ago

NOW = datetime.now(UTC).replace(microsecond=0)
METRICSD, MONITOR = "gpu_fractioning_gpu_memory_used_bytes", "hami_vgpu_memory_used_bytes"
OLDER, NEWER = "DCGM_FI_DEV_FB_USED", "DCGM_FI_DEV_FB_USED_BYTES"
DAYS = range(72, -1, -1)
"""The ages of hourly samples."""


def series(metric, peak, pod="", card="a", *, ages=DAYS, namespace="team", honors=False, **labels):
    """Return a series that has its peak in its second sample, and half of that at other times."""
    own = {"namespace": namespace, "pod": pod} if pod else {}
    if not honors:
        own = {f"exported_{key}": value for key, value in own.items()} | {
            "namespace": "stack",
            "pod": "exporter",
        }
    own[{METRICSD: "gpu_uuid", MONITOR: "device_uuid"}.get(metric, "UUID")] = f"GPU-{card}"
    own |= {"pod_uuid": f"uid-{pod}"} if metric == METRICSD else {}
    unit = 1 if metric == OLDER else 2**20
    samples = [
        (NOW.timestamp() - 3600 * age - 1, unit * (peak if index == min(1, len(ages) - 1) else peak // 2))
        for index, age in enumerate(ages)
    ]
    return StoredSeries(metric, own | labels, samples)


def busy(**labels):
    """Return the series of `busy_world`."""
    return [
        series(METRICSD, 6000, "half", **labels),
        series(METRICSD, 16000, "lesser", namespace="speech", **labels),
        series(OLDER, 21000, "gpu-reservation-a", Hostname="gpu-1", **labels),
        series(OLDER, 9000, "whole", "b", Hostname="gpu-1", **labels),
        series(OLDER, 0, "", "c", Hostname="gpu-1", **labels),
    ]


SETUPS = {
    "renames": busy(),
    "honors": busy(honors=True),
    "replicas": [*busy(prometheus_replica="0"), *busy(prometheus_replica="1", job="again", honors=True)],
    "upgraded": [
        *busy()[:3],
        series(OLDER, 9000, "whole", "b", ages=range(72, 20, -1), Hostname="gpu-1"),
        series(NEWER, 8000, "whole", "b", ages=range(20, -1, -1), hostname="gpu-1"),
        series(NEWER, 0, "", "c", hostname="gpu-1"),
    ],
    "past-holder": [*busy(), series(OLDER, 39000, "gone", "b", ages=range(99, 80, -1), Hostname="gpu-1")],
    "old-peak": [*busy(), series(METRICSD, 19000, "half", ages=range(200, 170, -1), instance="before")],
    "shared": [
        *busy(cluster="one"),
        series(METRICSD, 20000, "half", "x", cluster="two", pod_uuid="another"),
        series(OLDER, 40000, "whole", "y", Hostname="gpu-1", cluster="two"),
    ],
    "central": [*busy(), series(OLDER, 40000, "whole", "y", Hostname="gpu-1", k8s_cluster="edge")],
}
"""Each gives the same figures for `busy_world`."""
SIZES = {
    "one-sample": series(METRICSD, 1000, "one-sample", ages=[30]),
    "young": series(METRICSD, 1000, "young", ages=range(20, -1, -1)),
    "idle": series(METRICSD, 0, "idle"),
    "snug": series(METRICSD, 17000, "snug"),
    "keyed": series(METRICSD, 1000, "keyed"),
    "bursts": series(METRICSD, 30500, "bursts"),
    "large": series(METRICSD, 36800, "large"),
    "api": series(METRICSD, 2000, "api-7d9f8b6c5d-x2x4z", ages=range(12, -1, -1)),
    "api before": series(METRICSD, 8000, "api-5c6d7f8b9c-bcdfg", "z", ages=range(72, 12, -1)),
    "api's namesake": series(METRICSD, 19000, "api-eu-5c6d7f8b9c-bcdfg", "z"),
}
OTHERS = {
    "sizes": SIZES.values(),
    "doubts": [
        series(METRICSD, 400, "crashes"),
        series(METRICSD, 400, "once-crashed"),
        series(METRICSD, 400, "forgotten", ages=range(72, 50, -1)),
        series(METRICSD, 1000, "shards-7-x2x4z"),
        series(METRICSD, 9000, "shards-3-bcdfg", "z", ages=range(72, 50, -1)),
        series(METRICSD, 25000, "mixed-0"),
        series(METRICSD, 9000, "mixed-1", "small"),
    ],
    "hami": [series(MONITOR, 5000, "work", container="main"), series(MONITOR, 9000, "work", "z", ages=[99])],
    "elsewhere": [series(OLDER, 40000, "whole", "y", Hostname="gpu-1")],
    "blank": [*busy()[:3], series(OLDER, 2**63 - 16, "whole", "b", Hostname="gpu-1")],
}


@pytest.fixture(scope="module")
def peaks(tmp_path_factory):
    """Return a function that reads a World's usage from the series of one setup."""
    past = [
        each._replace(labels={**each.labels, "setup": name})
        for name, members in (SETUPS | OTHERS).items()
        for each in members
    ]
    with running_prometheus(tmp_path_factory.mktemp("usage") / "prometheus", past) as url:
        yield lambda w, setup, *labels, **options: usage_of(
            w, NOW, prometheus=Prometheus.named(url, [f"setup={setup}", *labels], 60), **options
        )


@pytest.mark.parametrize("setup", SETUPS)
def test_the_peaks_and_suggestions_are_the_same_in_every_setup(peaks, setup):
    found = peaks(busy_world(), setup)
    assert by_name(found["pods"], "used_mib") == {"half": 6000, "lesser": 16000, "whole": 9000}
    assert [card["uuid"] for card in found["cards"]] == ["GPU-a", "GPU-b", "GPU-c"]
    assert by_name(found["workloads"], "advice") == {"half": "shrink", "lesser": "grow", "whole": "shrink"}
    assert by_name(found["workloads"], "suggested_mib") == {"half": 7424, "lesser": 19200, "whole": 11008}
    assert (found["cards_needed"]["with_suggestions"], found["notes"]) == (1, [])


def test_the_window_and_the_headroom_are_the_users(peaks):
    found = peaks(busy_world(), "renames", window=timedelta(days=1), headroom=100)
    (half,) = (each for each in found["workloads"] if each["name"] == "half")
    assert (half["peak_mib"], half["samples"], half["suggested_mib"]) == (3000, 24, 6144)


def test_a_whole_card_is_told_how_to_become_a_fraction(peaks):
    (whole,) = (each for each in peaks(busy_world(), "renames")["workloads"] if each["name"] == "whole")
    assert whole["annotations"] == {"gpu-memory": "11008", "gpu-fraction-container-name": "main"}
    assert (whole["remove"], whole["frees_mib"]) == (["nvidia.com/gpu"], 29952)


def test_what_each_kind_of_workload_is_told(peaks):
    w = in_mode(World(), NV)
    w.node("gpu-1", gpus=9)
    for name in ("one-sample", "young", "idle", "snug", "keyed", "absent"):
        fraction(w, name, card=name)
    del w.items[kinds.POD, "team", "keyed"]["metadata"]["annotations"]["gpu-fraction"]
    fraction(w, "bursts", card="bursts", limit="30Gi"), fraction(w, "large", "0.9", card="large")
    owner = w.add(kinds.REPLICA_SET, "api-7d9f8b6c5d", "team")
    fraction(w, "api-7d9f8b6c5d-x2x4z", owner=owner, labels={"pod-template-hash": "7d9f8b6c5d"})

    rows = {row["name"]: row for row in peaks(w, "sizes")["workloads"]}

    assert {name: (row["advice"], row["annotations"], row["remove"]) for name, row in rows.items()} == {
        "one-sample": ("too_new", {}, []),
        "young": ("too_new", {}, []),
        "idle": ("idle", {}, []),
        "snug": ("keep", {}, []),
        "absent": ("unmeasured", {}, []),
        "keyed": ("shrink", {f"{KEY}gpu-memory.request": "1536Mi"}, []),
        "bursts": (
            "grow",
            {f"{KEY}gpu-memory.request": "20480Mi", f"{KEY}gpu-memory.limit": "36608Mi"},
            ["gpu-fraction"],
        ),
        "large": ("grow", {}, ["gpu-fraction"]),
        "api": ("shrink", {"gpu-memory": "9728"}, ["gpu-fraction"]),
    }
    assert (rows["api"]["kind"], rows["api"]["peak_mib"]) == ("Deployment", 8000)
    for name in ("keyed", "api"):
        pasted = {
            "metadata": {"annotations": rows[name]["annotations"]},
            "spec": {"containers": [{"name": "main"}]},
        }
        request = read_gpu_request(pasted)
        assert (request.faults, request.mib) == ((), rows[name]["suggested_mib"])


def test_no_size_is_suggested_that_the_workload_is_likely_to_crash_at(peaks):
    w = in_mode(World(), NV)
    w.node("gpu-1", gpus=9)
    for name, days in (("crashes", 0), ("once-crashed", 9)):
        (status,) = fraction(w, name)["status"]["containerStatuses"]
        status["lastState"] = {"terminated": {"exitCode": 1, "finishedAt": ago(days * 1440 + 5)}}
    fraction(w, "forgotten", card="b")
    fraction(w, "shards-7-x2x4z", card="c", owner=w.add(kinds.JOB, "shards", "team"))

    rows = peaks(w, "doubts")["workloads"]

    assert {row["name"]: (row["advice"], row["suggested_mib"]) for row in rows} == {
        "crashes": ("failing", None),
        "once-crashed": ("shrink", 1024),
        "forgotten": ("unmeasured", None),
        "shards": ("shrink", 11008),
    }


def test_a_workload_on_two_models_is_not_told_to_take_whole_cards_to_save_memory(peaks):
    w = in_mode(World(), NV)
    for number, (node, mib) in enumerate({"a": 81920, "small": 23028}.items()):
        w.node(node, labels={"nvidia.com/gpu.memory": str(mib)})
        pod = fraction(
            w, f"mixed-{number}", node=node, card=node, owner=w.add(kinds.STATEFUL_SET, "mixed", "team")
        )
        pod["metadata"]["annotations"][f"{KEY}gpu-memory.request"] = f"{mib // 2}Mi"
    (row,) = peaks(w, "doubts")["workloads"]
    assert (row["advice"], row["annotations"]) == ("shrink", {"gpu-memory": "30208"})


def test_under_hami_core_a_namesake_on_another_card_is_not_this_pod(peaks):
    w = in_mode(World(), HAMI)
    fraction(w)
    assert by_name(peaks(w, "hami")["pods"], "used_mib") == {"work": 5000}


@pytest.mark.parametrize(("setup", "cause"), [("elsewhere", "not_queried"), ("empty", "not_stored")])
def test_a_prometheus_without_this_cluster_gives_no_figure(peaks, setup, cause):
    found = peaks(busy_world(), setup)
    assert {pod["used_mib"] for pod in found["pods"]} == {None}
    assert (causes(found), {row["advice"] for row in found["workloads"]}) == ({cause: True}, {"unmeasured"})


def test_the_number_that_dcgm_gives_for_no_figure_is_no_peak(peaks):
    assert by_name(peaks(busy_world(), "blank")["pods"], "used_mib")["whole"] is None


def test_a_cluster_with_no_shared_card_must_be_named_among_several(peaks):
    w = in_mode(World(), NV)
    w.node("gpu-1", gpus=1), w.running({}, name="whole", gpus=1)
    (note,) = peaks(w, "shared")["notes"]
    assert all(text in note["message"] for text in ("cluster=one", "cluster=two", "--prometheus-label"))
    assert peaks(w, "shared", "cluster={cluster}", name="two")["totals"]["used_mib"] == 40000
