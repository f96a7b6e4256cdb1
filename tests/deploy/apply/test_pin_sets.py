"""Every valid pair of pin set and mode installs on an empty cluster."""

import pytest

from aliquot.cluster.facts import Facts
from aliquot.model.modes import Mode
from aliquot.upstream import pins
from tests.deploy.support import running_site

PAIRS = [
    (name, mode)
    for name, each in pins.shipped().items()
    for mode in Mode
    if mode.enforcer in (None, *each.charts)
]
CHARTS = {
    "gpu_operator": "gpu-operator",
    "gpu_fractioning": "gpu-fractioning",
    "hami_isolator": "kai-resource-isolator",
    "kai_scheduler": "kai-scheduler",
}


def test_the_sets_of_2026_make_seventeen():
    assert sum(name.startswith("2026-") for name, _ in PAIRS) == 17


@pytest.mark.soak
@pytest.mark.parametrize(("name", "mode"), PAIRS)
def test_it_installs(name, mode, tmp_path):
    with running_site(tmp_path / "lab", pins=name, mode=mode.value) as site:
        site.converge()
        needed = filter(None, ("gpu_operator", mode.enforcer, "kai_scheduler"))
        expected = {f"{CHARTS[component]}-{pins.shipped()[name].charts[component]}" for component in needed}
        assert {release["chart"] for release in site.releases().values()} == expected
        assert Facts(site.cluster).mode is mode
        assert not site.preflight()[0].has_work
