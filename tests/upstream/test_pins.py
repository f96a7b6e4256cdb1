"""The shipped pin sets, and what they say about upstream."""

from itertools import pairwise

import pytest

from aliquot.resources import PINS
from aliquot.upgrades import history
from aliquot.upstream import compatibility, pins
from aliquot.util import versions

RELEASED = {
    "2026-06": ("580.126.20", "v26.3.3", "v0.16.8"),
    "2026-08": ("595.91.07", "v26.7.0", "1.1.0-chart", "v0.17.0"),
    "2026-10": ("615.71.09", "v26.7.1", "v0.1.8", "1.1.0-chart", "v0.18.6"),
    "2026-11": ("615.71.09", "v26.7.2", "v0.1.9", "1.1.0-chart", "v0.18.9"),
    "2026-12": ("620.70.06", "v26.7.3", "v0.1.9", "1.1.0-chart", "v0.18.9"),
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_set_never_changes(name):
    pin_set = pins.shipped()[name]
    assert (pin_set.driver, *pin_set.charts.values()) == RELEASED[name]


def test_every_known_line_of_the_gpu_operator_says_what_it_supports():
    lines = set(map(versions.line, compatibility.KNOWN_VERSIONS["gpu_operator"]))
    assert lines == set(compatibility.OPERATOR_LINES)


def test_each_change_of_a_default_starts_where_the_last_one_ended():
    by_key = sorted(history.DEFAULTS, key=lambda each: (each.component, each.key))
    steps = [(a, b) for a, b in pairwise(by_key) if (a.component, a.key) == (b.component, b.key)]
    assert steps
    assert [(a, b) for a, b in steps if a.after != b.before or not versions.below(a.since, b.since)] == []


def test_a_copy_of_a_set_opens_and_cannot_vouch_for_its_own_versions(user):
    own = user.file("own.yml", (PINS / "2026-11.yml").read_text().replace("v0.18.9", "v0.18.77"))
    code, out, _ = user.run("pins", "compare", "2026-11", str(user.folder / own))
    assert code == 10
    assert "does not know KAI Scheduler v0.18.77" in out
