"""Ansible runs this once, when it reads the first task that names the collection."""

import gc
import sys
from pathlib import Path

# A collection that ansible-galaxy installed carries the library in `src`, where Python would not look.
_SOURCE = Path(__file__).resolve().parent.parent / "src"
if (_SOURCE / "aliquot").is_dir() and str(_SOURCE) not in sys.path:
    sys.path.insert(0, str(_SOURCE))

# The roles, the library and a cluster's objects are loaded to stay. At Python's default of 700 new objects for each
# collection, they would be searched for garbage again and again.
gc.set_threshold(100_000)
