"""Reads the stack's pod webhooks, and says from their configuration which pods they are called for."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from aliquot.kube import Cluster, kinds
from aliquot.upstream.enforcer_settings import ISOLATOR_WEBHOOK_NAME, KAI_MATCH_CONDITION, KAI_WEBHOOK_NAME
from aliquot.util import objects
from aliquot.util.trees import Tree


class WebhookRole(StrEnum):
    """One of the webhooks through which a fraction has to pass."""

    KAI_MUTATING = "KAI's mutating webhook"
    KAI_VALIDATING = "KAI's validating webhook"
    ISOLATOR = "the HAMi isolator's webhook"


@dataclass(frozen=True)
class PodWebhook:
    """A webhook of the stack that is called when a pod is created."""

    role: WebhookRole
    configuration: str
    entry: Tree
    """The item of the configuration's `webhooks`."""
    added_conditions: tuple[str, ...] = ()
    """The expressions of its match conditions, other than the one that upstream gives it."""

    @property
    def fails_open(self) -> bool:
        """Return whether the API server admits a pod when this webhook does not answer."""
        return self.entry.get("failurePolicy") == "Ignore"

    @property
    def is_certain(self) -> bool:
        """Return whether every admitted pod that its selectors select has passed through it."""
        return not self.fails_open and not self.added_conditions

    def why_not_selected(self, namespace: Tree, pod: Tree) -> str | None:
        """Return which selector leaves out the pod or its namespace, or None if neither does."""
        for key, item, what in (
            ("namespaceSelector", namespace, "namespace"),
            ("objectSelector", pod, "pod"),
        ):
            selector = self.entry.get(key) or {}
            if unmet := ", ".join(_unmet_keys(selector, item)):
                return f"the {key} of {self.configuration} leaves the {what} out by the label {unmet}"
        return None


def read_pod_webhooks(cluster: Cluster, scheduler_name: str) -> list[PodWebhook]:
    """Return the webhooks of KAI and of the isolator whose rules cover the creation of a pod."""
    usual = KAI_MATCH_CONDITION.format(scheduler=scheduler_name)
    return [
        PodWebhook(
            role,
            objects.name(configuration),
            entry,
            tuple(
                " ".join(each["expression"].split())
                for each in entry.get("matchConditions") or ()
                if each["expression"] != usual
            ),
        )
        for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS)
        for configuration in cluster.list(kind)
        for entry in configuration.get("webhooks") or ()
        if (role := _role_of(kind, entry["name"])) and any(map(_covers_new_pods, entry.get("rules") or ()))
    ]


def _role_of(kind: kinds.Kind, name: str) -> WebhookRole | None:
    is_mutating = kind is kinds.MUTATING_WEBHOOKS
    if KAI_WEBHOOK_NAME.fullmatch(name):
        return WebhookRole.KAI_MUTATING if is_mutating else WebhookRole.KAI_VALIDATING
    return WebhookRole.ISOLATOR if is_mutating and name == ISOLATOR_WEBHOOK_NAME else None


def _covers_new_pods(rule: Tree) -> bool:
    wanted = {
        "operations": {"CREATE", "*"},
        "apiGroups": {kinds.POD.group, "*"},
        "apiVersions": {kinds.POD.api_version, "*"},
        "resources": {kinds.POD.plural, "*", "*/*"},
    }
    has_all = all(values.intersection(rule.get(key) or ()) for key, values in wanted.items())
    return has_all and rule.get("scope") != "Cluster"


def _unmet_keys(selector: Tree, item: Tree) -> Iterator[str]:
    labels = objects.labels(item)
    yield from (key for key, value in (selector.get("matchLabels") or {}).items() if labels.get(key) != value)
    for requirement in selector.get("matchExpressions") or ():
        if not objects.satisfies(labels.get(requirement["key"]), requirement):
            yield requirement["key"]
