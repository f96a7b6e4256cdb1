"""One way into each cause, in a module for each area."""

import importlib
import pkgutil

from tests.why.scene import SCENES

__all__ = ["SCENES"]

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
