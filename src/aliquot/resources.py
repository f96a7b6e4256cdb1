"""Where the charts, pin sets, playbooks and conformance suite are: in the wheel, or in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_IN_WHEEL = _PACKAGE.parent / "ansible_collections" / "aliquot" / "gpu"

ROOT = _IN_WHEEL if (_IN_WHEEL / "pins").is_dir() else _PACKAGE.parent.parent
CHARTS = ROOT / "charts"
CONFORMANCE = ROOT / "conformance"
PINS = ROOT / "pins"
PLAYBOOKS = ROOT / "playbooks"
SCHEMAS = _PACKAGE / "schemas"
