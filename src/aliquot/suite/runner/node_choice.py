"""Chooses the nodes that have room for a check, from one list of the cluster's nodes and one of its pods."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from aliquot.errors import ClusterError
from aliquot.suite import node_eligibility
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.cluster.occupancy import NodeOccupancy
from aliquot.suite.declaration import Check, CheckScope, GpuNeed
from aliquot.suite.gpu.card_room import RoomGauge, why_no_room
from aliquot.suite.gpu.node_under_test import NodeUnderTest
from aliquot.suite.gpu.small_fractions import size_for
from aliquot.suite.outcomes import NoFreeGpu, NotApplicable
from aliquot.util.trees import dig
from aliquot.util.wording import some

HAS_LEFT = "it has left the cluster"


@dataclass(frozen=True)
class NodeChoice:
    """These are the nodes on which a check can run now, and the reasons against the others."""

    eligible: dict[str, str]
    """The pool and model of each node that has room, the best node first."""
    fit: frozenset[str]
    """The nodes that could take the check if they had room, whether or not they have."""
    reasons: dict[str, str]
    keep_card_on: frozenset[str]
    """The best node of each pool and model, where later checks can use the card that this one books."""

    @property
    def no_room(self) -> NoFreeGpu:
        """Return the exception for a check that no node is eligible for."""
        detail = some((f"{name}: {why}" for name, why in self.reasons.items()), 5) or "there is no GPU node"
        return NoFreeGpu(f"no free GPU ({detail}).")

    def for_scope(self, scope: CheckScope) -> list[list[str]]:
        """Return lists of nodes. The check is to run on one node of each list."""
        groups = defaultdict(list)
        for name, group in self.eligible.items():
            groups[{CheckScope.ONE_NODE: "", CheckScope.EVERY_NODE: name}.get(scope, group)].append(name)
        return list(groups.values())

    def without(self, names: Collection[str]) -> "NodeChoice":
        others = {name: group for name, group in self.eligible.items() if name not in names}
        return replace(self, eligible=others)


def choose_nodes(cluster: ClusterUnderTest, check: Check, visited: Mapping[str, NodeUnderTest]) -> NodeChoice:
    """Read the cluster and choose. `visited` has the nodes of earlier checks, some of which have kept a card."""
    occupancy = cluster.occupancy_by_node()
    if not (pools := [pool for pool in cluster.spec.pools if pool.kind in check.pool_kinds]):
        raise NotApplicable(
            f"the inventory declares no pool of {'whole GPUs' if check.whole_gpus else 'fractions'}"
        )
    if check.pool_kind and (absence := cluster.why_none_in(pools)):
        raise NotApplicable(absence)

    fit, reasons, ranks = set(), {}, {}
    for name, seen in occupancy.items():
        if reason := node_eligibility.why_unfit(cluster.nodes[name], cluster.spec, check.pool_kinds):
            reasons[name] = reason
            continue
        # A probe could take the admitter's room there, or blame the node for an enforcer that is still starting.
        if (
            node_eligibility.is_being_admitted(cluster.nodes[name], cluster.spec)
            and not cluster.options.nodes
        ):
            reasons[name] = "it is closed, and is being admitted"
            continue
        fit.add(name)
        has_card = name in visited and visited[name].has_card
        idle = seen.free_gpus + (has_card and visited[name].has_whole_card)
        reason, room_mib = (
            (None, 0) if idle else _room_without_idle_card(cluster, check, name, seen, has_card)
        )
        if reason:
            reasons[name] = reason
        else:
            # A stored failure stands until the check passes on that node, so such a node is first. A node that
            # takes no tenants is a poor sample. Then an idle card comes before room beside tenants, and a card
            # that is booked already before a new one.
            has_failed = cluster.proofs.is_recording and cluster.proofs.has_failed(check, cluster.nodes[name])
            most_idle = idle if check.scope is CheckScope.ONE_NODE else bool(idle)
            first = not has_failed, node_eligibility.is_closed(cluster.nodes[name], cluster.spec)
            ranks[name] = *first, -most_idle, not has_card, -idle, -room_mib, len(seen.groups), name
    eligible = {
        name: node_eligibility.pool_and_model(cluster.nodes[name], cluster.spec)
        for name in sorted(ranks, key=ranks.__getitem__)
    }
    best = {group: name for name, group in reversed(eligible.items())}
    return NodeChoice(eligible, frozenset(fit), reasons, frozenset(best.values()))


def why_out_of_reach(cluster: ClusterUnderTest, name: str) -> str | None:
    """Read a node that was chosen earlier, and return why no probe can go there now, or None if none is seen."""
    try:
        node = cluster.read_node(name)
    except ClusterError:
        return None
    # A result is stored under the UID that was listed, so a new Node of the same name has to be chosen anew.
    if not node or dig(node, "metadata.uid") != dig(cluster.nodes[name], "metadata.uid"):
        return HAS_LEFT
    return node_eligibility.why_unreachable(node, cluster.spec)


def _room_without_idle_card(
    cluster: ClusterUnderTest, check: Check, name: str, seen: NodeOccupancy, has_card: bool
) -> tuple[str | None, int]:
    """Return why the check cannot run on the node, or else None and the MiB that its least booked card has."""
    if check.gpu_need is GpuNeed.NOTHING:
        return None, 0
    card_mib = cluster.card_mib(name)
    if check.gpu_need is GpuNeed.IDLE_CARD or not cluster.guarantees.caps_memory or not card_mib:
        return "every GPU is in use", 0
    # Judging each tenant's cap can take a request, so that waits until the check runs on the node.
    gauge = RoomGauge(card_mib, cluster.guarantees, cluster.is_found_uncapped)
    rooms = gauge.rooms(seen)
    reason = None if has_card else why_no_room(rooms, size_for(card_mib, cluster.guarantees).booked_mib)
    return reason, max((room.unbooked_mib for room in rooms.values()), default=0)
