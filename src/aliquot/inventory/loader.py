"""Reads an inventory outside a playbook run, exactly as Ansible reads it."""

import os
import re
import sys
import warnings
from collections.abc import Mapping
from contextlib import redirect_stderr
from functools import cache
from io import StringIO
from pathlib import Path
from typing import NamedTuple

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # ansible-core imports deprecated parts of cryptography
    from ansible import constants
    from ansible.errors import AnsibleError
    from ansible.inventory.manager import InventoryManager
    from ansible.parsing.dataloader import DataLoader
    from ansible.plugins.loader import init_plugin_loader
    from ansible.template import Templar
    from ansible.utils.collection_loader import AnsibleCollectionConfig
    from ansible.vars.hostvars import HostVars
    from ansible.vars.manager import VariableManager

from aliquot.errors import InputError
from aliquot.inventory import vault
from aliquot.inventory.hostvars import NODE_GROUP, inventory_folder, spec_from_hostvars, variables_of
from aliquot.inventory.inventory_files import check_files, why_unreadable
from aliquot.model.problems import Problems
from aliquot.model.spec import Spec
from aliquot.util.files import resolve
from aliquot.util.trees import Tree
from aliquot.util.wording import did_you_mean

GROUP = "gpu_clusters"

_ANSIBLE_DEFAULT = Path("/etc/ansible/hosts")
# Source: ansible/ansible@v2.19.0 lib/ansible/inventory/manager.py
_UNPARSED = "Completely failed to parse inventory source "


class NodeHost(NamedTuple):
    """An inventory host that is a GPU node, for the conformance suite's node checks."""

    name: str
    node: str
    """Its name in Kubernetes."""
    root: str
    """Where the connection sees the node's root file system, with no slash at the end."""


class Inventory:
    """An Ansible inventory in which each host of the group `gpu_clusters` is one cluster."""

    def __init__(self, source: str | Path | None = None) -> None:
        """Read the inventory at a path, or with None the one that Ansible's settings name."""
        sources = _configured_sources() if source is None else [resolve(Path.cwd(), source)]
        self.name = ", ".join(map(str, sources))
        self.source = sources[0] if len(sources) == 1 else None
        """What to give a child as -i. It is None if the settings list several, which the child finds there too."""
        for each in sources:
            if not each.exists():
                whence = ", which ANSIBLE_INVENTORY or ansible.cfg names" * (source is None)
                raise InputError(f"there is no inventory at {each}{whence}")
            check_files(each)
        _start_ansible()
        self._loader = DataLoader()
        self._loader.set_vault_secrets(vault.passwords())
        self._hosts = _parse(self._loader, sources)
        self._variables = VariableManager(self._loader, self._hosts)
        HostVars(self._hosts, self._variables, self._loader)  # This gives templates the variable `hostvars`.
        self.groups = frozenset(map(str, self._hosts.groups))
        group = self._hosts.groups.get(GROUP)
        self.clusters: list[str] = [str(host.name) for host in group.get_hosts()] if group else []
        if not self.clusters:
            raise InputError(f"{self.name} has no host in the group {GROUP}. Each host there is one cluster.")

    def matching(self, pattern: str | None) -> list[str]:
        """Return the clusters that a host pattern, as in `--limit`, selects, or all of them for None."""
        if pattern is None:
            return self.clusters
        if not pattern.strip(" ,:"):  # an unset shell variable must not select the whole fleet
            raise InputError("--limit is empty. Leave it out to take every cluster.")
        selected = {host.name for host in self._hosts.get_hosts(pattern)}
        if not (clusters := [name for name in self.clusters if name in selected]):
            raise InputError(
                f"no cluster of {self.name} matches {pattern}.{did_you_mean(pattern, self.clusters)}"
            )
        return clusters

    def confirm_has(self, cluster: str) -> None:
        """Raise InputError if the inventory has no cluster of this name."""
        if cluster not in self.clusters:
            hint = did_you_mean(cluster, self.clusters) or f" It has {', '.join(self.clusters)}."
            raise InputError(f"{self.name} has no cluster named {cluster}.{hint}")

    def spec(self, cluster: str, changes: Mapping[str, object] | None = None) -> Spec:
        """Return one cluster's Spec, or raise an InputError that lists every error."""
        spec, problems = self.examine(cluster, changes)
        if spec is None:
            raise problems.as_error()
        return spec

    def specs(self, pattern: str | None = None) -> list[Spec]:
        """Return the Specs of the clusters that a pattern selects, or raise an InputError that lists every error."""
        examined = [self.examine(name) for name in self.matching(pattern)]
        if errors := [str(error) for _, problems in examined for error in problems.errors]:
            raise InputError("\n".join([f"{self.name} has errors:", *errors]))
        return [spec for spec, _ in examined if spec]

    def node_hosts(self, cluster: str) -> list[NodeHost]:
        """Return the hosts of NODE_GROUP whose `aliquot_node_of` names this cluster."""
        group, found = self._hosts.groups.get(NODE_GROUP), []
        for host in group.get_hosts() if group else []:
            try:
                hostvars = self._variables.get_vars(host=host)
                template = Templar(self._loader, hostvars).template
                defaults = {"aliquot_node_of": "", "aliquot_node_name": host.name, "aliquot_node_root": ""}
                of, node, root = (str(template(hostvars.get(key, value))) for key, value in defaults.items())
            except AnsibleError as error:
                raise InputError(f"{host.name}: {_explain(error)}") from None
            if of not in self.clusters:
                raise InputError(
                    f"{host.name} is in {NODE_GROUP}, so its aliquot_node_of must name a cluster, not {of!r}."
                    f"{did_you_mean(of, self.clusters)}"
                )
            if of == cluster:
                found.append(NodeHost(str(host.name), node, root.rstrip("/")))
        return found

    def examine(
        self, cluster: str, changes: Mapping[str, object] | None = None
    ) -> tuple[Spec | None, Problems]:
        """Return a cluster's Spec, or None on an error, and all its problems. `changes` override its variables."""
        self.confirm_has(cluster)
        problems = Problems(cluster)
        try:
            hostvars = {**self._variables.get_vars(host=self._hosts.get_host(cluster)), **(changes or {})}
        except AnsibleError as error:
            origin = _origin(error)
            problems.error(
                origin or "variables", (origin and why_unreadable(Path(origin))) or _explain(error)
            )
            return None, problems
        return spec_from_hostvars(hostvars, Templar(self._loader, hostvars).template, problems), problems

    def variables(self, cluster: str) -> tuple[Tree, Path]:
        """Return a cluster's variables and the folder where their relative paths start, or raise InputError."""
        self.spec(cluster)
        hostvars = self._variables.get_vars(host=self._hosts.get_host(cluster))
        template = Templar(self._loader, hostvars).template
        return variables_of(hostvars, template, Problems(cluster)), inventory_folder(hostvars)


