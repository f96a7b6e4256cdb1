"""A pattern in a schema means in Python what it means to Helm and to editors."""

import pytest

from aliquot.errors import InputError
from aliquot.model import schema
from aliquot.resources import SCHEMAS


def patterns_in(part):
    if isinstance(part, dict) and isinstance(part.get("pattern"), str):
        yield part["pattern"]
    for each in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from patterns_in(each)


def test_no_pattern_has_an_anchor_that_the_validator_would_leave_to_python():
    found = [each for path in SCHEMAS.glob("*.json") for each in patterns_in(schema.load(path.stem))]
    assert found
    assert [each for each in found if "$" in each[:-1] or each.endswith("\\$")] == []


@pytest.mark.parametrize(
    "variables",
    [
        lambda end: {"node_admission_taint": f"example.com/closed{end}"},
        lambda end: {"gpu_operator_namespace": f"nvidia{end}"},
        lambda end: {"registry": f"mirror.example.com{end}"},
        lambda end: {"pools": [{"name": f"a{end}", "kind": "fractional"}]},
        lambda end: {"pools": [{"name": "a", "kind": "fractional", "selector": {f"pool{end}": "a"}}]},
        lambda end: {"pools": [{"name": "a", "kind": "fractional", "selector": {"pool": f"a{end}"}}]},
        lambda end: {"pools": [{"name": "a", "kind": "fractional", "taints": [{"key": f"gpu{end}"}]}]},
    ],
)
def test_a_name_that_ends_in_a_newline_is_refused(memory, variables):
    memory.declare(**variables(""))
    memory.spec()

    memory.declare(**variables("\n"))
    with pytest.raises(InputError, match=f"aliquot_{next(iter(variables('')))}"):
        memory.spec()
