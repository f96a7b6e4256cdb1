"""Reads existing Queue manifests with KAI's meaning, and warns where that is rarely what the author meant."""

import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

from aliquot.errors import InputError
from aliquot.model import schema
from aliquot.model.problems import Problems
from aliquot.model.queues import RESOURCES, UNLIMITED, Queue, Share, describe, to_kai_units
from aliquot.upstream.object_names import MANAGER_KEY_PREFIXES, QUEUE_API_VERSION, QUEUE_FIELDS
from aliquot.util import quantity
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import did_you_mean
from aliquot.util.yamlfiles import read_documents

_NUMBERS = ("quota", "limit", "overQuotaWeight")
_UNITS = {"gpu": "GPUs", "cpu": "millicores", "memory": "MB (10^6 bytes)"}
_SUSPICIOUSLY_SMALL = {"cpu": (100, "cores", ""), "memory": (100, "GiB", "Gi")}
"""Below this many of KAI's units, the author was probably thinking in a larger one."""
_SUSPICIOUSLY_LARGE_MB = 10**9


def read_queue_file(path: Path, problems: Problems) -> Iterator[Queue]:
    """Yield the valid Queues in a file, and report the problems of all of them."""
    try:
        documents = read_documents(path, as_helm=True)
    except InputError as error:
        problems.error("aliquot_queue_files", str(error))
        return
    manifests = [item for document in documents for item in _unwrap(document)]
    if not manifests:
        problems.error("aliquot_queue_files", f"{path} holds no Queue.")
    for position, manifest in enumerate(manifests, start=1):
        name = dig(manifest, "metadata.name")
        if (dig(manifest, "apiVersion"), dig(manifest, "kind")) != (QUEUE_API_VERSION, "Queue"):
            found = f"{dig(manifest, 'kind', 'no kind')} of {dig(manifest, 'apiVersion', 'no apiVersion')}"
            problems.error(
                f"{path}: document {position}", f"expected a Queue of {QUEUE_API_VERSION}, found {found}."
            )
        elif not isinstance(name, str) or not re.fullmatch(_name_rule()["pattern"], name):
            problems.error(
                f"{path}: document {position}: metadata.name", f"expected {_name_rule()['title']}."
            )
        elif queue := _read_queue(manifest, f"{path}: queue {name}", problems):
            yield queue


def _name_rule() -> Tree:
    rule: Tree = schema.load("inventory")["$defs"]["queue_name"]
    return rule


def _unwrap(document: Any) -> list[Any]:
    """Return the items of a `kubectl get -o yaml` list, or else the document itself."""
    items = dig(document, "items")
    return items if isinstance(items, list) else [document]


def _read_queue(manifest: Tree, where: str, problems: Problems) -> Queue | None:
    spec = manifest.get("spec")
    if not isinstance(dig(spec, "resources"), dict):
        problems.error(f"{where}: spec.resources", "is required: KAI refuses a queue without it.")
        return None
    spec = {key: value for key, value in manifest["spec"].items() if value is not None}
    errors_before = problems.error_count
    _check_keys(spec, tuple(QUEUE_FIELDS), f"{where}: spec", problems)
    _check_keys(spec["resources"], RESOURCES, f"{where}: spec.resources", problems)
    for key, kind in QUEUE_FIELDS.items():
        if key in spec and not isinstance(spec[key], kind):
            problems.error(f"{where}: spec.{key}", f"expected {'text' if kind is str else 'a whole number'}.")
    shares = {
        resource: _read_share(resource, spec["resources"].get(resource) or {}, where, problems)
        for resource in RESOURCES
    }
    if problems.error_count > errors_before:
        return None
    definition = {"name": manifest["metadata"]["name"], "spec": spec}
    for key in ("labels", "annotations"):
        entries = dig(manifest, f"metadata.{key}", {})
        if not isinstance(entries, dict) or not all(isinstance(value, str) for value in entries.values()):
            problems.error(f"{where}: metadata.{key}", "expected a mapping whose values are all text.")
        elif kept := {
            name: value for name, value in entries.items() if not str(name).startswith(MANAGER_KEY_PREFIXES)
        }:
            definition[key] = kept
    return Queue(
        definition["name"], spec.get("parentQueue") or None, shares, where, definition, is_manifest=True
    )


def _check_keys(mapping: Tree, known: tuple[str, ...], where: str, problems: Problems) -> None:
    for key in mapping:
        if key not in known:
            problems.error(
                f"{where}.{key}", f"is not a field of a Queue.{did_you_mean(key, known, cutoff=0.5)}"
            )


def _read_share(resource: str, block: Any, queue: str, problems: Problems) -> Share:
    where = f"{queue}: spec.resources.{resource}"
    if not isinstance(block, dict):
        problems.error(where, "expected a mapping with quota, limit and overQuotaWeight.")
        return Share(UNLIMITED, UNLIMITED)
    _check_keys(block, _NUMBERS, where, problems)
    if block.get("limit") is None:
        problems.warn(
            f"{where}.limit",
            f"is not set, which KAI reads as 0: no pod that asks for {resource} can run in this queue or "
            "below it. Write limit: -1 for no limit.",
        )
    numbers = {
        key: _read_number(resource, key, block.get(key), f"{where}.{key}", problems) for key in _NUMBERS
    }
    return Share(numbers["quota"], numbers["limit"])


def _read_number(resource: str, key: str, value: Any, where: str, problems: Problems) -> Fraction:
    if value is None:
        return Fraction(0)
    try:
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise ValueError(value)
        number = quantity.parse(value)
    except ValueError:
        unit = "" if key == "overQuotaWeight" else f" of {_UNITS[resource]}"
        problems.error(
            where, f"{value!r} is not a number{unit}.{_number_meant(resource, value) if unit else ''}"
        )
        return UNLIMITED
    if number < 0 and (number != UNLIMITED or key == "overQuotaWeight"):
        problems.error(where, f"{value} is negative. Only a quota or a limit may be -1, for unlimited.")
    elif key != "overQuotaWeight":
        _warn_of_units(resource, value, where, problems)
    return number


def _number_meant(resource: str, value: Any) -> str:
    try:
        is_bare = re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", str(value))
        meant = quantity.parse(value) if is_bare else to_kai_units(resource, str(value))
    except ValueError:
        return ""
    return f" Write {round(meant) if meant > 100 else format(float(meant), 'g')}."


def _warn_of_units(resource: str, value: float, where: str, problems: Problems) -> None:
    ceiling, unit, suffix = _SUSPICIOUSLY_SMALL.get(resource, (0, "", ""))
    if 0 < value < ceiling:
        meant = round(to_kai_units(resource, f"{value:f}{suffix}"))
        problems.warn(
            where, f"{value:g} means {value:g} {_UNITS[resource]}. For {value:g} {unit}, write {meant}."
        )
    elif resource == "memory" and value >= _SUSPICIOUSLY_LARGE_MB:
        meant = round(to_kai_units(resource, value))
        amount = describe(resource, Fraction(meant))
        problems.warn(where, f"KAI counts {_UNITS[resource]}, not bytes. For {amount}, write {meant}.")
