"""The options of the commands that answer questions about tenants' workloads."""

from argparse import ArgumentParser
from pathlib import Path

from aliquot.cli.arguments.shared import add_limit


def add_why(why: ArgumentParser) -> None:
    why.add_argument(
        "target",
        metavar="TARGET",
        help="the pod or workload, as POD, KIND/NAME, NAMESPACE/POD or NAMESPACE/KIND/NAME",
    )
    why.add_argument(
        "name", nargs="?", metavar="NAME", help="the name, if TARGET is only a kind, as in `deployment api`"
    )
    why.add_argument(
        "-n", "--namespace", metavar="NAME", help="the target's namespace; default: that of the context"
    )
    why.add_argument(
        "--save",
        type=Path,
        metavar="FILE",
        help="save the objects that were read, redacted, for use with --from",
    )


def add_fit(fit: ArgumentParser) -> None:
    add = fit.add_argument
    add(
        "manifests",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="the manifests: YAML or JSON files, a folder, or - for standard input",
    )
    add(
        "-n",
        "--namespace",
        metavar="NAME",
        help="the namespace for objects that name none; default: that of the context",
    )
    about = (
        "what exit code 0 requires: the pods are admitted, would run sooner or later, or would start now; "
        "default: %(default)s"
    )
    add("--require", choices=("admitted", "runs", "now"), default="runs", help=about)
    add(
        "--save",
        type=Path,
        metavar="FILE",
        help="save the cluster's objects that were read, redacted, for use with --from",
    )


def add_usage(usage: ArgumentParser) -> None:
    which = usage.add_mutually_exclusive_group()
    add_limit(which)
    which.add_argument(
        "--cluster",
        action="append",
        default=[],
        metavar="NAME",
        help="use only this cluster of the inventory; may be repeated",
    )
    add = usage.add_argument
    lists = ("card", "queue", "namespace", "pod", "workload")
    add(
        "--by",
        choices=lists,
        help="what each row of the table or the CSV stands for; default: queue, and pod for CSV",
    )
    add("--csv", action="store_true", help="print the rows as CSV")
    add("--html", type=Path, metavar="FILE", help="also write an HTML page that draws each GPU")
    about = "read past peaks from this Prometheus, and suggest sizes; with no URL, use $ALIQUOT_PROMETHEUS"
    add("--prometheus", nargs="?", const="", metavar="URL", help=about)
    about = (
        "read only the series with this label; {cluster} stands for the cluster's name, here and in the URL"
    )
    add("--prometheus-label", action="append", default=[], metavar="NAME=VALUE", help=about)
    add("--window", metavar="DURATION", help="how far back to look for peaks; default: 7d")
    add(
        "--headroom",
        type=int,
        metavar="PERCENT",
        help="how much a suggested size adds to the peak; default: 20",
    )
    about = "the time allowed to read all of a cluster's nodes, or for each query; default: 60"
    add("--timeout", type=float, default=60, metavar="SECONDS", help=about)
