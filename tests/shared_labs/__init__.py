"""Labs that tests share.

A test names the lab that it needs with ``@pytest.mark.lab(NV_FRACTIONS)``, and gets it from the fixture ``lab``.
Tests that name one ``LabSpec`` run together, on one lab, which is reset after each of them.
"""

from tests.shared_labs.specs import DISABLED, EMPTY, HAMI_CORE, NON_MEMORY_ENFORCED, NV_FRACTIONS, LabSpec

__all__ = ["DISABLED", "EMPTY", "HAMI_CORE", "NON_MEMORY_ENFORCED", "NV_FRACTIONS", "LabSpec"]
