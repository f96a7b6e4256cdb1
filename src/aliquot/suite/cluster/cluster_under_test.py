"""The cluster under test: what the inventory declares, and what the checks of one run share."""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from aliquot.cluster import listing
from aliquot.cluster.facts import KAI_CONFIG_NAME
from aliquot.cluster.nodes import PoolNodes, by_pool, card_mib, is_gpu_node, pool_of
from aliquot.cluster.pods import UNFINISHED, groups_of, requests_gpus
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import KAI_SCHEDULER, Pool, PoolKind, Spec
from aliquot.suite.cluster import occupancy
from aliquot.suite.cluster.installed import SCHEDULER, Installed, running_versions
from aliquot.suite.cluster.occupancy import NodeOccupancy
from aliquot.suite.cluster.snapshot import ClusterSnapshot, is_tenant
from aliquot.suite.guarantees import PROMISES
from aliquot.suite.options import Options
from aliquot.suite.pods.workspace import Workspace
from aliquot.upstream.object_names import SCALE_ADJUSTER
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some

_FIRST_WITH_PREEMPTION_DELAY = (0, 17, 0)


class ClusterUnderTest:
    def __init__(self, cluster: Cluster, spec: Spec, options: Options) -> None:
        self.cluster, self.spec, self.options = cluster, spec, options
        self.promise, self.timeouts = PROMISES[spec.mode], options.timeouts
        self.kai_config = cluster.get(kinds.KAI_CONFIG, KAI_CONFIG_NAME)
        self.kai_namespace = dig(self.kai_config, "spec.namespace", spec.components[KAI_SCHEDULER].namespace)
        self.installed = Installed(cluster, self.kai_namespace)
        self.workspace = Workspace(cluster, spec, options.timeouts, self.kai_config)
        self.nodes: dict[str, Tree] = {}
        """Every GPU node that the run has seen, as last seen."""
        self.tested: dict[str, list[Tree]] = {}
        """The nodes on which a probe started, each with the devices on which one ran a kernel."""
        self._roll: ClusterSnapshot | None = ClusterSnapshot(cluster, self.pools(), self.is_selected)

    @property
    def roll(self) -> ClusterSnapshot:
        """It lasts until the nodes are read again, as they are before any check places a pod."""
        roll = self._roll = self._roll or ClusterSnapshot(self.cluster, self.pools(), self.is_selected)
        return roll

    def read_nodes(self) -> list[Tree]:
        """The GPU nodes as they are now. A pool's node counts even if it shows no sign of a GPU."""
        found = [
            node
            for node in listing.read_nodes(self.cluster)
            if is_gpu_node(node) or pool_of(node, self.spec.pools)
        ]
        self._roll = None
        self.nodes.update({objects.name(node): node for node in found})
        return [node for node in found if self.is_selected(objects.name(node))]

    def is_selected(self, node: str) -> bool:
        return not self.options.nodes or node in self.options.nodes

    def pools(self) -> list[PoolNodes]:
        return by_pool(self.spec.pools, self.read_nodes())

    def members_of(self, kind: PoolKind) -> set[str]:
        """The selected nodes in pools of a kind, as last seen."""
        pools = {name: pool_of(node, self.spec.pools) for name, node in self.nodes.items()}
        return {name for name, pool in pools.items() if pool and pool.kind is kind and self.is_selected(name)}

    def why_none_in(self, pools: Collection[Pool]) -> str | None:
        """Why it is no fault that this run has no node in any of these pools, if it has none."""
        if any(
            pool_of(node, self.spec.pools) in pools
            for name, node in self.nodes.items()
            if self.is_selected(name)
        ):
            return None
        names = some(pool.name for pool in pools)
        if self.options.nodes:
            return f"--node names no node of {names}"
        return f"scaled to zero: {names}" if all(pool.autoscaled for pool in pools) else None

    def tenants(self) -> list[Tree]:
        """As they are now."""
        return listing.read_pods(self.cluster, fields=UNFINISHED, only=is_tenant)

    def card_mib(self, node: str) -> int | None:
        return card_mib(self.nodes[node]) if node in self.nodes else None

    def survey(self, node: str) -> NodeOccupancy:
        # Bind requests first: a pod that is bound in between then shows twice and not never.
        requests = self.cluster.list(kinds.BIND_REQUEST)
        pods = self.cluster.list(kinds.POD, fields=f"spec.nodeName={node}")
        return occupancy.survey(self.nodes[node], pods, requests, self.workspace.run_id)

    def survey_all(self) -> dict[str, NodeOccupancy]:
        """Every selected node's room, from one list of pods."""
        pods_on: dict[str, list[Tree]] = defaultdict(list)
        for pod in listing.read_pods(
            self.cluster, fields=UNFINISHED, only=lambda pod: groups_of(pod) or requests_gpus(pod)
        ):
            pods_on[dig(pod, "spec.nodeName", "")].append(pod)
        return {
            objects.name(node): occupancy.survey(node, pods_on[objects.name(node)], [], self.workspace.run_id)
            for node in self.read_nodes()
        }

    @cached_property
    def enforcer_versions(self) -> set[str]:
        """The releases of the mode's enforcer that run. Where no image tag is a version, the inventory's pin."""
        if not (enforcer := self.spec.mode.enforcer):
            return set()
        running = {
            version
            for deployment in filter(None, self.installed.deployments(enforcer).values())
            for version in running_versions(
                enforcer, deployment, self.cluster.list(kinds.POD, objects.namespace(deployment))
            )
            if version and versions.parse(version)
        }
        return running or set(filter(None, [self.spec.components[enforcer].version]))

    @cached_property
    def has_scale_adjuster(self) -> bool:
        return bool(self.cluster.list(kinds.DEPLOYMENT, self.kai_namespace, labels=f"app={SCALE_ADJUSTER}"))

    @cached_property
    def has_preemption_delay(self) -> bool:
        """By the scheduler that really runs. One whose version cannot be told counts as old."""
        scheduler = self.installed.kai_service(SCHEDULER)
        version = scheduler and versions.parse(objects.image_tag(objects.containers(scheduler)[0]["image"]))
        return bool(version and version >= _FIRST_WITH_PREEMPTION_DELAY)
