"""Quantities are read as the Kubernetes client reads them, and nothing else is accepted."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from aliquot.util import quantity
from tests.strategies import seeded

amounts = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "+", "-"]),
    st.builds(
        str.format,
        st.sampled_from(["{0}", "{0}.", ".{1:03}", "0{0}.{1}"]),
        st.integers(0, 9999),
        st.integers(0, 999),
    ),
    st.sampled_from(["", *"numkMGTPE", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "e3", "E6", "e-2", "e+0"]),
)


@seeded
@given(amounts)
def test_a_quantity_is_what_the_kubernetes_client_reads(text):
    expected = Fraction(parse_quantity(text))
    assert quantity.parse(text) == expected
    assert expected <= quantity.mib(text) * 2**20 < expected + 2**20


@seeded
@given(st.integers(0, 10**7))
def test_a_quantity_means_the_same_in_every_spelling(amount):
    assert quantity.parse(f"{amount}Gi") == quantity.parse(f"{amount * 1024}Mi") == amount * 2**30
    assert quantity.parse(f"{amount}m") == quantity.parse(f"{amount}e-3") == Fraction(amount, 1000)
    assert quantity.parse(amount / 1000) == Fraction(amount, 1000)


@seeded
@given(amounts, st.integers(0, 12), st.sampled_from(" \n_,B\N{ARABIC-INDIC DIGIT ONE}"))
def test_a_stray_character_is_never_passed_over(text, place, stray):
    with pytest.raises(ValueError, match="is not a Kubernetes quantity"):
        quantity.parse(text[:place] + stray + text[place:])


@pytest.mark.parametrize("text", ["", "Gi", "nan", "inf", "1K"])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a Kubernetes quantity"):
        quantity.parse(text)
