"""Node objects in each state of admission."""

from aliquot.cluster import node_admission
from aliquot.model.spec import ADMISSION_TAINT
from tests.deploy.support import node

TAINT = node_admission.taint(ADMISSION_TAINT)


def admission_condition(reason, message=""):
    status = str(reason == node_admission.AdmissionReason.PROVED)
    return {"type": node_admission.CONDITION, "status": status, "reason": reason, "message": message}


def admission_node(name, reason=None, *, tainted=False, **options):
    """Return a GPU node with no kubelet, with the condition if it has a reason."""
    found = node(name, taints=[TAINT] * tainted, **options)
    found["status"]["conditions"] += [admission_condition(reason)] if reason else []
    return found
