"""Evaluates label selectors, node affinity and tolerations."""

from collections.abc import Mapping

from aliquot_lab.kube.objects import Json, dig, labels_of, name_of

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def has_labels(obj: Json, wanted: Mapping[str, str]) -> bool:
    return wanted.items() <= labels_of(obj).items()


def selects(selector: Json, obj: Json) -> bool:
    """Return whether a LabelSelector matches an object."""
    return has_labels(obj, selector.get("matchLabels", {})) and all(
        _meets(labels_of(obj), rule) for rule in selector.get("matchExpressions", [])
    )


def wants_node(pod_spec: Json, node: Json) -> bool:
    """Return whether a pod's node selector and required node affinity allow a node."""
    terms = dig(pod_spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    return has_labels(node, pod_spec.get("nodeSelector") or {}) and (
        terms is None or any(_term_matches(term, node) for term in terms)
    )


def untolerated(pod_spec: Json, node: Json) -> list[Json]:
    """Return the taints that keep a pod off a node, a cordon included."""
    taints = [*node["spec"].get("taints", []), *([CORDON] if node["spec"].get("unschedulable") else [])]
    return [
        taint
        for taint in taints
        if taint["effect"] != "PreferNoSchedule"
        and not any(_tolerates(toleration, taint) for toleration in pod_spec.get("tolerations") or [])
    ]


def _term_matches(term: Json, node: Json) -> bool:
    results = [_meets(labels_of(node), rule) for rule in term.get("matchExpressions", [])]
    results += [_meets({"metadata.name": name_of(node)}, rule) for rule in term.get("matchFields", [])]
    return bool(results) and all(results)


def _meets(labels: Mapping[str, str], rule: Json) -> bool:
    value, values = labels.get(rule["key"]), rule.get("values", [])
    match rule["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    try:
        difference = int(value or "") - int(values[0])
    except ValueError:
        return False
    return difference > 0 if rule["operator"] == "Gt" else difference < 0


def _tolerates(toleration: Json, taint: Json) -> bool:
    return (
        (toleration.get("effect") or taint["effect"]) == taint["effect"]
        and (toleration.get("key") or taint["key"]) == taint["key"]
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
    )
