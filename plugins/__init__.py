"""Ansible runs this once, when it reads the first task that names the collection."""

import sys
from pathlib import Path

# A collection that ansible-galaxy installed carries the library in `src`, where Python would not look.
_SOURCE = Path(__file__).resolve().parent.parent / "src"
if (_SOURCE / "aliquot").is_dir() and str(_SOURCE) not in sys.path:
    sys.path.insert(0, str(_SOURCE))

from aliquot.util.garbage import collect_seldom  # noqa: E402

collect_seldom()
