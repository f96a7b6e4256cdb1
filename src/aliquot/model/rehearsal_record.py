"""Reads a rehearsal's record: its verdict, and the exact stack before and after the change."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path

from jsonschema.exceptions import best_match

from aliquot.errors import InputError
from aliquot.model import schema
from aliquot.model.modes import Mode
from aliquot.model.spec import Spec
from aliquot.util.trees import Tree

FORMAT_VERSION = 1
FILE_NAME = "rehearsal.json"


class RehearsalVerdict(StrEnum):
    """The outcome of a rehearsal."""

    PASSED = "passed"
    PASSED_WITH_DISRUPTION = "passed_with_disruption"
    FAILED = "failed"


@dataclass(frozen=True)
class RehearsedStack:
    """The stack before a rehearsed change, or after it."""

    pins: str
    mode: Mode
    versions: Mapping[str, str]
    """Chart version by component, for those that the mode needs."""
    driver: str
    fingerprint: str

    @classmethod
    def of(cls, spec: Spec) -> "RehearsedStack":
        versions = {component.name: str(component.version) for component in spec.stack}
        return cls(spec.pins, spec.mode, versions, spec.driver_version, fingerprint(spec))


@dataclass(frozen=True)
class RehearsalRecord:
    """The fields of a rehearsal's record that decide whether it covers a change."""

    cluster: str
    verdict: RehearsalVerdict
    hardware: str
    origin: RehearsedStack
    target: RehearsedStack

    @property
    def has_passed(self) -> bool:
        return self.verdict is not RehearsalVerdict.FAILED


def fingerprint(spec: Spec) -> str:
    """Return a digest of the chart versions, the driver, the mode and the user's Helm values.

    It leaves out where a cluster is and where it gets its charts, so that one cluster can stand in for another.
    """
    stack: Tree = {
        "charts": {component.name: [component.version, component.values] for component in spec.stack},
        "driver": spec.driver_version,
        "mode": spec.mode,
        "sm_sharing": spec.sm_sharing if spec.mode is Mode.NV_FRACTIONS else None,
    }
    if (
        spec.block_nvidia_visible_devices
    ):  # only when on, so that records from before the variable still match
        stack["block_nvidia_visible_devices"] = True
    return f"sha256:{hashlib.sha256(json.dumps(stack, sort_keys=True).encode()).hexdigest()}"


def read_record(path: Path) -> RehearsalRecord:
    """Return the record in a file, or in a rehearsal's report folder. Raise InputError if it is not valid."""
    path = path / FILE_NAME if path.is_dir() else path
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the rehearsal record {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a rehearsal record: it is not JSON ({error}).") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, written by a newer aliquot. Upgrade aliquot.")
    head = {"$defs": schema.load("rehearsal")["$defs"], "$ref": "#/$defs/head"}
    if fault := best_match(schema.validator_of(head).iter_errors(document)):
        where = ".".join(map(str, fault.absolute_path)) or "at its top"
        raise InputError(
            f"{path} is not a rehearsal record ({where}: {fault.message[:200]}). "
            f"Name the {FILE_NAME} that `aliquot rehearse` wrote."
        )
    stacks = _stack(document["origin"]), _stack(document["target"])
    return RehearsalRecord(
        document["cluster"], RehearsalVerdict(document["verdict"]), document["hardware"], *stacks
    )


def _stack(entry: Tree) -> RehearsedStack:
    known: Tree = {field.name: entry[field.name] for field in fields(RehearsedStack)} | {
        "mode": Mode(entry["mode"])
    }
    return RehearsedStack(**known)
