"""Reads the usage of a World, and holds every result to the schema and to its own totals."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from aliquot.cluster.facts import Facts
from aliquot.inventory.variables import spec_of
from aliquot.usage.reading import UsageOptions, read_cluster_usage
from benchmarks import prometheus
from tests.reports.support import validate
from tests.why.metered import NV, dcgm_page, driver_page, exporter, fraction, in_mode
from tests.why.world import World

CARD = 40960


def running_prometheus(*arguments, **options):
    if not (prometheus.program("prometheus") and prometheus.program("promtool")):
        pytest.skip("prometheus and promtool are not on PATH; Debian has both in the package prometheus")
    return prometheus.running_prometheus(*arguments, **options)


def usage_of(w, now=None, variables=None, name="prod", **options):
    """Return the usage of the World as one cluster."""
    settings = {
        "context": "prod",
        "pins": "2026-11",
        "sharing_mode": Facts(w).mode.value,
        **(variables or {}),
    }
    spec = spec_of(name, {f"aliquot_{key}": value for key, value in settings.items()}, Path())
    cluster = read_cluster_usage(spec, Facts(w), UsageOptions(**options), now or datetime.now(UTC))
    assert_adds_up(as_fleet(cluster))
    return cluster


def as_fleet(*clusters, has_window=False):
    window = {"seconds": 7 * 86400, "needed_seconds": 86400, "headroom_percent": 20} if has_window else None
    return {
        "format_version": 1,
        "read_at": "2026-11-02T10:00:00+00:00",
        "window": window,
        "clusters": [*clusters],
    }


def assert_adds_up(usage):
    validate("usage", usage)
    for cluster in (each for each in usage["clusters"] if each["cards"]):
        totals = cluster["totals"]
        for key in ("capacity_mib", "stranded_mib", "free_mib"):
            assert sum(card[key] for card in cluster["cards"]) == totals[key]
        for rows in map(cluster.get, ("cards", "queues", "namespaces", "pods")):
            assert sum(row["booked_mib"] for row in rows) == totals["booked_mib"]
            if cluster["pods"] and None not in (pod["used_mib"] for pod in cluster["pods"]):
                assert sum(row["used_mib"] or 0 for row in rows) == totals["used_mib"]


def by_name(rows, key):
    return {row["name"]: row[key] for row in rows}


def causes(cluster):
    """Return whether each note is a problem, by its cause."""
    return {note["cause"]: note["is_problem"] for note in cluster["notes"]}


def held_page(card, mib, pod, namespace="team", metric="DCGM_FI_DEV_FB_USED"):
    """Return the DCGM exporter's line for a card that the kubelet has given to a pod."""
    return f'{metric}{{UUID="GPU-{card}",namespace="{namespace}",pod="{pod}"}} {mib}\n'


def busy_world():
    """Return three cards: one with a half and 0.4 of two teams, one that is a whole pod's, and one idle."""
    w = in_mode(World(), NV)
    w.node("gpu-1", gpus=3)
    fraction(w, "half")
    fraction(w, "lesser", "0.4", namespace="speech", queue="speech")
    w.running({}, name="whole", gpus=1)
    exporter(w, "metricsd", driver_page(half=6000, lesser=1000))
    exporter(w, "dcgm", dcgm_page(a=7100, c=3) + held_page("b", 30000, "whole"))
    return w
