"""Scenarios in which a running fraction, or its card, holds more memory than it may."""

from tests.why.metered import HAMI, NV, dcgm_page, driver_page, exporter, fraction, in_mode, monitor_page
from tests.why.scenario import scenario

UNMEASURED = {"in_files": None, "verdict_in_files": "ok"}


@scenario("over-memory-limit", details=("team/work", "26,624 MiB", "20,480 MiB"), **UNMEASURED)
def holds_26_gib_on_a_share_of_20(w):
    fraction(in_mode(w, NV))
    exporter(w, "metricsd", driver_page(work=26624))
    exporter(w, "dcgm", dcgm_page(a=26624))


@scenario("gpu-over-bookings", details=("GPU-a", "27,136 MiB", "20,480 MiB", "team/work"), **UNMEASURED)
def fills_its_card_past_the_bookings(w):
    fraction(in_mode(w, HAMI))
    exporter(w, "monitor", monitor_page(27136, work=20000))
