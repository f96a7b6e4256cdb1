"""The one reader of what is installed on a cluster, whoever installed it and under whatever names.

It reads only upstream's own objects, never aliquot's cluster record, so the suite can trust it. Preflight, the
gates, the suite and `aliquot why` all use it.
"""

import builtins
import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Protocol

from aliquot.cluster import listing
from aliquot.cluster.installs import component_of, describe_install, image_version
from aliquot.cluster.pods import controller, has_ended
from aliquot.kube import Cluster, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import KAI_SCHEDULER, Component
from aliquot.upstream import chart_objects, pod_keys
from aliquot.upstream import object_names as names
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

KAI_SERVICES = tuple(name for name in names.KAI_DEPLOYMENTS.values() if name != names.SCALE_ADJUSTER)
SCHEDULER = names.SCHEDULER_DEPLOYMENT.format(shard=names.DEFAULT_SHARD)


class ObjectSource(Protocol):
    """Anything that serves objects as a Cluster does, such as the snapshot of `aliquot why`."""

    def get(self, kind: kinds.Kind, name: str, namespace: str | None = None) -> Tree | None: ...

    def list(self, kind: kinds.Kind, *, metadata_only: bool = False) -> builtins.list[Tree]: ...


class KaiSettings(NamedTuple):
    """The names that KAI's Config can change."""

    namespace: str
    scheduler_name: str
    queue_label: str
    scaling_namespace: str
    reservation_namespace: str
    node_pool_label: str

    @classmethod
    def of(cls, config: Tree | None, namespace: str = names.KAI_NAMESPACE) -> "KaiSettings":
        """Return the settings of a Config, with KAI's defaults and `namespace` for what it leaves out."""
        return cls(
            dig(config, "spec.namespace") or namespace,
            dig(config, "spec.global.schedulerName") or pod_keys.SCHEDULER_NAME,
            dig(config, "spec.global.queueLabelKey") or pod_keys.QUEUE_LABEL,
            dig(config, "spec.nodeScaleAdjuster.args.nodeScaleNamespace") or pod_keys.SCALING_NAMESPACE,
            dig(config, "spec.binder.resourceReservation.namespace") or pod_keys.RESERVATION_NAMESPACE,
            dig(config, "spec.global.nodePoolLabelKey") or pod_keys.SHARD_LABEL,
        )


class InstalledStack:
    """The components that are installed, and their configuration.

    Each property is read when first used and then kept, so make a new InstalledStack to see a change.
    `kai_namespace` is where to look for KAI's services if its Config does not say.
    """

    def __init__(self, cluster: ObjectSource, kai_namespace: str = names.KAI_NAMESPACE) -> None:
        self._source, self._kai_namespace = cluster, kai_namespace

    @cached_property
    def kai_config(self) -> Tree | None:
        return self._source.get(kinds.KAI_CONFIG, names.KAI_CONFIG_NAME)

    @property
    def kai(self) -> KaiSettings:
        return KaiSettings.of(self.kai_config, self._kai_namespace)

    @property
    def mode(self) -> Mode | None:
        """Return the sharing mode that KAI is configured for, or None if it has no Config."""
        return configured_mode(self.kai_config) if self.kai_config else None

    @cached_property
    def fractioning_config(self) -> Tree | None:
        return self._source.get(kinds.FRACTIONING_CONFIG, names.FRACTIONING_CONFIG_NAME)

    @cached_property
    def cluster_policy(self) -> Tree | None:
        """Return the oldest ClusterPolicy, which is the only one that the GPU Operator obeys."""
        policies = self._source.list(kinds.CLUSTER_POLICY)
        return min(policies, key=lambda each: dig(each, "metadata.creationTimestamp", ""), default=None)

    @property
    def has_cdi(self) -> bool:
        """Return whether the GPU Operator offers GPUs as CDI devices."""
        return chart_objects.offers_cdi(self.cluster_policy or {})

    @property
    def runtime_class(self) -> str:
        """Return the name that the GPU Operator gives its RuntimeClass and the runtime's handler."""
        return str(dig(self.cluster_policy, "spec.operator.runtimeClass", names.RUNTIME_CLASS))

    @cached_property
    def every_deployment(self) -> list[Tree]:
        """Return the metadata of every Deployment on the cluster."""
        return self._source.list(kinds.DEPLOYMENT, metadata_only=True)

    @cached_property
    def _main_deployments(self) -> dict[str, list[tuple[str, str]]]:
        """Return the namespace and name of the main Deployment of every copy of each component."""
        found = defaultdict(list)
        for entry in self.every_deployment:
            if (component := component_of(entry)) and not objects.is_deleting(entry):
                found[component].append((objects.namespace(entry), objects.name(entry)))
        return found

    def namespaces(self, component: str) -> set[str]:
        """Return the namespaces in which the component is installed."""
        return {namespace for namespace, _ in self._main_deployments[component]}

    def main_deployments(self, component: str) -> list[Tree]:
        """Return the main Deployment of every copy of the component."""
        return list(filter(None, self._read(self._main_deployments[component]).values()))

    def deployments(self, component: str) -> dict[str, Tree | None]:
        """Return all the component's Deployments by namespace/name, with None for one that is missing."""
        places = list(self._main_deployments[component])
        if places and component == KAI_SCHEDULER:
            places += [(self.kai.namespace, name) for name in (*KAI_SERVICES, SCHEDULER)]
        return self._read(places)

    def kai_service(self, name: str) -> Tree | None:
        """Return one of the Deployments that KAI's operator creates."""
        return self._source.get(kinds.DEPLOYMENT, name, self.kai.namespace)

    def binder_plugins(self) -> dict[str, Tree] | None:
        """Return the arguments of each plugin that KAI's binder runs, or None if its command line does not say."""
        binder = self.kai_service(names.BINDER)
        try:
            plugins = json.loads((binder and argument(binder, names.BINDER_PLUGINS_FLAG)) or "")
        except ValueError:
            return None
        return {name: each.get("arguments", {}) for name, each in plugins.items() if each.get("enabled")}

    def _read(self, places: Iterable[tuple[str, str]]) -> dict[str, Tree | None]:
        return {f"{space}/{name}": self._source.get(kinds.DEPLOYMENT, name, space) for space, name in places}


