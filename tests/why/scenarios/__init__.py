"""Each cause has at least one scenario, in the module for its area."""

import importlib
import pkgutil

from tests.why.scenario import SCENARIOS

__all__ = ["SCENARIOS"]

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
