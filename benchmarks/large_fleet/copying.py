"""Makes a large cluster's report and usage from a lab's, by repeating all that they say of the busy node."""

import json
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any
from zlib import crc32

from aliquot.util.trees import Tree
from benchmarks.commands import TEAMS
from benchmarks.large_fleet.recording import BUSY_NODE

_UUID_START = re.compile("(?<=GPU-)[0-9a-f]{8}")


def node_names(nodes: int) -> list[str]:
    """Return names as long as those of EKS for the busy nodes. The idle one makes up the number."""
    return [
        f"ip-10-0-{number // 250}-{number % 250}.eu-west-1.compute.internal" for number in range(nodes - 1)
    ]


def large_report(recorded: Tree, cluster: str, names: Sequence[str], days_ago: int = 0) -> Tree:
    """Return the report of a cluster with these busy nodes. A message about the whole cluster stays the lab's."""
    report: Tree = _repeated(recorded, names) | {"cluster": cluster}
    report["scope"] |= dict.fromkeys(("nodes_tested", "nodes_total"), len(names) + 1)
    for key in ("fractions", "covered"):
        report["coverage"][key] = sum(node[key] for node in report["coverage"]["nodes"].values())
    for key in ("started", "finished"):
        report[key] = (datetime.fromisoformat(report[key]) - timedelta(days_ago)).isoformat()
    return report


def large_usage(recorded: Tree, cluster: str, names: Sequence[str]) -> Tree:
    """Return the usage of a cluster with these busy nodes, on which two pods share each of the lab's bookings."""
    (lab,) = recorded["clusters"]
    busy = [card | {"tenants": _halves(card, at)} for at, card in enumerate(_on_busy_node(lab["cards"]))]
    cards = [card for card in lab["cards"] if card["node"] != BUSY_NODE] + _copies(busy, names)
    totals = {key: sum(card[key] for card in cards) for key in lab["totals"].keys() & cards[0].keys()}
    tenants = [tenant for card in cards for tenant in card["tenants"]]
    pods = [pod | {"name": f"{pod['name']}-{half}"} for pod in _on_busy_node(lab["pods"]) for half in "ab"]
    return dict(lab) | {
        "cluster": cluster,
        "totals": lab["totals"] | totals | {"pods": len(tenants), "measured_mib": totals["used_mib"]},
        "cards_needed": {key: number and number * len(names) for key, number in lab["cards_needed"].items()},
        "cards": cards,
        "pods": _copies(pods, names),
        "queues": [_queue(team, [each for each in tenants if each["queue"] == team]) for team in TEAMS],
    }


def _repeated(tree: Any, names: Sequence[str]) -> Any:
    """Return the tree with a copy for each name of every entry and every flat item that is about the busy node."""
    if isinstance(tree, dict):
        copies = dict(_copies([[BUSY_NODE, tree[BUSY_NODE]]], names)) if BUSY_NODE in tree else {}
        return {key: _repeated(value, names) for key, value in tree.items() if key != BUSY_NODE} | copies
    if isinstance(tree, list):
        own = [each for each in tree if _is_flat(each) and BUSY_NODE in json.dumps(each)]
        return [_repeated(each, names) for each in tree if each not in own] + _copies(own, names)
    return tree.replace(BUSY_NODE, names[0]) if isinstance(tree, str) else tree


def _is_flat(item: object) -> bool:
    """Return whether a list's item is a name, or a record of one pod. A sentence or a command is neither."""
    if isinstance(item, dict):
        return "pod" in item and "node" in item
    return isinstance(item, str) and " " not in item


def _copies(items: list[Any], names: Sequence[str]) -> list[Any]:
    """Return the items once for each name, each time with that name for the node and with GPUs of its own."""
    text = json.dumps(items)
    return [
        item
        for name in (names if items else ())
        for item in json.loads(_UUID_START.sub(f"{crc32(name.encode()):08x}", text.replace(BUSY_NODE, name)))
    ]


def _on_busy_node(rows: list[Tree]) -> list[Tree]:
    return [row for row in rows if row["node"] == BUSY_NODE]


def _halves(card: Tree, position: int) -> list[Tree]:
    (tenant,) = card["tenants"]
    halved = {key: tenant[key] // 2 for key in ("booked_mib", "used_mib")}
    return [
        {"pod": f"{tenant['pod']}-{half}", "queue": TEAMS[(position + at) % len(TEAMS)], **halved}
        for at, half in enumerate("ab")
    ]


def _queue(name: str, tenants: list[Tree]) -> Tree:
    sums = {key: sum(each[key] for each in tenants) for key in ("booked_mib", "used_mib")}
    return {"name": name, "pods": len(tenants), **sums, "measured_mib": sums["used_mib"]}
