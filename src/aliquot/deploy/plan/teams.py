"""Plans what takes a queue away from a team: the queue binding, and the retirement of a queue."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from aliquot.cluster.queue_use import BindingRules, QueueUse, queues_of_namespace
from aliquot.deploy.plan import pod_security
from aliquot.deploy.plan.consent import digest
from aliquot.deploy.plan.model import Disruption, MetadataPatch, Step
from aliquot.deploy.plan.state import ClusterState, Tenants
from aliquot.kube import kinds
from aliquot.model.queues import QUEUE_LABEL_PREFIX
from aliquot.model.spec import TENANCY, QueueBinding, Spec
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some
from aliquot.values.tenancy import BINDING

MOST_NAMES = 25


def with_removals(step: Step, spec: Spec, state: ClusterState) -> Step:
    """Return the tenancy step with the labels that are to go, and the queues that are to be deleted."""
    unlabelled = tuple(
        MetadataPatch(
            kinds.NAMESPACE,
            objects.name(namespace),
            {"labels": dict.fromkeys(stale)},
            f"remove the label {', '.join(stale)}",
        )
        for namespace in state.namespaces
        if (stale := _stale_labels(namespace, spec))
    )
    retiring = [queue for name, queue in state.queues.items() if name in spec.retired_queues]
    retiring.sort(key=lambda queue: (-_depth(queue, state.queues), objects.name(queue)))
    retires = {
        objects.name(queue): queue["metadata"]["uid"] for queue in retiring if not objects.is_deleting(queue)
    }
    return replace(step, edits=step.edits + unlabelled, retires=retires)


def rules_after(step: Step, spec: Spec, namespaces: Iterable[Tree]) -> BindingRules:
    """Return the binding's rules as the step will leave them."""
    labels = defaultdict[str, dict[str, str]](dict)
    for namespace in namespaces:
        stale = _stale_labels(namespace, spec)
        labels[objects.name(namespace)] = {
            key: value for key, value in objects.labels(namespace).items() if key not in stale
        }
    for queue in spec.queues:
        for name in queue.namespaces:
            labels[name][QUEUE_LABEL_PREFIX + queue.name] = "true"
    return BindingRules(step.values[BINDING], labels)


def describe_refused(uses: Iterable[QueueUse], rules: BindingRules) -> tuple[str, ...]:
    """Return a line for each namespace and each queue that it may not use, with the pods and workloads that do."""
    found = defaultdict(list)
    for use in uses:
        for queue in rules.refused(use):
            found[use.namespace, queue].append(str(use))
    return tuple(
        f"{namespace} may not use {queue or 'an empty queue name'}: {some(names, MOST_NAMES)}"
        for (namespace, queue), names in sorted(found.items())
    )


def needs_uses(spec: Spec, steps: Mapping[str, Step]) -> bool:
    """Return whether `disruptions` needs to know who uses each queue to judge these steps."""
    step = steps.get(TENANCY)
    return (
        step is not None and step.has_work and (spec.queue_binding is QueueBinding.DENY or bool(step.retires))
    )


def disruptions(
    spec: Spec, state: ClusterState, steps: Mapping[str, Step], tenants: Tenants
) -> Iterator[Disruption]:
    """Yield a disruption if the binding would begin to refuse a workload's pods, and one if a queue is retired."""
    if (step := steps.get(TENANCY)) and step.has_work:
        if spec.queue_binding is QueueBinding.DENY:
            yield from _new_refusals(spec, state, step, tenants)
        yield from _retirement(spec, state, step, tenants)


def _new_refusals(spec: Spec, state: ClusterState, step: Step, tenants: Tenants) -> Iterator[Disruption]:
    before, after = _rules_in_force(step, state), rules_after(step, spec, state.namespaces)
    losing = [
        use
        for use in tenants.queue_uses
        if use.makes_new_pods and after.refused(use) and not (before and before.refused(use))
    ]
    if losing:
        # The digest names no pod, so that it holds still while they come and go. It does name who loses which queue,
        # so that consent left in the inventory does not approve a later loss under the same rules.
        owners = {queue.name: sorted(queue.namespaces) for queue in spec.queues}
        lost = sorted({(use.namespace, queue) for use in losing for queue in after.refused(use)})
        yield Disruption(
            "queue_binding",
            QueueBinding.DENY.value,
            digest(after.values, owners, lost),
            "The queue binding begins to refuse queues that workloads use. Their pods keep running, but new pods "
            "and replacements can be refused.",
            describe_refused(losing, after),
        )


def _rules_in_force(step: Step, state: ClusterState) -> BindingRules | None:
    """Return the rules by which the cluster refuses pods now, or None if it is not known to refuse any."""
    values = step.release.values.get(BINDING) if step.release and step.release.status == "deployed" else None
    is_tampered_with = any(drift.declared["kind"] != kinds.QUEUE.kind for drift in step.drift)
    if not values or values["action"] != QueueBinding.DENY or is_tampered_with:
        return None
    return BindingRules(values, {objects.name(each): objects.labels(each) for each in state.namespaces})


def _retirement(spec: Spec, state: ClusterState, step: Step, tenants: Tenants) -> Iterator[Disruption]:
    labelled = defaultdict(list)
    for namespace in state.namespaces:
        for queue in set(queues_of_namespace(objects.labels(namespace))).intersection(spec.retired_queues):
            labelled[queue].append(objects.name(namespace))
    if not (names := sorted({*step.retires, *labelled})):
        return
    details = []
    for name in names:
        details += [f"{name} is deleted"] * (name in step.retires)
        details += [f"{name} loses its label on {some(labelled[name], MOST_NAMES)}"] if labelled[name] else []
        if waiting := [str(use) for use in tenants.queue_uses if use.is_dormant and name in use.queues]:
            details.append(
                f"{name} is still named by {some(waiting, MOST_NAMES)}, whose next pods will not start"
            )
    theirs = {namespace for each in labelled.values() for namespace in each}
    details += [str(edit) for edit in step.edits if pod_security.is_about_level(edit) and edit.name in theirs]
    yield Disruption(
        "queue_retirement",
        ",".join(names),
        digest(step.retires),
        "Queues are retired. Their namespaces, and all that is in them, stay.",
        tuple(details),
    )


def _stale_labels(namespace: Tree, spec: Spec) -> list[str]:
    """Return the labels of retired queues, and with the binding those of queues that do not list the namespace.

    A queue from a manifest has no list, so its labels are the administrator's.
    """
    gone = set(spec.retired_queues)
    if spec.queue_binding is not QueueBinding.OFF:
        name = objects.name(namespace)
        gone |= {
            queue.name for queue in spec.queues if not queue.is_manifest and name not in queue.namespaces
        }
    return [
        QUEUE_LABEL_PREFIX + queue
        for queue in queues_of_namespace(objects.labels(namespace))
        if queue in gone
    ]


def _depth(queue: Tree, queues: Mapping[str, Tree]) -> int:
    """Return the number of the queue's ancestors."""
    ancestors: list[str] = []
    while (parent := dig(queue, "spec.parentQueue")) in queues and parent not in ancestors:
        ancestors.append(parent)
        queue = queues[parent]
    return len(ancestors)
