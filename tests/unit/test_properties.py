from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aliquot import quantity, versions
from aliquot.deploy.differences import between, departures
from aliquot.merge import merge
from aliquot.trees import leaves, unflatten

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
scalars = st.one_of(st.booleans(), st.integers(2, 9), st.sampled_from(["x", "y"]))
keys = st.sampled_from(["a", "b", "c.d", "tolerations"])
trees = st.dictionaries(
    keys, st.recursive(scalars, lambda inner: st.dictionaries(keys, inner, min_size=1), max_leaves=6)
)
numbers = st.tuples(st.integers(0, 700), st.integers(0, 99), st.integers(0, 99))


@seeded
@given(st.integers(0, 10**7))
def test_a_quantity_means_the_same_in_every_spelling(amount):
    assert quantity.parse(f"{amount}Gi") == quantity.parse(f"{amount * 1024}Mi") == amount * 2**30
    assert quantity.parse(f"{amount}m") == quantity.parse(f"{amount}e-3") == Fraction(amount, 1000)
    assert quantity.mib(amount * 2**20 + 1) == amount + 1


@pytest.mark.parametrize("text", ["", "Gi", "1 Gi", "1GB", "1,5", "nan", "inf", "1K"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a Kubernetes quantity"):
        quantity.parse(text)


@seeded
@given(numbers, numbers)
def test_versions_order_by_number_whatever_their_dress(one, other):
    assert versions.below("v{}.{}.{}-eks-1".format(*one), "{}.{}.{:02}".format(*other)) is (one < other)


@seeded
@given(trees, trees)
def test_the_later_layer_wins_and_merging_it_again_changes_nothing(ours, theirs):
    merged = merge(ours, theirs)
    assert dict(leaves(theirs)).items() <= dict(leaves(merged)).items()
    assert merge(merged, theirs) == merged
    assert not list(departures(merged, theirs))


@seeded
@given(trees, trees)
def test_changes_are_found_exactly_when_values_differ(before, after):
    assert unflatten(dict(leaves(before))) == before
    assert bool(between(before, after)) is (before != after)
