"""The names that the shell offers for an argument. None of them needs a cluster or a password.

Each function imports what it needs, since the shell starts a new process for every press of Tab.
"""

from argparse import Action, Namespace
from collections.abc import Callable, Iterable, Sequence
from typing import Any

Candidates = Callable[[Namespace], Iterable[str]]


def completer_for(command: Sequence[str], action: Action) -> Callable[..., list[str]] | None:
    """Return argcomplete's completer for an argument, or None if its choices or the files are what to offer."""
    name = action.option_strings[-1] if action.option_strings else action.dest
    candidates = _IN_COMMAND.get((" ".join(command), name)) or _EVERYWHERE.get(name)
    if candidates is None or action.nargs == 0:
        return None

    def completer(parsed_args: Namespace, **_: Any) -> list[str]:
        try:
            return list(candidates(parsed_args))
        except (
            Exception
        ):  # The command itself will say what is wrong. A traceback here would garble the prompt.
            return []

    return completer


def _clusters(arguments: Namespace, *, with_groups: bool = False) -> list[str]:
    from aliquot.inventory import vault
    from aliquot.inventory.loader import Inventory

    vault.use_no_passwords()
    inventory = Inventory(getattr(arguments, "inventory", None))
    return [*inventory.clusters, *(sorted(inventory.groups - {"ungrouped"}) if with_groups else ())]


def _contexts(arguments: Namespace) -> Iterable[str]:
    from aliquot.kube.kubeconfig import context_names

    return context_names(getattr(arguments, "kubeconfig", None))


def _pin_sets(_: Namespace) -> Iterable[str]:
    from aliquot.upstream import pins

    return pins.shipped()


def _checks(_: Namespace) -> Iterable[str]:
    from aliquot.suite.runner import catalogue

    return catalogue.ids()


def _roles(_: Namespace) -> Iterable[str]:
    from aliquot.deploy.plan.model import ROLES

    return ROLES


def _components(_: Namespace) -> Iterable[str]:
    from aliquot.model.spec import COMPONENTS, OWN_CHARTS

    return (*COMPONENTS, *OWN_CHARTS, "nightly", "admission")


_EVERYWHERE: dict[str, Candidates] = {
    "--cluster": _clusters,
    "--limit": lambda arguments: _clusters(arguments, with_groups=True),
    "--context": _contexts,
    "--pins": _pin_sets,
    "--check": _checks,
    "--skip": _checks,
    "--role": _roles,
}
_IN_COMMAND: dict[tuple[str, str], Candidates] = {
    ("values", "cluster"): _clusters,
    ("values", "component"): _components,
    ("pins compare", "origin"): _pin_sets,
    ("pins compare", "target"): _pin_sets,
    ("rehearse", "--from"): _pin_sets,
    ("rehearse", "--to"): _pin_sets,
}
