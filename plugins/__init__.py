"""A collection that ansible-galaxy installed carries the library in `src`, where Python would not look."""

import sys
from pathlib import Path

_SOURCE = Path(__file__).resolve().parent.parent / "src"
if (_SOURCE / "aliquot").is_dir() and str(_SOURCE) not in sys.path:
    sys.path.insert(0, str(_SOURCE))
