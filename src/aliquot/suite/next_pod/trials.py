"""Sends one sample through admission as a dry run, and judges what would be stored.

A full quota, a LimitRange, Pod Security or a policy refuses the dry run, and so hides what the webhooks did to it.
The API server validates a pod after the mutating webhooks and before all of those. So a pod that is invalid in a way
that depends on a webhook's edit still shows whether the webhook made it.
"""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from aliquot.cluster.admission import MAIN_CONTAINER, Admission
from aliquot.cluster.webhooks import PodWebhook, WebhookRole
from aliquot.model.modes import Mode
from aliquot.upstream import pod_keys
from aliquot.upstream.kube_messages import POD_SECURITY_VIOLATION, RESOURCE_QUOTA
from aliquot.util import objects
from aliquot.util.trees import Tree

_NO_ISOLATOR = {pod_keys.ISOLATOR_INJECT_ANNOTATION: "false"}
_INVALID_HOSTNAME = "aliquot_dry_run"


@dataclass
class Trial:
    """What the dry runs of one sample showed."""

    faults: list[str] = field(default_factory=list)
    """The reasons why the pod would not be capped."""
    obstacle: str | None = None
    """Why that could not be told."""
    refusal: str | None = None
    """The words of the quota or policy that refused the pod, so that only the webhooks' work was seen."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Trials:
    """This holds what the trials on one cluster have in common, and runs them."""

    dry_run: Callable[[Tree], Admission]
    cap_faults: Callable[[Tree], Iterable[str]]
    """It gives the reasons why an admitted pod, which is not bound yet, would not be capped."""
    mode: Mode
    webhooks: Sequence[PodWebhook]

    def run(self, namespace: Tree, pod: Tree) -> Trial:
        """Return what admission would make of the pod in the namespace."""
        trial, answer = Trial(), self.dry_run(pod)
        # Another webhook may add the labels that a selector asks for.
        labelled = answer.pod or pod
        for role in (WebhookRole.KAI_MUTATING, WebhookRole.KAI_VALIDATING):
            self._try_kai(trial, role, namespace, pod, labelled)

        if answer.pod:
            self._judge_admitted(trial, namespace, answer.pod)
        elif answer.is_refused_by_policy:
            self._judge_refused(trial, namespace, pod, answer)
        else:
            trial.obstacle = answer.refusal
        return trial

    def _judge_admitted(self, trial: Trial, namespace: Tree, admitted: Tree) -> None:
        if self.mode is Mode.HAMI_CORE and not Admission(admitted).has_isolator_mount:
            trial.faults.append(self._passed_over(WebhookRole.ISOLATOR, namespace, admitted))
        else:
            trial.faults += self.cap_faults(admitted)
        if (first := objects.containers(admitted)[0]["name"]) != MAIN_CONTAINER:
            trial.warnings.append(
                f"a webhook puts the container {first} first, where it takes the share of any fraction that "
                f"lacks the annotation {pod_keys.CONTAINER_NAME_ANNOTATION}"
            )

    def _judge_refused(self, trial: Trial, namespace: Tree, pod: Tree, answer: Admission) -> None:
        echo = self.dry_run(_invalid(_with_device_at_preload_file(pod)))
        if _INVALID_HOSTNAME not in echo.refusal:  # It was refused before validation, as for a missing right.
            trial.obstacle = answer.refusal
            return
        trial.refusal = answer.refusal
        if self.mode is not Mode.HAMI_CORE:
            return
        if pod_keys.PRELOAD_FILE not in echo.refusal:
            trial.faults.append(self._passed_over(WebhookRole.ISOLATOR, namespace, pod))
        elif POD_SECURITY_VIOLATION.search(answer.refusal) and answer.has_isolator_mount:
            trial.warnings.append(
                "Pod Security refuses the isolator's host paths, so no capped fraction can start"
            )

    def _try_kai(self, trial: Trial, role: WebhookRole, namespace: Tree, pod: Tree, labelled: Tree) -> None:
        """Note a fault if the pod passes one of KAI's webhooks by. Dry runs decide what its configuration does not."""
        selecting = [each for each in self._of(role) if not each.why_not_selected(namespace, labelled)]
        if any(each.is_certain for each in selecting):
            return
        if not selecting:
            is_passed_over = True
        elif role is WebhookRole.KAI_MUTATING:
            # An invalid pod reaches no validating webhook, so only the mutating one can refuse this.
            answer = self.dry_run(_invalid(_annotated(pod, {pod_keys.CONTAINER_NAME_ANNOTATION: "missing"})))
            if answer.is_refused_by_kai:
                return
            is_passed_over = _INVALID_HOSTNAME in answer.refusal
        else:
            answer = self.dry_run(_annotated(pod, {pod_keys.FRACTION_ANNOTATION: "1.5"}))
            if answer.is_refused_by_kai:
                return
            # Quotas are the last step of admission.
            is_passed_over = bool(answer.pod or RESOURCE_QUOTA.search(answer.refusal))
        if is_passed_over:
            trial.faults.append(self._passed_over(role, namespace, labelled))
        else:
            trial.obstacle = answer.refusal

    def _passed_over(self, role: WebhookRole, namespace: Tree, pod: Tree) -> str:
        """Return a sentence that says that the webhook does not handle the pod, with the likeliest cause."""
        if not (webhooks := self._of(role)):
            return f"{role} is not registered for new pods"
        webhook = min(webhooks, key=lambda each: bool(each.why_not_selected(namespace, pod)))
        if not (cause := webhook.why_not_selected(namespace, pod)):
            causes = [f"the match condition `{each}`" for each in webhook.added_conditions]
            if objects.annotations(pod).get(pod_keys.ISOLATOR_INJECT_ANNOTATION, "").lower() == "false":
                return (
                    f"{role} passes it over: another webhook adds {pod_keys.ISOLATOR_INJECT_ANNOTATION}=false"
                )
            causes += ["failurePolicy Ignore, and may not be answering"] * webhook.fails_open
            cause = (
                f"{webhook.configuration} has {' and '.join(causes)}" if causes else "the cause does not show"
            )
        return f"{role} passes it over: {cause}"

    def _of(self, role: WebhookRole) -> list[PodWebhook]:
        return [each for each in self.webhooks if each.role is role]


def _annotated(pod: Tree, annotations: Mapping[str, str]) -> Tree:
    """Return a copy of the pod with these annotations, which the isolator leaves alone."""
    changed = copy.deepcopy(pod)
    changed["metadata"]["annotations"] |= {**annotations, **_NO_ISOLATOR}
    return changed


def _invalid(pod: Tree) -> Tree:
    """Return the pod with a value that validation refuses, and repeats in its answer."""
    return pod | {"spec": pod["spec"] | {"hostname": _INVALID_HOSTNAME}}


def _with_device_at_preload_file(pod: Tree) -> Tree:
    """Return a copy of the pod that validation refuses for the preload file, if that is mounted in its container."""
    changed = copy.deepcopy(pod)
    changed["spec"]["volumes"] = [
        {"name": "device", "persistentVolumeClaim": {"claimName": "aliquot-dry-run"}}
    ]
    changed["spec"]["containers"][0]["volumeDevices"] = [
        {"name": "device", "devicePath": pod_keys.PRELOAD_FILE}
    ]
    return changed
