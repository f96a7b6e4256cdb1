"""Finding one named context in kubeconfig files, as kubectl and Helm do. The current context is never used."""

import base64
import binascii
import os
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from aliquot.errors import InputError
from aliquot.util.trees import Tree
from aliquot.util.wording import did_you_mean

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class Section:
    """A context, a cluster or a user."""

    settings: Tree = field(repr=False)
    folder: Path
    """Where its relative paths start: beside the file that it is in."""

    def text(self, key: str) -> str | None:
        return str(value) if (value := self.settings.get(key)) else None

    def pem(self, key: str) -> bytes | None:
        """A certificate or a key, given inline or as a file. ValueError or OSError if it cannot be had."""
        if inline := self.text(f"{key}-data"):
            try:
                return base64.b64decode(inline)
            except binascii.Error:
                raise ValueError(f"{key}-data is not base64") from None
        return (self.folder / path).read_bytes() if (path := self.text(key)) else None


@dataclass(frozen=True)
class Context:
    name: str
    source: str
    """The files, as in KUBECONFIG."""
    cluster: Section
    user: Section

    def unusable(self, cause: object) -> InputError:
        return InputError(f"aliquot_kubeconfig: cannot use context {self.name} of {self.source}: {cause}")


def find_context(name: str, kubeconfig: Path | None) -> Context:
    source = str(kubeconfig or os.environ.get("KUBECONFIG") or Path.home() / ".kube" / "config")
    paths = [Path(part).expanduser().absolute() for part in source.split(os.pathsep) if part]
    files = {path: _read(path) for path in paths if path.exists()}
    if not files:
        raise InputError(f"aliquot_kubeconfig: there is no kubeconfig at {source}")
    contexts, clusters, users = (_sections(files, kind) for kind in ("context", "cluster", "user"))
    if name not in contexts:
        raise InputError(
            f"aliquot_context: {source} has no context named {name}.{did_you_mean(name, contexts)}"
        )
    nobody = Section({}, Path())
    cluster, user = contexts[name].text("cluster") or "", contexts[name].text("user") or ""
    context = Context(name, source, clusters.get(cluster, nobody), users.get(user, nobody))
    if not context.cluster.text("server"):
        raise context.unusable(f"there is no cluster {cluster!r} with a server")
    if user and user not in users:
        raise context.unusable(f"there is no user {user!r}")
    return context


def _read(path: Path) -> Tree:
    try:
        document = yaml.load(path.read_bytes(), _LOADER) or {}
    except (yaml.YAMLError, ValueError):  # the parser's message would quote the line, which may be a token
        raise InputError(f"aliquot_kubeconfig: {path} is not valid YAML") from None
    except OSError as error:
        raise InputError(f"aliquot_kubeconfig: cannot read {path}: {error.strerror}") from None
    if not isinstance(document, dict):
        raise InputError(f"aliquot_kubeconfig: {path} is not a kubeconfig")
    return document


def _sections(files: dict[Path, Tree], kind: str) -> dict[str, Section]:
    """By name. Of two files the first wins; within a file, a name may stand only once."""
    found: dict[str, Section] = {}
    for path, document in files.items():
        entries = document.get(f"{kind}s") or []
        if not isinstance(entries, list) or not all(_is_entry(entry, kind) for entry in entries):
            raise InputError(f"aliquot_kubeconfig: {path}: {kind}s must be a list of {{name, {kind}}}")
        own: dict[str, Section] = {}
        for entry in entries:
            if (name := str(entry["name"])) in own:
                raise InputError(f"aliquot_kubeconfig: {path} has two {kind}s named {name}")
            own[name] = Section(entry.get(kind) or {}, path.parent)
        found = own | found
    return found


def _is_entry(entry: object, kind: str) -> bool:
    return isinstance(entry, dict) and "name" in entry and isinstance(entry.get(kind) or {}, dict)
