"""Reads from a play which of the collection's roles can be planned together."""

from collections.abc import Collection
from typing import Any, NamedTuple

from aliquot.deploy import processes
from aliquot.deploy.plan.model import ROLES

_COLLECTION = "aliquot.gpu."


class RolesAhead(NamedTuple):
    """The roles after the running one that are certain to run, and to have the same variables."""

    names: list[str]
    is_all: bool
    """Whether no other role of the stack may run later in the play."""


def roles_ahead(play: Any, running: str, run_tags: Collection[str], skip_tags: Collection[str]) -> RolesAhead:
    """Return the roles that follow the named one in the play's `roles`, up to the first that may differ from it.

    A role with a condition, variables or parameters of its own is planned only when its turn comes. So is any
    that follows a role of the user's, and any that is included from a task.
    """
    listed = [role for role in play.get_roles() if not role.from_include]
    places = [place for place, role in enumerate(listed) if role.get_name() == _COLLECTION + running]
    if len(places) != 1:
        return RolesAhead([], is_all=False)
    first, *later = listed[places[0] :]
    later = [role for role in later if _is_selected({*role.tags, *play.tags}, run_tags, skip_tags)]
    remaining = list(ROLES[ROLES.index(running) + 1 :] if running in ROLES else ROLES)
    names = []
    for role in later:
        name = role.get_name().removeprefix(_COLLECTION)
        if not (
            role.get_name().startswith(_COLLECTION)
            and name in remaining
            and _is_plain(role)
            and _is_plain(first)
        ):
            break
        names.append(name)
        remaining = remaining[remaining.index(name) + 1 :]
    return RolesAhead(names, not any(role.get_name().startswith(_COLLECTION) for role in later[len(names) :]))


def _is_plain(role: Any) -> bool:
    return not (role.when or role.vars or role.get_role_params())


def _is_selected(tags: set[str], run_tags: Collection[str], skip_tags: Collection[str]) -> bool:
    """Return whether Ansible runs a role with these tags, following the special tags in its manual."""
    implied = set() if "never" in tags else {"all", "tagged" if tags else "untagged"}
    is_wanted = "always" in tags or not (tags | implied).isdisjoint(run_tags)
    return is_wanted and (tags | implied - ({"all"} if "always" in tags else set())).isdisjoint(skip_tags)


def lease_holder(cluster: str, playbook_pid: int) -> str:
    """Return the name under which a playbook holds a cluster's Lease."""
    return f"{processes.identify(playbook_pid)}#{cluster}"
