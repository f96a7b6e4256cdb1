"""Label and field selectors as a query string gives them."""

import re

from aliquot.util.trees import dig

_TERM = re.compile(r"\s*(!?)([^\s=!,()]+)\s*(?:(==?|!=)\s*([^,\s]*)|(in|notin)\s*\(([^)]*)\))?\s*(?:,|$)")
_SELECTABLE = {
    "Pod": ("spec.nodeName", "spec.schedulerName", "spec.serviceAccountName", "status.phase"),
    "Event": (
        "reason",
        "type",
        *(f"involvedObject.{key}" for key in ("apiVersion", "kind", "name", "namespace", "uid")),
    ),
    "Secret": ("type",),
    "Node": ("spec.unschedulable",),
    "Namespace": ("status.phase",),
}


def matcher(kind, labels, fields):
    """Return a function that says whether an object matches. Raise ValueError for a field that is not selectable."""
    label_terms, field_terms = _TERM.findall(labels or ""), _TERM.findall(fields or "")
    for _, path, *_ in field_terms:
        if path not in ("metadata.name", "metadata.namespace", *_SELECTABLE.get(kind, ())):
            raise ValueError(f"field label not supported: {path}")

    def matches(item):
        own = item["metadata"].get("labels") or {}
        return all(_meets(own.get(term[1]), term) for term in label_terms) and all(
            _meets(_field(item, term[1]), term) for term in field_terms
        )

    return matches


def _field(item, path):
    value = dig(item, path, False if path == "spec.unschedulable" else "")
    return str(value).lower() if isinstance(value, bool) else value


def _meets(value, term):
    negated, _, comparison, operand, membership, members = term
    if comparison:
        return (value == operand) == (comparison != "!=")
    if membership:
        return (value in [member.strip() for member in members.split(",")]) == (membership == "in")
    return (value is None) == bool(negated)
