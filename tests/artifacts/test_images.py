"""The mirror list has the images that an operator is told of, which are in no pod template."""

import pytest

from aliquot.artifacts.images import named_in
from tests.lab.test_charts import render


@pytest.mark.parametrize(("fips", "tag"), [("off", "v0.1.9"), ("on", "v0.1.9-fips")])
def test_the_list_has_the_fractioning_daemons(tmp_path, fips, tag):
    manifests = render(tmp_path, "v0.1.9", {"global": {"fipsMode": fips}})
    assert named_in(manifests, systems=()) == {
        f"ghcr.io/kai-scheduler/gpu-fractioning/{name}:{tag}"
        for name in ("operator", "fractiond", "metricsd", "mpsd")
    }
