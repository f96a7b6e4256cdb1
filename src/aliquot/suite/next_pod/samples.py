"""Chooses the pods that stand for a namespace's next fraction."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aliquot.cluster import pods
from aliquot.cluster.admission import fraction_pod
from aliquot.cluster.gpu_requests import container_name
from aliquot.cluster.webhooks import PodWebhook
from aliquot.upstream.pod_keys import FRACTION_ANNOTATION, GROUP_LABEL, MEMORY_ANNOTATION, VISIBLE_DEVICES
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

MOST_WORKLOADS = 5
"""How many of a namespace's workloads are imitated, besides any that the webhooks' selectors treat differently."""

_BY_PORTION, _BY_MEMORY = {FRACTION_ANNOTATION: "0.1"}, {MEMORY_ANNOTATION: "1024"}


class Sample(NamedTuple):
    """A pod for a dry run."""

    described: str
    manifest: Tree


@dataclass(frozen=True)
class Sampler:
    """This holds what the samples of all namespaces have in common, and builds them."""

    image: str
    scheduler_name: str
    webhooks: Sequence[PodWebhook]
    labels: Mapping[str, str]
    """The labels that every sample has."""
    with_sidecar: bool = False
    """Whether one sample has a second container that asks for every GPU, which KAI is meant to prevent."""

    def samples(
        self, namespace: str, labels: Mapping[str, str], fractions: Sequence[Tree]
    ) -> Iterator[Sample]:
        """Yield a new pod with these labels for each way to ask for a fraction, and pods like the namespace's own."""
        for request in (_BY_PORTION, _BY_MEMORY):
            yield Sample(f"a new pod with {next(iter(request))}", self._pod(namespace, request, labels))
        if self.with_sidecar:
            pod = self._pod(namespace, _BY_PORTION, labels)
            sidecar = {"name": "sidecar", "env": [{"name": VISIBLE_DEVICES, "value": "all"}]}
            pod["spec"]["containers"].append(copy.deepcopy(pod["spec"]["containers"][0]) | sidecar)
            yield Sample(f"a new pod whose sidecar sets {VISIBLE_DEVICES}=all", pod)
        for tenant in self._representatives(fractions):
            yield Sample(f"a pod like {objects.name(tenant)}", self.like(tenant))

    def _pod(self, namespace: str, request: Mapping[str, str], labels: Mapping[str, str]) -> Tree:
        pod = fraction_pod(namespace, self.image, request, self.scheduler_name)
        pod["metadata"]["labels"] = {**labels, **self.labels}
        return pod

    def like(self, tenant: Tree) -> Tree:
        """Return a pod with the tenant's labels, owner and image.

        It takes nothing else, since what admission added to the tenant must not make the sample look capped.
        """
        labels = {
            key: value
            for key, value in objects.labels(tenant).items()
            if key.partition("/")[0] != GROUP_LABEL
        }
        is_by_memory = MEMORY_ANNOTATION in objects.annotations(tenant)
        pod = self._pod(objects.namespace(tenant), _BY_MEMORY if is_by_memory else _BY_PORTION, labels)
        if owner := pods.controller(tenant):
            # To block an owner's deletion takes a right over the owner.
            pod["metadata"]["ownerReferences"] = [owner | {"blockOwnerDeletion": False}]
        name = container_name(tenant)
        image = next(
            (each.get("image") for each in pods.every_container(tenant) if each["name"] == name), None
        )
        pod["spec"]["containers"][0]["image"] = image or self.image
        return pod

    def _representatives(self, fractions: Sequence[Tree]) -> list[Tree]:
        """Return the newest pod of the newest workloads, and of each group that the selectors tell apart."""
        newest_first = sorted(
            fractions, key=lambda pod: dig(pod, "metadata.creationTimestamp", ""), reverse=True
        )
        by_workload: dict[object, Tree] = {}
        by_selection: dict[object, Tree] = {}
        for pod in newest_first:
            if len(by_workload) < MOST_WORKLOADS:
                by_workload.setdefault(dig(pods.controller(pod), "uid") or objects.name(pod), pod)
            selection = tuple(
                objects.selects(each.entry.get("objectSelector") or {}, pod) for each in self.webhooks
            )
            by_selection.setdefault(selection, pod)
        return list(
            {objects.name(pod): pod for pod in (*by_workload.values(), *by_selection.values())}.values()
        )
