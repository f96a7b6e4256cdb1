"""The options of the commands that prepare, plan and roll out an install."""

from argparse import SUPPRESS, ArgumentParser
from pathlib import Path

from aliquot.cli.arguments.shared import CLUSTER_HELP, MODES, PROFILES, add_inventory, add_limit, subcommands


def add_init(init: ArgumentParser) -> None:
    init.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="the folder to write in; default: the current one",
    )
    init.add_argument("--context", required=True, help="the cluster's kubeconfig context")
    init.add_argument(
        "--name", help="the cluster's name in the inventory; default: taken from the context's name"
    )


def add_values(values: ArgumentParser) -> None:
    values.add_argument("cluster", metavar="CLUSTER", help=CLUSTER_HELP)
    values.add_argument(
        "component",
        metavar="COMPONENT",
        help="gpu_operator, gpu_fractioning, hami_isolator, kai_scheduler, gpu_pools or tenancy; "
        "or nightly or admission, for the chart gpu-conformance",
    )
    values.add_argument(
        "--with-secrets",
        action="store_true",
        help="for nightly and admission, also print the values that may hold a secret",
    )


def add_plan(plan: ArgumentParser) -> None:
    which = plan.add_mutually_exclusive_group()
    add_limit(which)
    which.add_argument(
        "--cluster",
        action="append",
        default=[],
        metavar="NAME",
        help="use only this cluster of the inventory; may be repeated",
    )
    plan.add_argument(
        "--role",
        action="append",
        default=[],
        help="plan only this role, as ansible-playbook --tags would; may be repeated",
    )
    plan.add_argument("--markdown", action="store_true", help="print the result as Markdown")
    plan.add_argument(
        "--report-dir", type=Path, metavar="DIR", help="also write plan.md and plan.json in this folder"
    )


def add_pins(pins: ArgumentParser, inventory: ArgumentParser) -> None:
    action = subcommands(pins, "action")
    pins.add_argument("--json", action="store_true", help="print the result as JSON")
    as_json = ArgumentParser(add_help=False)  # with no default, which would undo `pins --json list`
    as_json.add_argument("--json", action="store_true", default=SUPPRESS, help="print the result as JSON")
    action("list", as_json)

    compare = action("compare", as_json)
    compare.set_defaults(module="pins.compare")
    compare.add_argument(
        "origin", nargs="?", metavar="FROM", help="the pin set to start from; default: that of --cluster"
    )
    compare.add_argument("target", metavar="TO", help="the pin set to move to, as a name or a path")
    add_inventory(compare)
    compare.add_argument(
        "--cluster", metavar="NAME", help="take this cluster's sharing mode and Helm values into account"
    )
    compare.add_argument(
        "--mode",
        choices=MODES,
        help="the sharing mode before the move; default: the cluster's, or the best that FROM supports",
    )
    compare.add_argument(
        "--to-mode", choices=MODES, help="the sharing mode after the move; default: the same"
    )
    compare.add_argument(
        "--pull", action="store_true", help="pull the charts, and compare all their defaults"
    )

    lock = action("lock", inventory, as_json)
    lock.set_defaults(module="pins.lock")
    lock.add_argument("--cluster", required=True, metavar="NAME", help=CLUSTER_HELP)
    lock.add_argument("--pins", metavar="SET", help="the pin set to lock; default: the cluster's own")
    lock.add_argument("-o", "--output", required=True, type=Path, metavar="FILE", help="the file to write")
    _add_node_os(lock)


def add_mirror(mirror: ArgumentParser) -> None:
    add_limit(mirror)
    _add_node_os(mirror)
    mirror.add_argument(
        "--from-upstream",
        action="store_true",
        help="read the charts from their public registries, not from the mirror",
    )
    form = mirror.add_mutually_exclusive_group()
    form.add_argument("--skopeo", action="store_true", help="print the list for `skopeo sync --src yaml`")
    form.add_argument("--check", action="store_true", help="list what the mirror lacks")


def _add_node_os(command: ArgumentParser) -> None:
    about = "include the driver image for this OS, such as ubuntu24.04; default: those that the GPU nodes run"
    command.add_argument("--node-os", action="append", default=[], metavar="OS", help=about)


def add_rehearse(rehearse: ArgumentParser) -> None:
    rehearse.add_argument("--cluster", required=True, metavar="NAME", help=CLUSTER_HELP)
    rehearse.add_argument(
        "--to", required=True, metavar="SET", help="the pin set to move to, as a name or a path"
    )
    rehearse.add_argument(
        "--mode", choices=MODES, help="the sharing mode to move to; default: the inventory's"
    )
    rehearse.add_argument(
        "--from", dest="origin", metavar="SET", help="the pin set to start from; default: the inventory's"
    )
    rehearse.add_argument(
        "--from-mode", choices=MODES, help="the sharing mode to start from; default: the inventory's"
    )
    rehearse.add_argument(
        "--profile",
        choices=PROFILES,
        default="smoke",
        help="how much of the conformance suite to run each time; default: %(default)s",
    )
    rehearse.add_argument(
        "--report-dir",
        required=True,
        type=Path,
        metavar="DIR",
        help="the folder for the record of the rehearsal",
    )
    rehearse.add_argument(
        "--lab", action="store_true", help="only read the cluster, and rehearse in a simulated one like it"
    )


def add_rollout(rollout: ArgumentParser) -> None:
    add = rollout.add_argument
    add(
        "--report-dir",
        type=Path,
        metavar="DIR",
        help="the folder for the report and the rollout's progress; required, except with --list or --check",
    )
    instead = rollout.add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="only show which clusters are in each wave")
    instead.add_argument("--check", action="store_true", help="only show the plan of every wave")
    add("--soak", metavar="DURATION", help="wait this long after each wave, such as 30m, and test it again")
    add("--pause", action="store_true", help="stop after one wave")
    add(
        "--resume",
        action="store_true",
        help="continue an earlier rollout, without changing the clusters that it finished",
    )
