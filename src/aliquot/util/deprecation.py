"""Serves old module paths and old names from a table of aliases, and warns whoever uses one.

`aliquot.aliases` holds the table and describes the forms of its entries.
"""

import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


class DeprecatedNameWarning(DeprecationWarning):
    """A program used a name that has been replaced. The old name still works."""


def install(aliases: Mapping[str, str]) -> None:
    """Make the old names in the table importable in this process."""
    sys.meta_path.insert(0, _AliasFinder(aliases))


class _AliasFinder:
    """An import hook that takes part only in the import of a module that the table names."""

    def __init__(self, aliases: Mapping[str, str]) -> None:
        self._entries: dict[str, dict[str, str]] = defaultdict(dict)
        for old, new in aliases.items():
            module, _, name = old.partition(":")
            self._entries[module][name] = new

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in self._entries:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:  # A folder that `git pull` left with nothing but bytecode has no origin.
            spec.loader = _AliasLoader(name, spec.origin, self._entries[name])
            return spec
        is_package = any(other.startswith(f"{name}.") for other in self._entries)
        return ModuleSpec(name, _AliasLoader(name, "", self._entries[name]), is_package=is_package)


class _AliasLoader(SourceFileLoader):
    """Loads a module and adds its old names. A module that moved has no file, and so only its old names."""

    def __init__(self, name: str, path: str, entries: Mapping[str, str]) -> None:
        super().__init__(name, path)
        self._moved_to = entries.get("")
        self._names = {old: new for old, new in entries.items() if old.isidentifier()}
        self._members = {old: new for old, new in entries.items() if old and not old.isidentifier()}

    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)
        else:
            _warn(self.name, str(self._moved_to))
            public = [name for name in dir(import_module(str(self._moved_to))) if not name.startswith("_")]
            vars(module).update(__all__=public, __dir__=lambda: public)
        vars(module).get("__all__", []).extend(self._names)
        vars(module)["__getattr__"] = lambda name: self._resolve(module, name)
        for old, new in self._members.items():
            *owners, name = re.findall(r"\w+", old)
            if old.endswith(")"):
                _rename_argument(reduce(getattr, owners[:-1], module), owners[-1], name, new)
            else:
                _rename_attribute(reduce(getattr, owners, module), name, new)

    def _resolve(self, module: ModuleType, name: str) -> Any:
        """Return what an old name of the module stands for today."""
        new_module, _, new_name = self._names.get(name, f"{self._moved_to or ''}:{name}").partition(":")
        # Python asks a package for an attribute before it imports the submodule of that name.
        is_submodule = PathFinder.find_spec(name, vars(module).get("__path__", []))
        if not new_module or name.startswith("__") or (is_submodule and name not in self._names):
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
        value = getattr(import_module(new_module), new_name)
        _warn(f"{self.name}.{name}", f"{new_module}.{new_name}", depth=2)
        return value


def _rename_attribute(owner: Any, old: str, new: str) -> None:
    def read(instance: object) -> Any:
        _warn(f"{owner.__name__}.{old}", new)
        return getattr(instance, new)

    def write(instance: object, value: object) -> None:
        _warn(f"{owner.__name__}.{old}", new)
        setattr(instance, new, value)

    setattr(owner, old, property(read, write))


def _rename_argument(owner: Any, name: str, old: str, new: str) -> None:
    label = f"The argument `{old}` of {name}"
    if isinstance(getattr(owner, name), type):
        owner, name = getattr(owner, name), "__init__"
    function: Callable[..., Any] = getattr(owner, name)

    @wraps(function)
    def call(*arguments: object, **keywords: object) -> Any:
        if old in keywords:
            _warn(label, f"`{new}`")
            keywords[new] = keywords.pop(old)
        return function(*arguments, **keywords)

    setattr(owner, name, call)


def _warn(old: str, new: str, depth: int = 1) -> None:
    """Warn at the user's line, which is `depth` calls above the caller."""
    warnings.warn(f"{old} is deprecated. Use {new}.", DeprecatedNameWarning, stacklevel=2 + depth)
