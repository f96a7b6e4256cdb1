"""A tree can be taken apart into its leaves and built again."""

from hypothesis import given

from aliquot.util.trees import leaves, unflatten
from tests.strategies import seeded, trees


@seeded
@given(trees)
def test_unflatten_undoes_leaves(tree):
    assert unflatten(dict(leaves(tree))) == tree