class ComponentWorkloads:
    """The Deployments, DaemonSets and pods in one component's namespace. Each list is read when first used."""

    def __init__(self, cluster: Cluster, component: Component) -> None:
        self.cluster, self.component = cluster, component

    @cached_property
    def deployments(self) -> dict[str, Tree]:
        return self._by_name(kinds.DEPLOYMENT)

    @cached_property
    def daemon_sets(self) -> dict[str, Tree]:
        return self._by_name(kinds.DAEMON_SET)

    @cached_property
    def pods(self) -> list[Tree]:
        return listing.read_pods(self.cluster, self.component.namespace)

    def main_deployment(self) -> str:
        """Return the name of the component's main Deployment, or of its release if there is none."""
        found = (name for name, each in self.deployments.items() if component_of(each) == self.component.name)
        return next(found, self.component.release)

    def daemon_set(self, suffix: str) -> Tree | None:
        """Return the DaemonSet whose name ends with the suffix."""
        return next((each for name, each in self.daemon_sets.items() if name.endswith(suffix)), None)

    def deployment_pods(self, deployment: Tree) -> list[Tree]:
        """Return the Deployment's pods that have not ended."""
        selector = dig(deployment, "spec.selector.matchLabels", {})
        return [pod for pod in self.pods if objects.matches(pod, selector) and not has_ended(pod)]

    def daemon_pods(self, daemon_set: Tree) -> dict[str, Tree]:
        """Return the DaemonSet's pods by node, including those that are not bound yet."""
        uid = daemon_set["metadata"]["uid"]
        return {_node_of(pod): pod for pod in self.pods if dig(controller(pod), "uid") == uid}

    def _by_name(self, kind: kinds.Kind) -> dict[str, Tree]:
        items = self.cluster.list(kind, self.component.namespace)
        return {objects.name(item): item for item in items if not objects.is_deleting(item)}


def gpu_stack_namespaces(kai: KaiSettings, cluster_policy: Tree | None) -> set[str]:
    """Return the namespaces in which KAI and the GPU Operator run pods of their own that use GPUs."""
    operator = dig(cluster_policy, "status.namespace", names.GPU_OPERATOR_DEPLOYMENT)
    return {operator, kai.reservation_namespace, kai.scaling_namespace}


def configured_mode(kai_config: Tree) -> Mode:
    """Return the sharing mode that KAI's operator derives from its Config."""
    if (named := dig(kai_config, "spec.global.gpuSharingMode")) in tuple(Mode):
        return Mode(named)
    if dig(kai_config, "spec.binder.plugins.hamicore.enabled"):
        return Mode.HAMI_CORE
    return Mode.NON_MEMORY_ENFORCED if dig(kai_config, "spec.admission.gpuSharing") else Mode.DISABLED


def argument(workload: Tree, flag: str) -> str | None:
    """Return the value of a flag of the first container, written as `--flag=value` or as `--flag value`."""
    given = objects.containers(workload)[0].get("args", [])
    words = [part for word in given for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return next((value for name, value in pairwise(words) if name == f"--{flag}"), None)


def running_versions(component: str, deployment: Tree, pods: Iterable[Tree]) -> set[str | None]:
    """Return the versions that the Deployment's pods run, with None for an image named by digest alone.

    A stuck rollout leaves pods of an older version than the template's. The template counts only if no pod runs.
    """
    own = [
        pod
        for pod in pods
        if objects.selects(deployment["spec"]["selector"], pod)
        if dig(pod, "status.phase") == "Running" and not objects.is_deleting(pod)
        if dig(controller(pod), "kind") == "ReplicaSet"
    ]
    labelled = describe_install(component, deployment, None, []).version
    # A mesh may put its own container first in the pods, so the template gives the name.
    main = next((each.get("name") for each in objects.containers(deployment)), None)
    return {image_version(each, main) or labelled for each in own or [deployment]}


def _node_of(daemon_pod: Tree) -> str:
    required = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
    fields = [entry for term in dig(daemon_pod, required, []) for entry in term.get("matchFields", [])]
    return str(dig(daemon_pod, "spec.nodeName") or next((entry["values"][0] for entry in fields), ""))
