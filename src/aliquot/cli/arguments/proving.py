"""The options of the commands that prove caps, and that act on the result."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

from aliquot.cli.arguments.shared import (
    CLUSTER_HELP,
    OPT_INS,
    PROFILES,
    WAIT_HELP,
    add_inventory,
    add_limit,
    subcommands,
)


def add_conformance(
    command: Callable[..., ArgumentParser], inventory: ArgumentParser, as_json: ArgumentParser
) -> None:
    suite = ArgumentParser(add_help=False)
    add = suite.add_argument
    add(
        "--report-dir",
        required=True,
        type=Path,
        metavar="DIR",
        help="the folder for the report and the history of earlier runs",
    )
    add(
        "--profile",
        choices=PROFILES,
        default="full",
        help="how much to test: read-only starts no pod, smoke adds a short proof, and full adds the rest; "
        "default: %(default)s",
    )
    add(
        "--check",
        action="append",
        default=[],
        metavar="ID",
        help="run only this check, or those that match a pattern such as 'stack.*'; may be repeated",
    )
    add(
        "--skip",
        action="append",
        default=[],
        metavar="ID[=REASON]",
        help="skip this check, or those that match a pattern; may be repeated",
    )
    add("--node", action="append", default=[], metavar="NAME", help="test only this node; may be repeated")
    add(
        "--opt-in",
        action="append",
        default=[],
        metavar="NAMES",
        help=f"also run these riskier kinds of check, separated by commas: any of {OPT_INS}",
    )
    add("--wait", action="append", default=[], metavar="NAME=SECONDS", help=WAIT_HELP)
    add(
        "--parallel",
        type=int,
        metavar="N",
        help="how many nodes of each cluster to test at a time; default: 4",
    )
    add(
        "--max-new-nodes",
        type=int,
        metavar="N",
        help="the most nodes that --opt-in scale-up may ask an autoscaler for; default: 1",
    )
    add(
        "--timeout",
        type=float,
        default=7200,
        metavar="SECONDS",
        help="stop testing a cluster after this long; default: 7200",
    )
    add(
        "--quarantine",
        type=int,
        metavar="PERCENT",
        help="quarantine the nodes that fail, up to this percentage of each pool",
    )
    add(
        "--no-usage",
        action="store_true",
        help="do not read GPU memory use, and leave it out of the HTML report",
    )
    add(
        "--pushgateway",
        metavar="URL",
        help="push the metrics to this Prometheus Pushgateway; default: $ALIQUOT_PUSHGATEWAY",
    )

    conform = command("conform", inventory, suite, as_json)
    which = conform.add_mutually_exclusive_group()
    add_limit(which)
    which.add_argument(
        "--cluster",
        action="append",
        default=[],
        metavar="NAME",
        help="use only this cluster of the inventory; may be repeated",
    )
    conform.add_argument(
        "--forks", type=int, default=4, metavar="N", help="how many clusters to test at a time; default: 4"
    )

    nightly = command("nightly", suite, as_json)
    nightly.add_argument("--cluster", required=True, metavar="NAME", help=CLUSTER_HELP)
    nightly.add_argument(
        "--variables",
        required=True,
        type=Path,
        metavar="FILE",
        help="a YAML file with the cluster's aliquot_* variables",
    )


def add_nodes(nodes: ArgumentParser, inventory: ArgumentParser, as_json: ArgumentParser) -> None:
    nodes.set_defaults(module="nodes_list")
    add_inventory(nodes)
    which = nodes.add_mutually_exclusive_group()
    add_limit(which)
    which.add_argument(
        "--cluster",
        dest="clusters",
        action="append",
        default=[],
        metavar="NAME",
        help="use only this cluster of the inventory; may be repeated",
    )
    add_action = subcommands(nodes, "action")

    def action(name: str, *parents: ArgumentParser) -> ArgumentParser:
        added = add_action(name, *parents, as_json)
        added.set_defaults(module=f"nodes_{name}")
        added.add_argument("--cluster", required=True, metavar="NAME", help=CLUSTER_HELP)
        return added

    admit = action("admit")
    source = admit.add_mutually_exclusive_group()
    add_inventory(admit, source)
    source.add_argument(
        "--variables",
        type=Path,
        metavar="FILE",
        help="in a pod, read the cluster's aliquot_* variables from this file instead of an inventory",
    )
    add = admit.add_argument
    add("--node", action="append", default=[], metavar="NAME", help="test only this node; may be repeated")
    add(
        "--parallel",
        type=int,
        default=8,
        metavar="N",
        help="how many nodes to test at a time; default: %(default)s",
    )
    add("--wait", action="append", default=[], metavar="NAME=SECONDS", help=WAIT_HELP)
    add(
        "--condition-only",
        action="store_true",
        help="only write the result into the node's condition, and leave the taint to another controller",
    )
    add("--listen", metavar="[HOST]:PORT", help="with --watch, serve /metrics and /healthz at this address")
    length = admit.add_mutually_exclusive_group()
    length.add_argument(
        "--watch",
        action="store_true",
        help="keep running and admit nodes as they join; quarantined nodes stay closed",
    )
    length.add_argument(
        "--timeout",
        type=float,
        default=900,
        metavar="SECONDS",
        help="how long to wait for the GPU stack to be ready on a node; default: 900",
    )

    quarantine = action("quarantine", inventory)
    quarantine.add_argument("names", nargs="+", metavar="NODE", help="the nodes to close")
    quarantine.add_argument(
        "--reason", default="", metavar="TEXT", help="the reason to record in each node's condition"
    )


def add_restart_uncapped(restart: ArgumentParser) -> None:
    restart.set_defaults(module="restart_uncapped")
    add = restart.add_argument
    add("--cluster", required=True, metavar="NAME", help=CLUSTER_HELP)
    add(
        "--apply",
        action="store_true",
        help="evict the uncapped pods that a controller will replace with a capped pod",
    )
    add(
        "-n",
        "--namespace",
        action="append",
        default=[],
        metavar="NAME",
        help="look only in this namespace; may be repeated",
    )
    about = (
        "choose only this pod, even if it has no controller or belongs to a Job or a gang; may be repeated"
    )
    add("--pod", action="append", default=[], metavar="NAMESPACE/NAME", help=about)
    add("--at-a-time", type=int, default=3, metavar="N", help="how many pods to evict at a time; default: 3")
    add(
        "--timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="how long a replacement pod may take to become Ready; default: 600",
    )
