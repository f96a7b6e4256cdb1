"""What the fork server imports, so that no run of the suite has to."""

import gc
import importlib
import pkgutil

for name in ("aliquot.suite", "aliquot.kube", "aliquot.values", "aliquot.upstream"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        importlib.import_module(module.name)
for name in ("ansible.playbook", "ansible.plugins.inventory", "ansible.plugins.vars", "pdb"):
    importlib.import_module(name)
# A collection would write to every imported object, and so make each child copy the memory that it shares.
gc.freeze()
