"""Checks input against aliquot's JSON Schemas, with messages written for people."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.protocols import Validator

from aliquot.resources import SCHEMAS
from aliquot.util.trees import Tree
from aliquot.util.wording import did_you_mean

_TYPE_NAMES = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
}
_BOUNDS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "minLength": "text that is not empty",
    "minItems": "at least {} in the list",
    "uniqueItems": "each entry only once",
}
_NEVER_QUOTED = ("_values", "_registry")
"""A variable with one of these endings may hold a secret."""


def _match_to_the_end(
    checker: Validator, pattern: str, value: object, schema: Tree
) -> Iterator[ValidationError]:
    """Check `pattern` as JSON Schema and Helm do. Python's `$` would also match before a final newline."""
    strict = f"{pattern[:-1]}\\Z" if pattern.endswith("$") else pattern
    if isinstance(value, str) and not re.search(strict, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def validator_of(schema: Tree) -> Validator:
    """Return the validator for one of aliquot's schemas, or for a part of one."""
    made: Validator = _StrictValidator(schema)
    return made


_StrictValidator = validators.extend(Draft202012Validator, {"pattern": _match_to_the_end})  # type: ignore[no-untyped-call]


@cache
def load(name: str) -> Tree:
    """Return the schema of this name in `schemas/`."""
    schema: Tree = json.loads((SCHEMAS / f"{name}.json").read_text())
    return schema


@cache
def resolved(name: str) -> Tree:
    """Return a schema with its `$defs` inlined, which validates faster. `$comment` keeps each definition's name."""
    definitions = load(name)["$defs"]

    def inlined(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        own = {key: inlined(value) for key, value in part.items() if key not in ("$ref", "$defs")}
        if kind := part.get("$ref", "").rpartition("/")[2]:
            return inlined(definitions[kind]) | own | {"$comment": kind}
        return own

    schema: Tree = inlined(load(name))
    return schema


def defaults(name: str) -> Tree:
    """Return the default of each top-level property that has one."""
    return {key: entry["default"] for key, entry in load(name)["properties"].items() if "default" in entry}


def normalize(name: str, document: Tree) -> Tree:
    """Return the document with its values normalized to the schema's spelling and types, such as `Yes` to True."""
    tidied: Tree = _normalize(document, resolved(name))
    return tidied


def _normalize(value: Any, schema: Any) -> Any:
    if not isinstance(schema, dict):
        return value
    kind = schema.get("$comment")
    if isinstance(value, dict) and "properties" in schema:
        return {key: _normalize(item, schema["properties"].get(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_normalize(item, schema.get("items")) for item in value]
    if kind == "driver_version" and re.fullmatch(r"[0-9]+\.[0-9]{3}", str(value)):
        return str(value)  # with fewer decimals, YAML may have dropped a zero
    if not isinstance(value, str):
        return value
    word = value.strip().casefold()  # `-e name=value` and INI inventories give text for everything
    if "enum" in schema:
        return next((choice for choice in schema["enum"] if str(choice).casefold() == word), value)
    if schema.get("type") == "boolean":
        return {"true": True, "yes": True, "false": False, "no": False}.get(word, value)
    if schema.get("type") == "integer" and word.isdecimal() and len(word) < 100:
        return int(word)
    if kind == "percentage" and (number := re.fullmatch(r"([0-9]{1,99}(\.[0-9]+)?)\s*%?", word)):
        return float(number[1]) if number[2] else int(number[1])
    if kind == "age":  # not in lower case, since 1M may be meant as a month
        return value.strip()
    if kind in ("version", "driver_version"):
        return value.strip().lstrip("vV")
    return word if word == "unlimited" and "unlimited" in schema.get("pattern", "") else value


def violations(name: str, document: Tree) -> Iterator[tuple[str, str]]:
    """Yield the field's path and a message for each way in which the document breaks the schema."""
    for error in validator_of(resolved(name)).iter_errors(document):
        yield from _explain(error)


def _explain(error: ValidationError) -> Iterator[tuple[str, str]]:
    path = list(error.absolute_path)
    schema: Any = error.schema
    seen: Any = error.instance
    if error.validator == "required":
        for key in schema["required"]:
            if key not in seen:
                choices = schema["properties"][key].get("enum")
                yield (
                    _field_path([*path, key]),
                    "is required" + (f": {_one_of(choices)}." if choices else "."),
                )
    elif error.validator == "additionalProperties":
        for key in seen:
            if key not in schema["properties"]:
                hint = did_you_mean(key, schema["properties"], cutoff=0.7)
                known = f" The keys are {', '.join(schema['properties'])}." if path and not hint else ""
                yield _field_path([*path, key]), f"is not known.{hint}{known}"
    else:
        hint = did_you_mean(seen, map(str, schema["enum"])) if "enum" in schema else ""
        if isinstance(seen, float) and schema.get("type") == "string":
            hint = " YAML read it as a number: write it in full, in quotes."
        secret = bool(path) and str(path[0]).endswith(_NEVER_QUOTED)
        found = "" if secret else f", found {_summary(seen)}"
        yield _field_path(path), f"expected {_expectation(error.validator, schema)}{found}.{hint}"


def _expectation(keyword: Any, schema: Tree) -> str:
    if "enum" in schema:
        return _one_of(schema["enum"])
    if "title" in schema:
        return str(schema["title"])
    if keyword in _BOUNDS:
        return _BOUNDS[keyword].format(schema[keyword])
    return _TYPE_NAMES[schema["type"]]


def _one_of(choices: Iterable[object]) -> str:
    return "one of " + ", ".join(map(str, choices))


def _summary(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return json.dumps(value, ensure_ascii=False, default=str)


def _field_path(path: Iterable[object]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
