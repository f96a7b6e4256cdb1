"""Makes the values with which the chart gpu-conformance tells its pods what the inventory says of their cluster."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from aliquot.errors import InputError
from aliquot.inventory.variables import read_settings
from aliquot.model.problems import Problems
from aliquot.model.queues import Queue
from aliquot.model.spec import COMPONENTS, Spec
from aliquot.upstream import pins
from aliquot.upstream.object_names import QUEUE_API_VERSION
from aliquot.util import helm_yaml, masking
from aliquot.util.files import resolve
from aliquot.util.trees import Tree
from aliquot.util.yamlfiles import read_text

SECTIONS = {"nightly": "nightly", "admission": "admission", "admitter": "admission"}
"""The names by which a user may ask for a section of the chart's values."""

_QUEUE_FILE = "queues.yaml"
_NOT_FOR_A_POD = re.compile(
    r"aliquot_(context|kubeconfig|sharing_mode|helm|registry_ca_file|timeout|allow|waive|wave|report_dir"
    r"|.*rehearsal.*|(survey|conformance|uninstall)_.*|.*_files|.*_values)"
)
"""The chart fills these in, or only a playbook reads them, or they are given in another form."""


class PodInventory(NamedTuple):
    """The chart's values for one section, and the secrets that are not among them."""

    values: Tree
    left_out: list[str]
    """The variable and key of each."""


def pod_inventory(section: str, spec: Spec, given: Tree, base: Path, with_secrets: bool) -> PodInventory:
    """Return the values for a cluster whose evaluated variables are `given`. Its files start at `base`."""
    settings = read_settings(given, Problems(spec.name))
    variables = {
        name: value
        for name, value in settings.items()
        if given.get(name) is not None and not _NOT_FOR_A_POD.fullmatch(name)
    }
    if not with_secrets and (
        needed := [name for name, each in variables.items() if masking.concealed(each) != each]
    ):
        raise InputError(
            f"{spec.name}: the pod needs {', '.join(needed)}, which came from Ansible Vault. Add --with-secrets."
        )
    left_out: list[str] = []
    for name in COMPONENTS:
        variable, values, removed = f"aliquot_{name}_values", spec.components[name].values, list[str]()
        if kept := values if with_secrets else _without_secrets(values, masking.masked(values), "", removed):
            variables[variable] = kept
        left_out += [f"{variable}: {masking.concealed(path)}" for path in removed]
    files = {}
    if manifests := [_manifest(queue) for queue in spec.queues if queue.is_manifest]:
        files[_QUEUE_FILE] = "---\n".join(map(helm_yaml.dump, manifests))
        variables["aliquot_queue_files"] = [_QUEUE_FILE]
    if spec.pins not in pins.shipped():
        name = re.sub(r"[^A-Za-z0-9_-]", "-", Path(spec.pins).stem) + ".yml"  # as a Secret's key may be
        files[name], variables["aliquot_pins"] = read_text(resolve(base, spec.pins)), name
    own = {"cluster": spec.name, "variables": variables, "files": files}
    return PodInventory({"sharingMode": spec.mode.value, section: own}, left_out)


def _without_secrets(values: Tree, masked: Tree, prefix: str, removed: list[str]) -> Tree:
    """Return the values less what is masked. An entry of a list goes whole, since a part would mean something else."""
    kept: dict[str, Any] = {}
    for key, value in values.items():
        shown = masked.get(key, masking.MASK)
        if isinstance(value, dict) and isinstance(shown, dict):
            kept[key] = _without_secrets(value, shown, f"{prefix}{key}.", removed)
        elif shown == value:
            kept[key] = value
        else:
            removed.append(prefix + key)
            if isinstance(value, list) and isinstance(shown, list):
                kept[key] = [each for each, same in zip(value, shown, strict=True) if each == same]
    return kept


def _manifest(queue: Queue) -> Tree:
    metadata = {key: value for key, value in queue.definition.items() if key != "spec"}
    return {
        "apiVersion": QUEUE_API_VERSION,
        "kind": "Queue",
        "metadata": metadata,
        "spec": queue.definition["spec"],
    }
