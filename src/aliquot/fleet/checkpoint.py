"""Keeps in a rollout's report folder which clusters are done, so that `--resume` can go on after them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path

from aliquot import __version__
from aliquot.errors import AliquotError, InputError
from aliquot.model.spec import Spec
from aliquot.reports.folder import ROLLOUT
from aliquot.util.files import write_atomically

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    """A cluster that site.yml converged, and that has conformed in every test since."""

    declared: str
    """The digest of what the inventory declared for it."""
    since: datetime
    """When it first conformed, from which its soak time counts."""
    changed: bool


def digest_of(spec: Spec) -> str:
    """Return a digest of all that site.yml would apply. Consent and the order of the waves are no part of that."""
    declared = __version__, asdict(replace(spec, allow={}, wave=None))
    return hashlib.sha256(repr(declared).encode()).hexdigest()


def read_checkpoints(reports: Path) -> dict[str, Checkpoint]:
    """Return each cluster's checkpoint, or none if no rollout has used the folder."""
    path = reports / ROLLOUT
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] != FORMAT_VERSION:
            raise ValueError(stored["format_version"])
        return {
            name: Checkpoint(
                each["declared"], datetime.fromisoformat(each["since"]).astimezone(), each["changed"] is True
            )
            for name, each in stored["clusters"].items()
        }
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(
            f"cannot resume from {path}: it is unreadable, damaged or from a newer aliquot. "
            "Leave out --resume to begin at the first wave."
        ) from None


def write_checkpoints(reports: Path, checkpoints: Mapping[str, Checkpoint]) -> None:
    clusters = {name: asdict(each) | {"since": each.since.isoformat()} for name, each in checkpoints.items()}
    try:
        text = json.dumps({"format_version": FORMAT_VERSION, "clusters": clusters}, indent=2)
        write_atomically(reports / ROLLOUT, f"{text}\n")
    except OSError as error:
        raise AliquotError(f"cannot write {reports / ROLLOUT}: {error.strerror}") from None
