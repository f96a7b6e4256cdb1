"""Seeded properties, each against an invariant or against another implementation."""

import copy
import json
import re
import subprocess
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity
from packaging.version import Version

from aliquot.deploy.plan.differences import between, departures
from aliquot.inventory.queue_tree import check_tree
from aliquot.model.problems import Problems
from aliquot.model.queues import from_short_form
from aliquot.suite.pods import probe_log
from aliquot.upstream import route
from aliquot.upstream.compatibility import KNOWN_VERSIONS
from aliquot.util import quantity, versions
from aliquot.util.merge import merge
from aliquot.util.trees import leaves, unflatten
from aliquot.util.yamlfiles import parse_documents
from aliquot_lab import binaries

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
scalars = st.one_of(st.booleans(), st.integers(2, 9), st.sampled_from(["x", "y"]))
keys = st.sampled_from(["a", "b", "c.d", "tolerations"])


def trees_of(values):
    branches = st.recursive(values, lambda inner: st.dictionaries(keys, inner, min_size=1), max_leaves=6)
    return st.dictionaries(keys, branches)


trees = trees_of(scalars)


# Quantities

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


# Versions

parts = st.sampled_from(["0", "1", "2", "09", "9", "10", "100"])
releases = st.lists(parts, min_size=2, max_size=3).map(".".join)
dresses = st.sampled_from(["{}", "v{}", "{}-chart", "v{}-eks-1.2", "v{}+rke2r1"])
operators = st.builds("v{}.{}.{}".format, st.integers(25, 27), st.sampled_from([3, 5, 7, 10]), parts)


@seeded
@given(releases, releases, dresses, dresses)
def test_versions_order_as_in_packaging_whatever_their_dress(one, other, dress, other_dress):
    assert versions.below(dress.format(one), other_dress.format(other)) is (Version(one) < Version(other))
    assert versions.line(dress.format(one)) == f"{Version(one).major}.{Version(one).minor}"


@seeded
@given(operators, operators)
def test_the_operators_route_stops_once_in_each_known_line_on_the_way(old, new):
    def line(version):
        return Version(version).release[:2]

    low, high = sorted(map(line, (old, new)))
    passed = sorted({line(each) for each in KNOWN_VERSIONS["gpu_operator"] if low < line(each) < high})
    assert list(map(line, route.stops(old, new))) == (passed if line(old) == low else passed[::-1])


# The values merge

variables = st.lists(st.fixed_dictionaries({"name": st.sampled_from("ABC"), "value": scalars}), max_size=4)
tolerations = st.lists(
    st.fixed_dictionaries(
        {"key": st.sampled_from("ab")},
        optional={"effect": st.sampled_from(["NoSchedule", "NoExecute"]), "tolerationSeconds": st.just(5)},
    ),
    max_size=4,
)


@pytest.fixture(scope="module")
def helm_merge(tmp_path_factory):
    chart = tmp_path_factory.mktemp("chart")
    (chart / "templates").mkdir()
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: echo, version: 1.0.0}")
    (chart / "templates" / "echo.yaml").write_text("seen: {{ toJson .Values }}")

    def merged(*layers):
        files = [chart.parent / f"layer-{index}.json" for index in range(len(layers))]
        for file, layer in zip(files, layers, strict=True):
            file.write_text(json.dumps(layer))
        command = [binaries.helm(), "template", chart, *(f"--values={file}" for file in files)]
        return yaml.safe_load(subprocess.run(command, capture_output=True, check=True).stdout)["seen"]

    return merged


@settings(seeded, max_examples=5)
@given(st.lists(st.tuples(*[trees_of(scalars | st.lists(scalars, max_size=2))] * 3), min_size=6, max_size=6))
def test_values_merge_as_helm_merges_its_files(helm_merge, cases):
    """Several cases share a run of Helm, each under a key of its own."""
    layers = [{f"case{index}": case[turn] for index, case in enumerate(cases)} for turn in range(3)]
    assert merge(*layers) == helm_merge(*layers)


@seeded
@given(trees, trees)
def test_the_later_layer_wins_and_merging_it_again_changes_nothing(ours, theirs):
    untouched = copy.deepcopy((ours, theirs))
    merged = merge(ours, theirs)
    assert dict(leaves(theirs)).items() <= dict(leaves(merged)).items()
    assert merge(merged, theirs) == merged
    assert not list(departures(merged, theirs))
    assert (ours, theirs) == untouched


@seeded
@given(variables, variables)
def test_every_variable_stays_once_with_its_last_value_as_text(ours, theirs):
    merged = merge({"toolkit": {"env": ours}}, {"toolkit": {"env": theirs}})["toolkit"]["env"]
    expected = {each["name"]: str(each["value"]).lower() for each in ours + theirs}
    assert [(each["name"], each["value"]) for each in merged] == list(expected.items())


@seeded
@given(tolerations, tolerations)
def test_whatever_either_layer_tolerates_is_tolerated_once(ours, theirs):
    def taints(entries):
        return [(each["key"], each.get("effect", "")) for each in entries]

    merged = merge({"tolerations": ours}, {"tolerations": theirs})["tolerations"]
    assert sorted(taints(merged)) == sorted(set(taints(ours + theirs)))
    assert not theirs or theirs[-1] in merged


@seeded
@given(trees, trees)
def test_changes_are_found_exactly_when_values_differ(before, after):
    assert unflatten(dict(leaves(before))) == before
    assert bool(between(before, after)) is (before != after)


@seeded
@given(trees_of(scalars | st.text("ab1:#-\n 'é", max_size=6)), st.booleans())
def test_a_values_file_reads_back_as_it_was_written(values, is_flow):
    assert parse_documents(yaml.safe_dump(values, default_flow_style=is_flow), Path("a.yml")) == [values]


# Queue trees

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


# The probe's records

pieces = st.sampled_from(
    ["ALIQUOT-PROBE ", " END", "{", "}", '"', "\\", "\r", "\u2028", "é", "[HAMI-core Msg]"]
)
noise = st.lists(pieces, max_size=4).map("".join)
probe_records = st.fixed_dictionaries(
    {"step": noise, "ok": st.booleans()}, optional={"allocated_mib": st.integers(0, 10**6), "device": trees}
)


def framed(record):
    return f"ALIQUOT-PROBE {json.dumps(record)} END"


@seeded
@given(st.lists(st.tuples(noise, probe_records), max_size=3))
def test_every_record_is_found_in_order_among_foreign_output(entries):
    log = "".join(f"{foreign}\n2026-11-01T02:17:00Z {framed(record)}\n" for foreign, record in entries)
    assert list(filter(None, map(probe_log.parse, log.splitlines()))) == [record for _, record in entries]


@seeded
@given(probe_records, probe_records)
def test_a_record_that_was_cut_short_gives_nothing_and_hides_nothing(record, following):
    line = framed(record)
    for length in range(len(line)):
        assert not probe_log.parse(line[:length])
        assert probe_log.parse(line[:length] + framed(following)) == following


def test_a_foreign_line_of_any_depth_is_no_record():
    assert probe_log.parse('ALIQUOT-PROBE {"a": ' + "[" * 100_000) is None
