"""These functions decide whether a pod's selector, affinity and tolerations admit a node, present or future."""

from collections.abc import Callable, Iterable, Mapping

from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why.kept_fields import REQUIRED_AFFINITY

NAME_FIELD = "metadata.name"


def terms_of(pod: Tree) -> list[list[Tree]]:
    """Return the pod's selector and affinity as lists of requirements. A node must meet all of one list."""
    plain = [
        {"key": key, "operator": "In", "values": [value]}
        for key, value in dig(pod, "spec.nodeSelector", {}).items()
    ]
    terms = dig(pod, f"spec.affinity.nodeAffinity.{REQUIRED_AFFINITY}.nodeSelectorTerms", [])
    lists = [[*term.get("matchExpressions", []), *term.get("matchFields", [])] for term in terms]
    return [plain + each for each in lists if each] if terms else [plain]


def admits(terms: list[list[Tree]], meets: Callable[[Tree], bool]) -> bool:
    return any(all(map(meets, term)) for term in terms)


def label_of(node: Tree, key: str) -> str | None:
    return objects.name(node) if key == NAME_FIELD else objects.labels(node).get(key)


def selects(terms: list[list[Tree]], node: Tree) -> bool:
    return admits(terms, lambda each: objects.satisfies(label_of(node, each["key"]), each))


def untolerated(pod: Tree, taints: Iterable[Mapping[str, str]]) -> list[Mapping[str, str]]:
    tolerations = dig(pod, "spec.tolerations", [])
    return [
        taint
        for taint in taints
        if taint["effect"] != "PreferNoSchedule" and not objects.tolerates(tolerations, taint)
    ]


def describe_taint(taint: Mapping[str, str]) -> str:
    return f"{taint['key']}{'=' + taint['value'] if taint.get('value') else ''}:{taint['effect']}"


def describe_requirement(requirement: Tree) -> str:
    key, operator, values = requirement["key"], requirement["operator"], requirement.get("values", [])
    if operator == "In" and len(values) == 1:
        return f"{key}={values[0]}"
    return f"{key} {operator} {', '.join(values)}".rstrip()


def describe_terms(terms: list[list[Tree]]) -> str:
    return "; or ".join(" and ".join(map(describe_requirement, term)) for term in terms) or "an empty term"
