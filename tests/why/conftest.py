import pytest

from aliquot.cluster.memory_use import measurement


@pytest.fixture(autouse=True)
def _no_wait_for_samples(request, monkeypatch):
    """Spare the tests on plain data the wait for an exporter's next sample."""
    if not request.node.get_closest_marker("lab"):
        monkeypatch.setattr(measurement, "sleep", lambda _: None)
