"""Queue trees are checked against graphlib and against exact arithmetic."""

import re
from graphlib import CycleError, TopologicalSorter

from hypothesis import example, given, settings
from hypothesis import strategies as st

from aliquot.inventory.queue_tree import check_tree
from aliquot.model.problems import Problems
from aliquot.model.queues import from_short_form
from tests.strategies import seeded

queue_names = st.sampled_from("abcde")


def problems_of(entries):
    problems = Problems("prod")
    check_tree([from_short_form(each, each["name"]) for each in entries], problems)
    return problems


@settings(seeded, max_examples=100)
@given(st.dictionaries(queue_names, queue_names | st.sampled_from([None, "default-queue"])))
@example({"a": "b", "b": "c", "c": "b"})
def test_queues_are_refused_exactly_when_they_are_no_forest(parents):
    entries = [{"name": name, "parent": parent} for name, parent in parents.items()]
    errors = problems_of(entries).errors
    try:
        TopologicalSorter({name: [parent] for name, parent in parents.items()}).prepare()
        has_cycle = False
    except CycleError:
        has_cycle = True
    orphans = {name for name, parent in parents.items() if parent not in (None, "default-queue", *parents)}
    cycles = [re.findall(r"(\w) ->", each.message) for each in errors if "cycle" in each.message]

    assert {each.where for each in errors if "cycle" not in each.message} == orphans
    assert bool(cycles) is has_cycle
    assert all([parents[name] for name in cycle] == [*cycle[1:], cycle[0]] for cycle in cycles)
    assert len({frozenset(cycle) for cycle in cycles}) == len(cycles)
    assert set(problems_of(entries[::-1]).errors) == set(errors)


@seeded
@given(st.lists(st.integers(0, 40), min_size=1, max_size=5), st.integers(-1, 1))
def test_children_are_overbooked_exactly_when_their_tenths_add_up_to_more(tenths, spare):
    """In floating point, 0.1 and 0.2 would not fit in 0.3."""
    own = max(0, sum(tenths) + spare)
    children = [
        {"name": f"c{n}", "parent": "p", "gpu": {"quota": each / 10}} for n, each in enumerate(tenths)
    ]
    found = problems_of([{"name": "p", "gpu": {"quota": own / 10}}, *children])
    assert [each.where for each in found] == ["p"] * (sum(tenths) > own)
