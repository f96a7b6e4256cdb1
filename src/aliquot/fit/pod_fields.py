"""This module keeps the fields of a planned pod that a prediction reads: those of `why`, and a few more."""

from aliquot.kube import kinds
from aliquot.util.trees import Tree
from aliquot.why import field_shapes, kept_fields
from aliquot.why.field_shapes import flag, mapping, number, text
from aliquot.why.kept_fields import REQUIRED_AFFINITY

PLANNED_UID = "00000000-0000-0000-0000-000000000000"


def _requirement(value: object) -> Tree:
    kept: Tree = field_shapes.trim(value, {"key": text, "operator": text, "values": [text]})
    return {"key": "", "operator": "In"} | kept


_SELECTOR = {"matchLabels": mapping(text), "matchExpressions": [_requirement]}
_POD_TERMS = {
    REQUIRED_AFFINITY: [
        {
            "labelSelector": _SELECTOR,
            "namespaceSelector": _SELECTOR,
            "namespaces": [text],
            "topologyKey": text,
        }
    ]
}
_REFERENCE = {"name": text, "optional": flag}
_CONTAINER = {
    "volumeMounts": [{"name": text}],
    "ports": [{"hostPort": number}],
    "env": [{"valueFrom": {"secretKeyRef": _REFERENCE, "configMapKeyRef": _REFERENCE}}],
    "envFrom": [{"secretRef": _REFERENCE, "configMapRef": _REFERENCE}],
}
_VOLUME = {
    "name": text,
    "secret": {"secretName": text, "optional": flag},
    "configMap": _REFERENCE,
    "persistentVolumeClaim": {"claimName": text},
    "projected": {"sources": [{"secret": _REFERENCE, "configMap": _REFERENCE}]},
}
_FURTHER_SPEC = {
    "serviceAccountName": text,
    "affinity": {"podAffinity": _POD_TERMS, "podAntiAffinity": _POD_TERMS},
    "topologySpreadConstraints": [{"whenUnsatisfiable": text}],
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "volumes": [_VOLUME],
}


def further_spec(pod: Tree) -> Tree:
    """Return the fields of the pod's spec that only a prediction reads, or raise ShapeError."""
    spec: Tree = field_shapes.trim(pod, {"spec": _FURTHER_SPEC})["spec"]
    return spec


def for_rules(pod: Tree) -> Tree:
    """Return the pod as the rules of `why` read it, with no age and no status. Raise ShapeError if it is malformed."""
    kept = kept_fields.reduced(pod | {"status": {}}, kinds.POD)
    kept["metadata"].pop("creationTimestamp", None)
    kept["metadata"]["uid"] = PLANNED_UID  # The events of an earlier pod of this name are not about it.
    return kept


def with_metadata(pod: Tree, **fields: object) -> Tree:
    """Return a copy of the pod in which these fields of its metadata are replaced."""
    return pod | {"metadata": pod["metadata"] | fields}


def with_spec(pod: Tree, **fields: object) -> Tree:
    """Return a copy of the pod in which these fields of its spec are replaced, or removed where they are None."""
    return pod | {"spec": {key: value for key, value in (pod["spec"] | fields).items() if value is not None}}
