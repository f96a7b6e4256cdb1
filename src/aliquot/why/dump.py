"""This module reads and writes snapshots as files: saved `kubectl get` output, or what `--save` wrote."""

import copy
import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from aliquot.cluster import pods
from aliquot.errors import InputError
from aliquot.kube import kinds
from aliquot.model.spec import ADMISSION_TAINT, Pool, PoolKind
from aliquot.upstream.out_of_memory import ENDED_BY_ITSELF
from aliquot.util.masking import MASK, concealed
from aliquot.util.trees import Tree, dig
from aliquot.util.yamlfiles import parse_documents, read_text
from aliquot.why import field_shapes, kept_fields, refusals
from aliquot.why.snapshot import InventoryFacts, PodMemory, Scope, Snapshot

MOST_BYTES = 512 * 2**20
COVERAGE = {"apiVersion": "aliquot.dev/v1", "kind": "Coverage"}
"""The item of a saved List that says what was asked for. It is never sent to a cluster."""

_CAP_FIELDS = "caps"
_SUFFIXES = (".yaml", ".yml", ".json")
_POOL_SHAPE = {
    **dict.fromkeys(("name", "kind", "own_profile"), field_shapes.text),
    "selector": field_shapes.mapping(field_shapes.text),
    "taints": kept_fields.TAINTS,
    "replicas": field_shapes.number,
    "autoscaled": field_shapes.flag,
}
_COVERAGE_SHAPE = {
    "takenAt": field_shapes.time,
    "keeps": [field_shapes.text],
    "scopes": [dict.fromkeys((*Scope._fields, "refused"), field_shapes.text)],
    "logs": field_shapes.mapping(field_shapes.message),
    "memory": [dict.fromkeys(("pod", *PodMemory._fields), field_shapes.message)],
    "inventory": {
        "pools": [_POOL_SHAPE],
        "exempt": [field_shapes.text],
        "admissionTaint": field_shapes.text,
    },
}
_DOCUMENT_MARK = re.compile(r"^(?:---|apiVersion:|[A-Za-z])", re.MULTILINE)
_SPACE = re.compile(r"\s*")
_PAST_TIME = re.compile(r"creationTimestamp|last\w*Time(stamp)?|eventTime")


def read_dump(paths: Sequence[Path]) -> Snapshot:
    """Return the snapshot that the files and folders hold. `-` is standard input."""
    snapshot = Snapshot()
    snapshot.is_from_kubectl = True
    for path in _files(paths):
        for item in _items(_documents(path), path):
            try:
                if COVERAGE.items() <= item.items():
                    _cover(snapshot, field_shapes.trim(item, _COVERAGE_SHAPE))
                elif kind := kept_fields.kind_of(item):
                    snapshot.add(kind, kept_fields.reduced(item, kind))
            except field_shapes.ShapeError as error:
                name = dig(item, "metadata.name", "without a name")
                raise InputError(f"{path}: {item['kind']} {name}: {error}") from None
    if snapshot.now is None:
        snapshot.now = max(map(field_shapes.parse_time, set(_times(list(snapshot)))), default=None)
    return snapshot


def as_list(snapshot: Snapshot) -> Tree:
    """Return the snapshot as a List in kubectl's form, from which `read_dump` gives the same diagnosis."""
    items = list(map(_without_last_words, snapshot))
    if snapshot.now and not snapshot.is_from_kubectl:
        scopes = [scope._asdict() for scope in sorted(snapshot.covered)]
        scopes += [scope._asdict() | {"refused": why} for scope, why in sorted(snapshot.refused.items())]
        memory = [{"pod": name, **found._asdict()} for name, found in snapshot.memory.items()]
        read = {
            "takenAt": snapshot.now.isoformat(),
            "keeps": [_CAP_FIELDS] if snapshot.has_cap_fields else [],
            "scopes": scopes,
            "logs": snapshot.logs,
            "memory": memory,
            "inventory": _saved_inventory(snapshot.inventory),
        }
        items.append(COVERAGE | read)
    return {"apiVersion": "v1", "kind": "List", "items": items}


