"""Decides whether a disruption has consent. Consent names a target, and once spent approves no other change."""

import hashlib
import json
from collections.abc import Iterable

from aliquot.deploy.plan.model import Disruption, Plan


def digest(*parts: object) -> str:
    """Return a short digest of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:8]


def spent_by(disruptions: Iterable[Disruption]) -> dict[str, str]:
    """Return the entries with which the cluster's record notes that these disruptions used up their consent."""
    return {disruption.key: _exactly(disruption) for disruption in disruptions}


def is_given(disruption: Disruption, plan: Plan) -> bool:
    return plan.spec.allow.get(disruption.key) in (_needed(disruption, plan), _exactly(disruption))


def line_to_add(disruption: Disruption, plan: Plan) -> str:
    return f"aliquot_allow: {{{disruption.key}: {json.dumps(_needed(disruption, plan))}}}"


def _needed(disruption: Disruption, plan: Plan) -> str:
    """Return the value that gives consent: the target alone, unless that has approved a different change."""
    spent = plan.stored_record.spent_consent.get(disruption.key, "") if plan.stored_record else ""
    is_used_up = spent.rpartition("+")[0] == disruption.target and spent != _exactly(disruption)
    return _exactly(disruption) if is_used_up else disruption.target


def _exactly(disruption: Disruption) -> str:
    return f"{disruption.target}+{disruption.change}"
