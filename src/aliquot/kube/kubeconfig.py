"""Finds one named context in the kubeconfig files. The current context is never used.

The `kubernetes` package reads and merges the files. Each comment here marks where it differs from kubectl.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from tempfile import NamedTemporaryFile

import yaml
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import ConfigNode, KubeConfigMerger

from aliquot.errors import InputError
from aliquot.util.trees import Tree
from aliquot.util.wording import did_you_mean
from aliquot.util.yamlfiles import MAX_NODES, check_shape

_PINNED = "confirmed-by-aliquot"
_KINDS = ("context", "cluster", "user")
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Context:
    """A context's cluster and user, with absolute paths and no empty settings."""

    name: str
    source: str
    """The files, as in KUBECONFIG."""
    cluster: Tree = field(repr=False)
    user: Tree = field(repr=False)
    user_file: Path
    namespace: str = "default"
    user_name: str = ""

    @contextmanager
    def pinned(self) -> Iterator[dict[str, str]]:
        """Yield the environment in which Helm uses this cluster entry, whatever has become of the files.

        A file of our own comes first in KUBECONFIG, and has the cluster. The user stays in the user's own file,
        so that no key is copied and Helm saves a refreshed token where kubectl looks for it.
        """
        context = {"cluster": _PINNED, "user": self.user_name}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": _PINNED, "cluster": self.cluster}],
            "contexts": [{"name": _PINNED, "context": context}],
        }
        with NamedTemporaryFile("w", encoding="utf-8", prefix="aliquot-kubeconfig-") as file:
            json.dump(document, file, default=str)
            file.flush()
            files = [file.name, *([str(self.user_file)] if self.user_name else [])]
            # Source: helm/helm@v4.2.0 pkg/cli/environment.go
            yield {"KUBECONFIG": os.pathsep.join(files), "HELM_KUBECONTEXT": _PINNED}

    def unusable(self, cause: object) -> InputError:
        """Return the error that says why this context cannot be used."""
        return InputError(f"aliquot_kubeconfig: cannot use context {self.name} of {self.source}: {cause}")


def find_context(name: str, kubeconfig: Path | None) -> Context:
    """Return the named context from `kubeconfig`, or else from KUBECONFIG, or else from ~/.kube/config."""
    source, merger = _read(kubeconfig)
    contexts, clusters, users = (_entries(merger, kind) for kind in _KINDS)
    if name not in contexts:
        hint = did_you_mean(name, contexts)
        raise InputError(f"aliquot_context: {source} has no context named {name}.{hint}")
    cluster_name, user_name = (str(contexts[name][0].get(kind, "")) for kind in ("cluster", "user"))
    cluster, _ = clusters.get(cluster_name, ({}, None))
    user, user_file = users.get(user_name, ({}, Path()))
    namespace = str(contexts[name][0].get("namespace", "default"))
    context = Context(name, source, cluster, user, user_file, namespace, user_name)
    if "server" not in cluster:
        raise context.unusable(f"there is no cluster {cluster_name!r} with a server")
    if user_name and user_name not in users:  # the package would go on as the anonymous user
        raise context.unusable(f"there is no user {user_name!r}")
    return context


def context_names(kubeconfig: Path | None) -> list[str]:
    """Return the names that `find_context` would find."""
    return list(_entries(_read(kubeconfig)[1], "context"))


