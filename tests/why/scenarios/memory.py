"""Scenarios in which a running fraction, or its card, holds more memory than it may."""

import json

from aliquot.cluster.proofs.coverage import FractionStart
from aliquot.cluster.proofs.store import shard_of
from aliquot.kube import kinds
from aliquot.model.spec import SYSTEM_NAMESPACE
from tests.why.metered import HAMI, NV, dcgm_page, driver_page, exporter, fraction, in_mode, monitor_page
from tests.why.scenario import scenario
from tests.why.world import ago

UNMEASURED = {"in_files": None, "verdict_in_files": "ok"}


@scenario("over-memory-limit", details=("team/work", "26,624 MiB", "20,480 MiB"), **UNMEASURED)
def holds_26_gib_on_a_share_of_20(w):
    fraction(in_mode(w, NV))
    exporter(w, "metricsd", driver_page(work=26624))
    exporter(w, "dcgm", dcgm_page(a=26624))


@scenario("seen-uncapped", details=("team/work", "26,624 MiB", "2026-01-02 03:04"), **UNMEASURED)
def held_26_gib_last_night(w):
    pod = fraction(in_mode(w, NV))
    pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"] = ago(600)
    exporter(w, "metricsd", driver_page(work=1000))
    exporter(w, "dcgm", dcgm_page(a=1000))
    entry = {
        "name": "gpu-1",
        "proof": None,
        "failures": {},
        "last_good": {},
        "windows": [],
        "seen_capped": [],
    }
    entry["seen_uncapped"] = {
        "audit.memory-use": {FractionStart.of(pod).key: ["2026-01-02T03:04:05Z", 26624]}
    }
    data = {"format_version": "1", "uid-gpu-1": json.dumps(entry)}
    w.add(kinds.CONFIG_MAP, shard_of("gpu-1"), SYSTEM_NAMESPACE, data=data)


@scenario("gpu-over-bookings", details=("GPU-a", "27,136 MiB", "20,480 MiB", "team/work"), **UNMEASURED)
def fills_its_card_past_the_bookings(w):
    fraction(in_mode(w, HAMI))
    exporter(w, "monitor", monitor_page(27136, work=20000))
