"""Versions are ordered as `packaging` orders them."""

from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from aliquot.util import versions
from tests.strategies import seeded

parts = st.sampled_from(["0", "1", "2", "09", "9", "10", "100"])
releases = st.lists(parts, min_size=2, max_size=3).map(".".join)
formats = st.sampled_from(["{}", "v{}", "{}-chart", "v{}-eks-1.2", "v{}+rke2r1"])


@seeded
@given(releases, releases, formats, formats)
def test_versions_order_as_in_packaging_whatever_their_prefix_and_suffix(one, other, form, other_form):
    assert versions.below(form.format(one), other_form.format(other)) is (Version(one) < Version(other))
    assert versions.line(form.format(one)) == f"{Version(one).major}.{Version(one).minor}"
