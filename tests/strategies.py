"""The Hypothesis settings and strategies that the property tests share."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

seeded = settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
scalars = st.sampled_from([True, False, *range(2, 10), "x", "y"])
keys = st.sampled_from(["a", "b", "c.d", "tolerations"])


def trees_of(values):
    """Return a strategy for mappings of these values, up to three levels deep. `st.recursive` is much slower."""
    branches = values
    for _ in range(2):
        branches = values | st.dictionaries(keys, branches, min_size=1, max_size=2)
    return st.dictionaries(keys, branches, max_size=3)


trees = trees_of(scalars)
