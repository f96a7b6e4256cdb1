"""Types that differ have different names."""

import re
from collections import Counter

from aliquot.resources import ROOT


def test_no_two_public_classes_share_a_name():
    texts = [path.read_text() for path in (ROOT / "src/aliquot").rglob("*.py")]
    names = Counter(name for text in texts for name in re.findall(r"^class ([A-Z]\w*)", text, re.MULTILINE))
    assert "Spec" in names
    assert [name for name, count in names.items() if count > 1] == []