def with_provider_settings(raw: bytes, user: str, settings: Mapping[str, str]) -> bytes:
    """Return a kubeconfig with new values for those settings that a user's auth provider has. All else stays."""
    encoding = json.detect_encoding(raw)
    text = raw.decode(encoding)

    def entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        merged = next((entries(value) for key, value in pairs if key.value == "<<"), {})
        return merged | {str(key.value): value for key, value in pairs}

    users = map(entries, entries(yaml.compose(text, yaml.CSafeLoader))["users"].value)
    found = next(each for each in users if each["name"].value == user)
    for key in ("user", "auth-provider", "config"):
        found = entries(found.get(key))
    for key in sorted(settings.keys() & found.keys(), key=lambda key: -found[key].start_mark.index):
        start, end = found[key].start_mark.index, found[key].end_mark.index
        old, written = found[key].value, text[start:end]
        # A token that is empty or folded over lines is not there to replace. Quotes suit both YAML and JSON.
        ending = written[len(written.rstrip()) :]
        is_plain = old and old in written and re.fullmatch(r"[\w.~+/=-]+", settings[key])
        new = written.replace(old, settings[key]) if is_plain else f" {json.dumps(settings[key])}{ending}"
        text = text[:start] + new + text[end:]
    return text.encode(encoding)


class _Merger(KubeConfigMerger):  # type: ignore[misc]
    """The package's merger, reading with libyaml. Its own reader is 30 times slower, and refuses tabs and UTF-16."""

    def __init__(self) -> None:
        super().__init__("")
        self.config_merged = ConfigNode("", {f"{kind}s": [] for kind in _KINDS})

    def load_config(self, path: Path) -> None:
        raw = path.read_bytes()
        try:
            check_shape(raw, path, max(MAX_NODES, len(raw)))
        except InputError as error:
            raise InputError(f"aliquot_kubeconfig: {error}") from None
        self.config_files[path] = yaml.load(raw, yaml.CSafeLoader) or {}
        for kind in _KINDS:
            self._merge(f"{kind}s", self.config_files[path].get(f"{kind}s") or [], path)


def _read(kubeconfig: Path | None) -> tuple[str, _Merger]:
    """Return the kubeconfig's files, written as in KUBECONFIG, and their merged content."""
    source = str(kubeconfig or os.environ.get("KUBECONFIG") or Path.home() / ".kube" / "config")
    paths = [Path(part).expanduser().absolute() for part in source.split(os.pathsep) if part]
    if not (paths := [path for path in paths if path.exists()]):
        raise InputError(f"aliquot_kubeconfig: there is no kubeconfig at {source}")
    merger = _Merger()
    for path in paths:
        _merge_file(merger, path)
    return source, merger


def _merge_file(merger: _Merger, path: Path) -> None:
    """Add a file to the merged ones. No error quotes the file, as the package's and the parser's would."""
    try:
        merger.load_config(path)
        for kind in _KINDS:
            entries = merger.config_files[path].get(f"{kind}s") or []
            names = Counter(str(entry["name"]) for entry in entries)
            if repeated := [name for name in names if names[name] > 1]:  # the package takes the first
                raise InputError(f"aliquot_kubeconfig: {path} has two {kind}s named {repeated[0]}")
            if not all(isinstance(entry.get(kind) or {}, dict) for entry in entries) or not all(
                isinstance(entry["name"], str | int | float | date) for entry in entries
            ):
                raise TypeError
    except (yaml.YAMLError, ValueError, IndexError) as error:
        place = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"aliquot_kubeconfig: {path} is not valid YAML{place}") from None
    except OSError as error:
        raise InputError(f"aliquot_kubeconfig: cannot read {path}: {error.strerror}") from None
    except (AttributeError, ConfigException, KeyError, TypeError):
        shape = "Its contexts, clusters and users must be lists, such as users: [{name: NAME, user: {...}}]"
        raise InputError(f"aliquot_kubeconfig: {path} is not a kubeconfig. {shape}") from None


def _entries(merger: _Merger, kind: str) -> dict[str, tuple[Tree, Path]]:
    """Return the merged contexts, clusters or users by name, each with the file that it is in."""
    found = {}
    for entry in merger.config.value[f"{kind}s"]:
        settings = {key: value for key, value in (entry.value.get(kind) or {}).items() if value}
        # The package would look for a user's files beside the cluster's kubeconfig.
        settings |= {
            key: str(entry.path.parent / str(settings[key])) for key in _PATH_KEYS if key in settings
        }
        found[str(entry["name"])] = settings, entry.path
    return found
