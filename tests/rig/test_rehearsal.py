"""2026-06 to 2026-08 and back, with upstream's own KAI and GPU Operator, under canaries."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

from aliquot.rehearsal import summary
from aliquot.upstream import pins
from tests.rehearsal.support import written
from tests.rig import lifecycle
from tests.rig.errors import RigError
from tests.rig.settings import NAME
from tests.rig.sites import Site
from tests.rig.upstream import Upstream

OLD = "2026-06"


@pytest.fixture
def site(settings, tmp_path):
    try:
        Upstream.read(Path(settings.upstream)).require(**pins.shipped()[OLD].charts)
    except RigError as lack:
        pytest.skip(str(lack))
    with lifecycle.running(
        tmp_path / "rig", replace(settings, pins=OLD, upgrade_to=settings.pins, gpus=2)
    ) as rig:
        yield Site(NAME, rig.directory, rig.inventory, enter=tuple(rig.command()))


def test_there_and_back(site, settings, tmp_path):
    options = [f"--inventory={site.inventory}", f"--cluster={NAME}", f"--report-dir={tmp_path / 'record'}"]

    result = site.run(
        sys.executable, "-m", "aliquot", "rehearse", *options, f"--to={settings.pins}", seconds=2400
    )

    record = written(tmp_path / "record")
    print(summary.render(record))
    assert (result.returncode, record["verdict"]) == (0, "passed_with_disruption"), record["reasons"]
    assert (record["hardware"], record["restored"]) == ("simulated", True)
    assert "kai_downgrade" in record["legs"][1]["announced"]
    for leg in record["legs"]:
        assert leg["seconds_without"]["scheduling"] > 0
        assert leg["holder_counts"]["evicted"] >= 2, "the driver's restart took no holder"
    scheduler = site.get("deployment", "kai-scheduler-default", "-n", "kai-scheduler")
    assert scheduler["spec"]["template"]["spec"]["containers"][0]["image"].endswith(":v0.16.8")
    assert not any(node["spec"].get("unschedulable") for node in site.items("nodes"))
