"""Finds one named context in the kubeconfig files. The current context is never used.

The `kubernetes` package reads and merges the files. Each comment here marks where it differs from kubectl.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigMerger

from aliquot.errors import InputError
from aliquot.util.trees import Tree
from aliquot.util.wording import did_you_mean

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
    user_name: str
    user_file: Path

    def unusable(self, cause: object) -> InputError:
        """Return the error that says why this context cannot be used."""
        return InputError(f"aliquot_kubeconfig: cannot use context {self.name} of {self.source}: {cause}")


def find_context(name: str, kubeconfig: Path | None) -> Context:
    """Return the named context from `kubeconfig`, or else from KUBECONFIG, or else from ~/.kube/config."""
    source = str(kubeconfig or os.environ.get("KUBECONFIG") or Path.home() / ".kube" / "config")
    paths = [Path(part).expanduser().absolute() for part in source.split(os.pathsep) if part]
    if not (paths := [path for path in paths if path.exists()]):
        raise InputError(f"aliquot_kubeconfig: there is no kubeconfig at {source}")
    merger = KubeConfigMerger("")
    for path in paths:
        _merge_file(merger, path)
    contexts, clusters, users = (_entries(merger, kind) for kind in _KINDS)
    if name not in contexts:
        hint = did_you_mean(name, contexts)
        raise InputError(f"aliquot_context: {source} has no context named {name}.{hint}")
    cluster_name, user_name = (str(contexts[name][0].get(kind, "")) for kind in ("cluster", "user"))
    cluster, _ = clusters.get(cluster_name, ({}, None))
    user, user_file = users.get(user_name, ({}, Path()))
    context = Context(name, source, cluster, user, user_name, user_file)
    if "server" not in cluster:
        raise context.unusable(f"there is no cluster {cluster_name!r} with a server")
    if user_name and user_name not in users:  # the package would go on as the anonymous user
        raise context.unusable(f"there is no user {user_name!r}")
    return context


@contextmanager
def locked(path: Path, mode: int) -> Iterator[None]:
    """Hold a `flock` on a kubeconfig, which the package rewrites in place when it saves a refreshed token."""
    with path.open() as file:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, mode)
        yield


def _merge_file(merger: KubeConfigMerger, path: Path) -> None:
    """Add a file to the merged ones. No error quotes the file, as the package's and the parser's would."""
    try:
        with locked(path, fcntl.LOCK_SH):
            if all(line.strip()[:1] in ("", "#") for line in path.read_text().splitlines()):
                return  # the package refuses an empty file
            merger.load_config(path)
        for kind in _KINDS:
            entries = merger.config_files[path].get(f"{kind}s") or []
            names = [str(entry["name"]) for entry in entries]
            if repeated := [name for name in names if names.count(name) > 1]:  # the package takes the first
                raise InputError(f"aliquot_kubeconfig: {path} has two {kind}s named {repeated[0]}")
            if not all(isinstance(entry.get(kind) or {}, dict) for entry in entries):
                raise TypeError
    except (yaml.YAMLError, ValueError):
        raise InputError(f"aliquot_kubeconfig: {path} is not valid YAML") from None
    except OSError as error:
        raise InputError(f"aliquot_kubeconfig: cannot read {path}: {error.strerror}") from None
    except (AttributeError, ConfigException, KeyError, TypeError):
        shape = "Its contexts, clusters and users must be lists, such as users: [{name: NAME, user: {...}}]"
        raise InputError(f"aliquot_kubeconfig: {path} is not a kubeconfig. {shape}") from None


def _entries(merger: KubeConfigMerger, kind: str) -> dict[str, tuple[Tree, Path]]:
    """Return the merged contexts, clusters or users by name, each with the file that it is in."""
    found = {}
    for entry in merger.config.value[f"{kind}s"] if merger.config else ():
        settings = {key: value for key, value in (entry.value.get(kind) or {}).items() if value}
        # The package would look for a user's files beside the cluster's kubeconfig.
        settings |= {
            key: str(entry.path.parent / str(settings[key])) for key in _PATH_KEYS if key in settings
        }
        found[str(entry["name"])] = settings, entry.path
    return found
