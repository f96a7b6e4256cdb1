"""The GPU Operator's upgrade route, for any two versions."""

from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from aliquot.upstream import route
from aliquot.upstream.compatibility import KNOWN_VERSIONS
from tests.strategies import seeded

patches = st.sampled_from(["0", "1", "2", "09", "9", "10", "100"])


operators = st.builds("v{}.{}.{}".format, st.integers(25, 27), st.sampled_from([3, 5, 7, 10]), patches)


@seeded
@given(operators, operators)
def test_the_operators_route_stops_once_in_each_known_line_on_the_way(old, new):
    def line(version):
        return Version(version).release[:2]

    low, high = sorted(map(line, (old, new)))
    passed = sorted({line(each) for each in KNOWN_VERSIONS["gpu_operator"] if low < line(each) < high})
    assert list(map(line, route.stops(old, new))) == (passed if line(old) == low else passed[::-1])
