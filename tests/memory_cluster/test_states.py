"""The states that the in-memory cluster builds are what the product takes them for."""

import pytest

from aliquot.deploy.plan.model import Action
from tests.deploy.support import QUEUES


def test_an_empty_cluster_needs_everything_installed(memory):
    assert {step.action for step in memory.plan().steps.values()} == {Action.INSTALL}
    assert memory.writes == []


@pytest.mark.parametrize(
    "variables", [{}, {"sharing_mode": "HamiCore", "pins": "2026-08", "queues": QUEUES}], ids=["new", "old"]
)
def test_an_installed_cluster_needs_nothing(memory, variables):
    plan = memory.install(**variables).plan()
    assert not plan.has_work
