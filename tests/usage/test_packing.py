"""The packing, against a search of every packing."""

import random

from aliquot.usage.packing import fewest_cards, lower_bound
from tests.usage.support import usage_of
from tests.why.metered import KEY, NV, fraction, in_mode
from tests.why.world import World


def optimum(shares, card, loads=()):
    if not shares:
        return len(loads)
    first, *rest = shares
    fitting = (index for index, load in enumerate(loads) if load + first <= card)
    choices = [(*loads[:index], loads[index] + first, *loads[index + 1 :]) for index in fitting]
    return min(
        optimum(rest, card, each) for each in {tuple(sorted(each)) for each in [*choices, (*loads, first)]}
    )


def test_the_best_packing_lies_between_the_bound_and_the_one_found_and_is_nearly_always_found():
    chance, missed = random.Random(1), 0
    for _ in range(300):
        shares = [chance.randint(10, 70) for _ in range(chance.randint(0, 8))]
        best = optimum(shares, 100)
        assert lower_bound(shares, 100) <= best <= fewest_cards(shares, 100)
        missed += best < fewest_cards(shares, 100)
    assert missed <= 3


def test_sizes_that_the_largest_first_would_pack_badly():
    assert fewest_cards([40, 30, 30] * 500, 100) == 500


def test_pods_are_not_packed_across_models_or_compute_modes():
    w = in_mode(World(), NV)
    w.node("gpu-1", gpus=3), w.node("gpu-2", labels={"nvidia.com/gpu.product": "other"})
    fraction(w, "one", "0.25"), fraction(w, "two", "0.25", card="b")
    assert usage_of(w)["cards_needed"]["best_packing"] == 1
    fraction(w, "elsewhere", "0.25", card="c", node="gpu-2")
    fraction(w, "mps", "0.25", card="d")["metadata"]["annotations"][f"{KEY}gpu-compute.mode"] = "sm-sharing"
    assert usage_of(w)["cards_needed"]["best_packing"] == 3