def load_spec(inventory: str | Path | None, cluster: str) -> Spec:
    """Return the Spec of one cluster of the inventory at a path, or with None of the configured one."""
    return Inventory(inventory).spec(cluster)


def _parse(loader: DataLoader, sources: list[Path]) -> InventoryManager:
    """Return Ansible's reading of the sources. If we can say why it failed, its pages of warnings are left out."""
    printed = StringIO()
    try:
        with redirect_stderr(printed):
            return InventoryManager(loader, sources=list(map(str, sources)))
    except AnsibleError as error:
        path = _origin(error) or error.message.removeprefix(_UNPARSED)
        if cause := why_unreadable(Path(path)):
            printed.truncate(0)
            raise InputError(f"cannot read the inventory {path}: {cause}") from None
        advice = vault.advice(AnsibleError(printed.getvalue()))  # Ansible gives this cause only as a warning.
        raise InputError(
            f"cannot read the inventory {', '.join(map(str, sources))}: {_explain(error)}{advice}"
        ) from None
    finally:
        sys.stderr.write(printed.getvalue())


def _explain(error: AnsibleError) -> str:
    return f"{error.message.rstrip('.')}.{vault.advice(error)}"


def _origin(error: BaseException | None) -> str | None:
    """Return the file and line of a parser's error, without the text around it, which may hold secrets."""
    if error is None:
        return None
    found = re.match(r"Origin: (.*)", getattr(error, "_formatted_source_context", None) or "")
    return found[1] if found else _origin(error.__cause__ or error.__context__)


def _configured_sources() -> list[Path]:
    """Return the inventories that ANSIBLE_INVENTORY or ansible.cfg names, or else Ansible's default."""
    sources = list(map(Path, filter(None, constants.DEFAULT_HOST_LIST)))
    if not sources or (sources == [_ANSIBLE_DEFAULT] and not _ANSIBLE_DEFAULT.exists()):
        where = (
            constants.CONFIG_FILE or "an ansible.cfg in the current folder, which must not be world-writable"
        )
        raise InputError(f"name the inventory: with -i, in ANSIBLE_INVENTORY, or as `inventory` in {where}.")
    return sources


@cache
def _start_ansible() -> None:
    """Do once what Ansible's own commands do at start-up."""
    if not AnsibleCollectionConfig.collection_finder:
        init_plugin_loader()
    os.environ.setdefault("ANSIBLE_DUPLICATE_YAML_DICT_KEY", "error")
    constants.INVENTORY_ANY_UNPARSED_IS_FAILED = True