def write_dump(snapshot: Snapshot, path: Path) -> None:
    """Write the snapshot to a new, private file, as YAML if its name says so and otherwise as JSON."""
    tree = concealed(as_list(snapshot))
    text = yaml.safe_dump(tree) if path.suffix in (".yaml", ".yml") else json.dumps(tree) + "\n"
    try:
        with open(path, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot save to {path}: {error.strerror}") from None


def read_objects(paths: Sequence[Path]) -> Iterator[tuple[Path, Tree]]:
    """Yield each object of the files and folders as kubectl would read it, with its file."""
    for path in _files(paths):
        yield from ((path, item) for item in _items(_documents(path, as_kubectl=True), path))


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if str(path) == "-":
            yield Path("/dev/stdin")
        elif not path.is_dir():
            yield path
        elif found := sorted(each for each in path.rglob("*") if _is_dump(each, path)):
            yield from found
        else:
            raise InputError(f"{path} holds no file that ends in {', '.join(_SUFFIXES)}")


def _is_dump(path: Path, folder: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return path.suffix.lower() in _SUFFIXES and path.is_file() and not is_hidden


def _documents(path: Path, as_kubectl: bool = False) -> list[Any]:
    text = read_text(path, MOST_BYTES)
    if not re.match(r'\s*(\[\s*)?\{\s*"', text):
        return parse_documents(_separated(text), path, as_kubectl=as_kubectl)
    documents, decoder, at = [], json.JSONDecoder(), 0
    try:
        while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            document, at = decoder.raw_decode(text, at)
            documents.append(document)
    except json.JSONDecodeError as error:
        if text.startswith("---", at):
            return parse_documents(text, path, as_kubectl=as_kubectl)
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} is nested too deeply, or has a number that is too long") from None
    return documents


def _separated(text: str) -> str:
    """Add the `---` that `kubectl get -o yaml >> FILE` leaves out. Its output always begins with apiVersion."""
    first = None

    def mend(mark: re.Match[str]) -> str:
        nonlocal first
        is_next = mark[0] == first == "apiVersion:"
        first = None if mark[0] == "---" else first or mark[0]
        return f"---\n{mark[0]}" if is_next else mark[0]

    return _DOCUMENT_MARK.sub(mend, text)


def _items(documents: list[Any], path: Path) -> Iterator[Tree]:
    waiting = documents[::-1]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting += item[::-1]
        elif not isinstance(item, dict) or not ("items" in item or {"apiVersion", "kind"} <= item.keys()):
            raise InputError(
                f"{path}: expected Kubernetes objects with apiVersion and kind, "
                "as `kubectl get -o yaml` or `-o json` prints them"
            )
        elif "items" in item or str(item["kind"]).endswith("List"):
            if not isinstance(members := item.get("items") or [], list):
                raise InputError(f"{path}: items: expected a list")
            # The API's own lists, such as a PodList, name the kind only once.
            kind = str(item.get("kind", "")).removesuffix("List")
            header = {"apiVersion": item.get("apiVersion"), "kind": kind} if kind else {}
            waiting += [header | each if isinstance(each, dict) else each for each in members[::-1]]
        else:
            yield item


def _cover(snapshot: Snapshot, coverage: Tree) -> None:
    snapshot.is_from_kubectl = False
    snapshot.now = field_shapes.parse_time(coverage["takenAt"]) if "takenAt" in coverage else None
    snapshot.has_cap_fields &= _CAP_FIELDS in coverage.get("keeps", [])
    snapshot.logs |= coverage.get("logs", {})
    snapshot.inventory = _loaded_inventory(coverage.get("inventory", {}))
    for entry in coverage.get("memory", []):
        snapshot.memory[entry.get("pod", "")] = PodMemory(
            *(entry.get(field, "") for field in PodMemory._fields)
        )
    for entry in coverage.get("scopes", []):
        scope = Scope(*(entry.get(field, "") for field in Scope._fields))
        if "refused" in entry:
            snapshot.refused[scope] = entry["refused"]
        else:
            snapshot.covered.add(scope)


def _without_last_words(item: Tree) -> Tree:
    """Return an object without its programs' termination messages, but for their words about GPU memory.

    Under the policy FallbackToLogsOnError, such a message is the end of the container's log.
    """
    if item["kind"] != kinds.POD.kind or not any(_last_words(item)):
        return item
    item = copy.deepcopy(item)
    for ended in _last_words(item):
        ended["message"] = refusals.excerpt(ended["message"]) or MASK
    return item


def _last_words(pod: Tree) -> Iterator[Tree]:
    states = (
        dig(status, f"{key}.terminated", {})
        for status in pods.statuses(pod)
        for key in ("state", "lastState")
    )
    return (each for each in states if each.get("message") and each.get("reason") in ENDED_BY_ITSELF)


def _saved_inventory(facts: InventoryFacts) -> Tree:
    pools = [
        {key: getattr(pool, key) for key in _POOL_SHAPE}
        | {"kind": pool.kind.value, "selector": dict(pool.selector), "taints": list(map(dict, pool.taints))}
        for pool in facts.pools
    ]
    return {"pools": pools, "exempt": sorted(facts.exempt), "admissionTaint": facts.admission_taint}


def _loaded_inventory(saved: Tree) -> InventoryFacts:
    try:
        pools = [
            Pool(**each | {"kind": PoolKind(each.get("kind")), "taints": tuple(each.get("taints", ()))})
            for each in saved.get("pools", [])
        ]
    except (TypeError, ValueError):
        raise field_shapes.ShapeError(f"pools with a name and a kind, one of {', '.join(PoolKind)}") from None
    return InventoryFacts(pools, saved.get("exempt", ()), saved.get("admissionTaint", ADMISSION_TAINT))


def _times(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _times(each)
    elif isinstance(value, dict):
        for key, each in value.items():
            if _PAST_TIME.fullmatch(key):
                yield each
            elif key in ("metadata", "status", "conditions", "series"):
                yield from _times(each)
