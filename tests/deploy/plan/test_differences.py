"""Differences between Helm values are found exactly where there are any."""

from hypothesis import given

from aliquot.deploy.plan.differences import between, departures
from aliquot.util.merge import merge
from tests.strategies import seeded, trees


@seeded
@given(trees, trees)
def test_changes_are_found_exactly_when_values_differ(before, after):
    assert not list(departures(merge(before, after), after))
    assert bool(between(before, after)) is (before != after)
