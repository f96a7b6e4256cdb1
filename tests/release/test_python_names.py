"""Every module of a release still imports, and every name that it offered still works with the same arguments."""

import inspect
import re
import subprocess
import sys
import warnings
from functools import cache, reduce
from importlib import import_module
from pathlib import Path

import pytest

from aliquot.aliases import ALIASES
from aliquot.model.finding import Finding
from aliquot.util.deprecation import DeprecatedNameWarning

pytestmark = pytest.mark.filterwarnings("ignore::aliquot.util.deprecation.DeprecatedNameWarning")

RELEASED = [
    line
    for path in sorted(Path(__file__).with_name("stored").glob("*/python-names.txt"))
    for line in path.read_text().splitlines()
    if not line.startswith("#")
]

source_of = cache(inspect.getsource)  # Each call parses the class's whole module.


def find(module, path):
    return reduce(getattr, filter(None, path.split(".")), import_module(module))


def has_attribute(owner, name):
    """Return whether the class has the attribute, or gives it to its instances."""
    classes = [each for each in owner.__mro__ if each.__module__.startswith("aliquot")]
    return (
        hasattr(owner, name)
        or any(name in inspect.get_annotations(each) for each in classes)
        or any(re.search(rf"self\.{name}\b[\w., ]*(:[^=\n]+)? = ", source_of(each)) for each in classes)
    )


def todays_name(target, argument):
    """Return what the table of aliases calls an argument of this function or class now."""
    owners = inspect.getmro(target) if inspect.isclass(target) else [target]
    keys = [f"{owner.__module__}:{owner.__qualname__}({argument})" for owner in owners]
    return next((ALIASES[key] for key in keys if key in ALIASES), argument)


def fault_of(line):
    """Say what a program that used this module, name or call would now meet, if anything."""
    module, path, arguments = re.fullmatch(r"([\w.]+):?([\w.]*)(?:\((.*)\))?", line).groups()
    owner, _, member = path.rpartition(".")
    try:
        if owner and arguments is None:
            return None if has_attribute(find(module, owner), member) else "it is gone"
        target = find(module, path)
        if isinstance(target, property):  # This is a renamed method.
            cls = find(module, owner)
            target = getattr(
                cls,
                next(
                    filter(None, (ALIASES.get(f"{c.__module__}:{c.__name__}.{member}") for c in cls.__mro__))
                ),
            )
    except (ImportError, AttributeError) as error:
        return str(error)
    if arguments is None or (not arguments and inspect.isclass(target) and issubclass(target, Exception)):
        return None
    old = [each for each in arguments.split(", ") if each]
    wanted = [todays_name(target, each.lstrip("*")) for each in old]
    now = {name: each for name, each in inspect.signature(target).parameters.items() if name != "self"}
    positional = [new for new, each in zip(wanted, old, strict=True) if not each.startswith("*")]
    required = {name for name, each in now.items() if each.default is each.empty and "*" not in str(each)}
    if list(now)[: len(positional)] != positional or not required <= set(wanted) <= set(now):
        return f"it takes {', '.join(now)}"
    return None


def test_every_released_module_and_offered_name_still_works():
    assert {line: fault for line in RELEASED if (fault := fault_of(line))} == {}


def test_a_missing_name_or_argument_is_noticed():
    lines = [
        "aliquot.gone",
        "aliquot.trees:gone",
        "aliquot.suite:Bench.gone",
        "aliquot.trees:dig(path, tree)",
    ]

    assert all(map(fault_of, lines))


def test_every_alias_leads_somewhere():
    def leads_somewhere(old, new):
        module, _, name = old.partition(":")
        owner = name.rpartition(".")[0]
        if name.endswith(")"):
            return new in inspect.signature(find(module, name.partition("(")[0])).parameters
        return has_attribute(find(module, owner), new) if owner else fault_of(old) is None

    python_names = {old: new for old, new in ALIASES.items() if not old.startswith("pytest fixture:")}
    assert [old for old, new in python_names.items() if not leads_somewhere(old, new)] == []


def test_an_old_argument_and_an_old_attribute_work_and_warn_at_the_users_line():
    with pytest.warns(DeprecatedNameWarning) as caught:
        assert Finding("seen", fix="Do this.").fix == "Do this."

    assert [warning.filename for warning in caught] == [__file__, __file__]


def test_an_old_import_warns_at_the_users_line():
    program = (
        "from aliquot.suite.bench import Bench; from aliquot.suite import *; assert Bench is NodeUnderTest"
    )
    program += " and Ask is ProbeSpec"

    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)

    assert "<string>:1: DeprecatedNameWarning: aliquot.suite.bench.Bench is deprecated" in done.stderr


def test_todays_names_do_not_warn():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert find("aliquot.suite", "NodeUnderTest")
        assert not hasattr(import_module("aliquot.inventory"), "no_such_name")
