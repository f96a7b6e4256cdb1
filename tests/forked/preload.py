"""What the fork server imports, so that no run of the suite has to."""

import gc
import importlib
import pkgutil

for name in ("aliquot.suite", "aliquot.kube", "aliquot.values", "aliquot.upstream"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        importlib.import_module(module.name)
for name in ("ansible.playbook", "ansible.plugins.inventory", "ansible.plugins.vars", "pdb"):
    importlib.import_module(name)
# Ansible parses a routing table of 10,000 lines on its first use of a built-in plugin.
importlib.import_module("ansible.plugins.loader").init_plugin_loader()
importlib.import_module("ansible_collections.ansible.builtin")
# A collection would write to every imported object, and so make each child copy the memory that it shares.
gc.freeze()
gc.set_threshold(20_000)
