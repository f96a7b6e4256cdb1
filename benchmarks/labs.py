"""A lab whose inventory has queues, and the playbooks run on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from aliquot.resources import PLAYBOOKS, ROOT
from aliquot_lab import lifecycle
from benchmarks.measuring import BIN

QUEUES = [
    {"name": "science", "gpu": {"quota": 2}},
    {"name": "vision", "parent": "science", "namespaces": ["vision"], "gpu": {"quota": 1.5}},
]


@contextmanager
def empty_lab(folder: Path) -> Iterator[lifecycle.Lab]:
    with lifecycle.running(folder) as lab:
        inventory = yaml.safe_load(lab.inventory.read_text())
        inventory["gpu_clusters"]["hosts"]["lab"]["aliquot_queues"] = QUEUES
        lab.inventory.write_text(yaml.safe_dump(inventory))
        yield lab


def playbook(name: str, inventory: Path) -> list[str | Path]:
    return [BIN / "ansible-playbook", "--inventory", inventory, PLAYBOOKS / f"{name}.yml"]


def ansible_settings(folder: Path) -> dict[str, str]:
    """Return the variables that make Ansible use the project's ansible.cfg, and nothing of the user's."""
    return {"ANSIBLE_CONFIG": str(ROOT / "ansible.cfg"), "ANSIBLE_HOME": str(folder / "ansible")}
