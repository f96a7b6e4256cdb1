"""Loads the kubeconfig reader of the `kubernetes` package without the rest of that package.

An ordinary import also loads the package's API client, pydantic, requests and oauthlib. aliquot uses none of them,
and they would cost every command a third of a second. So the reader is loaded under a private name, and its imports
of those are put off until it calls one. Other code in the process can still import `kubernetes` as usual.
"""

import builtins
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

_PUBLIC_NAME, _PRIVATE_NAME = "kubernetes.config", "_aliquot_kubernetes_config"
_DEFERRED = ("kubernetes", "oauthlib", "requests_oauthlib")


class _DeferredModule:
    """Stands for a module, which is imported when one of its functions or classes is called."""

    def __init__(self, load: Callable[[], ModuleType]) -> None:
        self._load = load

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *arguments, **options: getattr(self._load(), name)(*arguments, **options)


def _import_for_reader(name: str, *context: Any) -> ModuleType | _DeferredModule:
    load = partial(builtins.__import__, name.replace(_PUBLIC_NAME, _PRIVATE_NAME), *context)
    is_deferred = name.partition(".")[0] in _DEFERRED and not name.startswith(_PUBLIC_NAME)
    return _DeferredModule(load) if is_deferred else load()


def _load_reader_alone() -> ModuleType:
    whole = find_spec("kubernetes")
    assert whole
    package = sys.modules[_PRIVATE_NAME] = ModuleType(_PRIVATE_NAME)
    package.__path__ = [str(Path(folder, "config")) for folder in whole.submodule_search_locations or ()]
    spec = find_spec(f"{_PRIVATE_NAME}.kube_config")
    assert spec
    assert spec.loader
    reader = module_from_spec(spec)
    vars(reader)["__builtins__"] = vars(builtins) | {"__import__": _import_for_reader}
    spec.loader.exec_module(reader)
    return reader


try:
    _reader = _load_reader_alone()
except Exception:  # A later version may be laid out otherwise, which then costs only time.
    _reader = import_module(f"{_PUBLIC_NAME}.kube_config")

ConfigException, ConfigNode, FileOrData = _reader.ConfigException, _reader.ConfigNode, _reader.FileOrData
KubeConfigLoader, KubeConfigMerger = _reader.KubeConfigLoader, _reader.KubeConfigMerger
