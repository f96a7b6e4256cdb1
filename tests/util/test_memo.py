"""A result is computed once for equal JSON values, and never given for a different one."""

from aliquot.util.memo import MOST_REMEMBERED, by_content


def test_equal_values_get_the_same_result():
    copy = by_content(dict)

    assert copy({"a": [1]}) is copy({"a": [1]})


def test_values_that_only_python_takes_for_equal_are_told_apart():
    describe = by_content(repr)

    assert [describe([each]) for each in (1, True, 1.0, "1")] == ["[1]", "[True]", "[1.0]", "['1']"]


def test_a_value_that_orjson_cannot_write_still_gets_its_result():
    assert list(map(by_content(repr), [2**70, "\ud800"])) == [repr(2**70), repr("\ud800")]


def test_it_forgets_before_it_grows_without_bound():
    wrap = by_content(lambda value: [value])
    first = wrap(0)

    assert [wrap(each) for each in range(1, MOST_REMEMBERED + 1)][-1] == [MOST_REMEMBERED]
    assert wrap(0) == first
    assert wrap(0) is not first
