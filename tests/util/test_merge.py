"""Helm values merge as Helm merges them, except for the lists that add up."""

import copy
import json
import subprocess

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from aliquot.util.merge import merge
from aliquot.util.trees import leaves
from aliquot_lab import binaries
from tests.strategies import scalars, seeded, trees, trees_of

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
