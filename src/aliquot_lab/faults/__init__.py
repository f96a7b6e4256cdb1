"""Named ways to break a running lab.

A fault breaks a cause, and the symptoms follow from the simulation. It works in one or both of two ways:
as a mark on hosts, which the part that it breaks looks for, or as an edit to the cluster (`edits.py`).
"""

from aliquot_lab.faults.catalogue import FAULTS, Fault, Scope

__all__ = ["FAULTS", "Fault", "Scope"]
