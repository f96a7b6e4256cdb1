"""What really runs on the cluster, whoever installed it and under whatever names."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

from aliquot.cluster.facts import offers_cdi, oldest_cluster_policy
from aliquot.cluster.installs import component_of, describe_install
from aliquot.cluster.pods import controller
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import KAI_SCHEDULER
from aliquot.upstream.object_names import BINDER, KAI_DEPLOYMENTS, SCALE_ADJUSTER
from aliquot.upstream.pod_keys import SCHEDULER_NAME
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

KAI_SERVICES = tuple(name for name in KAI_DEPLOYMENTS.values() if name != SCALE_ADJUSTER)
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/scheduler/resources_for_shard.go
SCHEDULER = f"{SCHEDULER_NAME}-default"


def argument(workload: Tree, flag: str) -> str | None:
    """A flag of the first container, written as `--flag=value` or as `--flag value`."""
    words = [part for word in objects.containers(workload)[0].get("args", []) for part in _split(word)]
    return next((value for name, value in pairwise(words) if name == f"--{flag}"), None)


def running_versions(component: str, deployment: Tree, pods: Iterable[Tree]) -> set[str | None]:
    """By its own among its namespace's pods, since a rollout may be stuck. None for an image named by digest alone."""
    own = [
        pod
        for pod in pods
        if objects.selects(deployment["spec"]["selector"], pod)
        if dig(pod, "status.phase") == "Running" and not objects.is_deleting(pod)
        if dig(controller(pod), "kind") == "ReplicaSet"
    ]
    labelled = describe_install(component, deployment, None, []).version
    return {
        objects.image_tag(objects.containers(each)[0]["image"]) or labelled for each in own or [deployment]
    }


def _split(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


class Installed:
    def __init__(self, cluster: Cluster, kai_namespace: str) -> None:
        self._cluster, self._kai_namespace = cluster, kai_namespace

    @cached_property
    def _main_deployments(self) -> dict[str, list[Tree]]:
        found = defaultdict(list)
        for entry in self._cluster.list(kinds.DEPLOYMENT, metadata_only=True):
            if (component := component_of(entry)) and not objects.is_deleting(entry):
                found[component].append(entry)
        return found

    def deployments(self, component: str) -> dict[str, Tree | None]:
        """A component's Deployments as namespace/name. None stands for one that should exist and does not."""
        places = [(objects.namespace(each), objects.name(each)) for each in self._main_deployments[component]]
        if places and component == KAI_SCHEDULER:
            places += [(self._kai_namespace, name) for name in (*KAI_SERVICES, SCHEDULER)]
        return {f"{space}/{name}": self._cluster.get(kinds.DEPLOYMENT, name, space) for space, name in places}

    def kai_service(self, name: str) -> Tree | None:
        return self._cluster.get(kinds.DEPLOYMENT, name, self._kai_namespace)

    def namespaces(self, component: str) -> set[str]:
        return {objects.namespace(each) for each in self._main_deployments[component]}

    @cached_property
    def cluster_policy(self) -> Tree | None:
        return oldest_cluster_policy(self._cluster)

    @property
    def has_cdi(self) -> bool:
        return offers_cdi(self.cluster_policy)

    def binder_plugins(self) -> dict[str, Tree] | None:
        """The plugins that the binder runs, each with its arguments. None where its command line does not say."""
        # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/binder/resources.go pkg/apis/kai/v1/binder/binder.go
        binder = self.kai_service(BINDER)
        try:
            plugins = json.loads((binder and argument(binder, "plugins")) or "")
        except ValueError:
            return None
        return {name: each.get("arguments", {}) for name, each in plugins.items() if each.get("enabled")}
