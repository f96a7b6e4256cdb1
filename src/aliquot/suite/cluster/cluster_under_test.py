"""Defines the fixture `cluster`."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from aliquot.cluster import listing
from aliquot.cluster.caps import CapJudge, CapJudgement, RuntimeSettings, judge_pods
from aliquot.cluster.installs import image_version
from aliquot.cluster.nodes import PoolNodes, by_pool, card_mib, is_gpu_node, pool_of
from aliquot.cluster.pods import UNFINISHED, groups_of, requests_gpus
from aliquot.cluster.proofs.coverage import CoverageInputs, ProofCoverage
from aliquot.cluster.proofs.entries import Fingerprint
from aliquot.cluster.proofs.fingerprint import take_fingerprints
from aliquot.cluster.stack import SCHEDULER, InstalledStack, gpu_stack_namespaces, running_versions
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import KAI_SCHEDULER, Pool, PoolKind, Spec
from aliquot.suite.cluster.occupancy import NodeOccupancy, survey
from aliquot.suite.cluster.proof_keeper import ProofKeeper
from aliquot.suite.cluster.snapshot import ClusterSnapshot, is_tenant
from aliquot.suite.cluster.upgrade_watch import UpgradeWatch
from aliquot.suite.guarantees import GUARANTEES
from aliquot.suite.options import Options
from aliquot.suite.pods.workspace import Workspace
from aliquot.upstream.object_names import SCALE_ADJUSTER
from aliquot.upstream.pod_keys import SELECTED_NODE_LABEL
from aliquot.upstream.thresholds import KAI_PREEMPTION_DELAY
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some

_LONGEST_LABEL_VALUE = 63


class ClusterUnderTest:
    """The cluster that the suite checks: its API, what the inventory declares, and what one run's checks share."""

    def __init__(
        self, cluster: Cluster, spec: Spec, options: Options, upgrades: UpgradeWatch | None = None
    ) -> None:
        self.upgrades = upgrades or UpgradeWatch(cluster)
        self.api, self.spec, self.options = cluster, spec, options
        self.guarantees, self.timeouts = GUARANTEES[spec.mode], options.timeouts
        self.installed = InstalledStack(cluster, spec.components[KAI_SCHEDULER].namespace)
        self.kai_config, self.kai_namespace = self.installed.kai_config, self.installed.kai.namespace
        self.workspace = Workspace(cluster, spec, options.timeouts, self.kai_config)
        self.nodes: dict[str, Tree] = {}
        """Every GPU node that the run has seen, as last seen."""
        self.proofs = ProofKeeper(cluster, spec, options, self.nodes)
        self.tested: dict[str, list[Tree]] = {}
        """The nodes on which a probe started, each with the devices that one opened."""
        self.uncapped_pods: set[str] = set()
        """The tenants that this run's checks have found uncapped or over their limits, as namespace/name."""
        self.host_facts: dict[str, dict[str, str]] = {}
        """What this run's checks have read on each node's host, where the inventory has it."""
        self._snapshot: ClusterSnapshot | None = ClusterSnapshot(cluster, self.pools(), self.is_selected)

    @property
    def snapshot(self) -> ClusterSnapshot:
        """Return the shared snapshot. It is dropped when the nodes are read again, as before any pod is placed."""
        snapshot = self._snapshot = self._snapshot or ClusterSnapshot(
            self.api, self.pools(), self.is_selected
        )
        return snapshot

    def read_nodes(self) -> list[Tree]:
        """Read and return the selected GPU nodes. A pool's node counts even if it shows no sign of a GPU."""
        found = [
            node
            for node in listing.read_nodes(self.api)
            if is_gpu_node(node) or pool_of(node, self.spec.pools)
        ]
        self._snapshot = None
        self.nodes.update({objects.name(node): node for node in found})
        return [node for node in found if self.is_selected(objects.name(node))]

    def read_node(self, name: str) -> Tree | None:
        """Read one Node, or return None if it is gone. The chart lets the suite list nodes, but not get one."""
        return next(iter(self.api.list(kinds.NODE, fields=f"metadata.name={name}")), None)

    def is_selected(self, node: str) -> bool:
        """Return whether `--node` names this node, or is not given."""
        return not self.options.nodes or node in self.options.nodes

    def pools(self) -> list[PoolNodes]:
        """Read the nodes, and return the selected ones of each pool."""
        return by_pool(self.spec.pools, self.read_nodes())

    def members_of(self, kind: PoolKind) -> set[str]:
        """Return the names of the selected nodes in pools of a kind, as last seen."""
        pools = {name: pool_of(node, self.spec.pools) for name, node in self.nodes.items()}
        return {name for name, pool in pools.items() if pool and pool.kind is kind and self.is_selected(name)}

    def why_none_in(self, pools: Collection[Pool]) -> str | None:
        """Return why this run rightly has no node in these pools, or None if it has one or should have."""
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
        """Read and return the tenants' pods that have not ended."""
        return listing.read_pods(self.api, fields=UNFINISHED, only=is_tenant)

    @cached_property
    def cap_judge(self) -> CapJudge:
        """Return the judge of caps for the declared mode and pools. It sees the nodes as they were last read."""
        policy = self.installed.cluster_policy
        trusted = {*self.spec.pool_policy_exempt, *gpu_stack_namespaces(self.installed.kai, policy)}
        trusted |= {component.namespace for component in self.spec.stack}
        return CapJudge(self.spec.mode, RuntimeSettings.of(policy), self.nodes, self.spec.pools, trusted)

    def judge_caps(self, pods: Sequence[Tree]) -> list[CapJudgement]:
        """Read the ConfigMaps that the pods' caps depend on, and return each pod's judgement, in their order."""
        return judge_pods(self.api, self.cap_judge, pods)

    def is_found_uncapped(self, pod: Tree) -> bool:
        """Return whether a check has found the tenant uncapped or over its limit, in this run or an earlier one."""
        return objects.full_name(pod) in self.uncapped_pods or self.proofs.has_sighting(pod)

    def card_mib(self, node: str) -> int | None:
        return card_mib(self.nodes[node]) if node in self.nodes else None

    def occupancy(self, node: str) -> NodeOccupancy:
        """Read and return what holds the GPUs of one node."""
        # Bind requests first: a pod that is bound in between then shows twice and not never.
        of_node = f"{SELECTED_NODE_LABEL}={node}" if len(node) <= _LONGEST_LABEL_VALUE else None
        requests = self.api.list(kinds.BIND_REQUEST, labels=of_node)
        pods = self.api.list(kinds.POD, fields=f"spec.nodeName={node}")
        return survey(self.nodes[node], pods, requests, self.workspace.run_id)

    def occupancy_by_node(self) -> dict[str, NodeOccupancy]:
        """Read and return what holds the GPUs of every selected node, from one list of pods."""
        pods_on: dict[str, list[Tree]] = defaultdict(list)
        for pod in listing.read_pods(
            self.api, fields=UNFINISHED, only=lambda pod: groups_of(pod) or requests_gpus(pod)
        ):
            pods_on[dig(pod, "spec.nodeName", "")].append(pod)
        return {
            objects.name(node): survey(node, pods_on[objects.name(node)], [], self.workspace.run_id)
            for node in self.read_nodes()
        }

    def read_fingerprint(self, node: str) -> dict[str, Fingerprint]:
        """Read one node and its pods, and return its fingerprint by its UID, or nothing if the Node is gone."""
        if not (found := self.read_node(node)):
            return {}
        pods = listing.read_pods(self.api, fields=f"spec.nodeName={node}")
        return take_fingerprints([found], pods, self.spec.mode, self.installed.cluster_policy)

    def coverage_inputs(self) -> CoverageInputs:
        """Return the selected nodes, their fingerprints and their fractions. After any probe, they are read anew."""
        # A run with no probe is short, and uses the pods that its other checks have listed.
        nodes = self.read_nodes() if self.proofs.has_begun else self.nodes.values()
        selected = [node for node in nodes if self.is_selected(objects.name(node))]
        snapshot, policy = self.snapshot, self.installed.cluster_policy
        fractions = snapshot.running_fractions
        # The pods of a deleted Node stay Running in the API until the garbage collector comes to them.
        unlisted = {pod["spec"]["nodeName"] for pod in fractions} - set(map(objects.name, selected))
        gone = {name for name in unlisted if not self.read_node(name)}
        fractions = [pod for pod in fractions if pod["spec"]["nodeName"] not in gone]
        return CoverageInputs.of(self.spec, selected, fractions, snapshot.every_pod, policy)

    @cached_property
    def final_coverage(self) -> ProofCoverage:
        """Return the coverage that the verdict and the report give. It is read once, after the last probe."""
        return self.proofs.coverage(self.coverage_inputs())

    @cached_property
    def enforcer_versions(self) -> set[str]:
        """Return the enforcer's versions that run, or the inventory's pin if no image tag is a version."""
        if not (enforcer := self.spec.mode.enforcer):
            return set()
        running = {
            version
            for deployment in self.installed.main_deployments(enforcer)
            for version in running_versions(
                enforcer, deployment, self.api.list(kinds.POD, objects.namespace(deployment))
            )
            if version and versions.parse(version)
        }
        return running or set(filter(None, [self.spec.components[enforcer].version]))

    @cached_property
    def has_scale_adjuster(self) -> bool:
        return bool(self.api.list(kinds.DEPLOYMENT, self.kai_namespace, labels=f"app={SCALE_ADJUSTER}"))

    @cached_property
    def has_preemption_delay(self) -> bool:
        """Return whether the running scheduler has the preemption delay. An unknown version counts as too old."""
        version = image_version(self.installed.kai_service(SCHEDULER))
        return bool(versions.parse(version)) and not versions.below(version, KAI_PREEMPTION_DELAY)
