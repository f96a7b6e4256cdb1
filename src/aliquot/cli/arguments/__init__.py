"""The subcommands and options of the `aliquot` command."""

import sys
from argparse import SUPPRESS, Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from aliquot import __version__
from aliquot.model.modes import Mode

DEFAULT_PINS = "2026-12"

_MODES = [mode.value for mode in Mode]
_PROFILES = ("read-only", "smoke", "full")
_OPT_INS = "pending,reclaim,exec,scale-up,kernel-fault"
_NEVER_EMPTY = frozenset(
    (
        "--inventory",
        "--cluster",
        "--context",
        "--kubeconfig",
        "--namespace",
        "--node",
        "--check",
        "--skip",
        "--pod",
    )
)
_LIMIT = "only the clusters that this host pattern selects"


class _CommandParser(ArgumentParser):
    """A parser that accepts `-v`. Its subcommands get this class too, so `-v` can come before or after them."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        about = "show each API request and Helm call on standard error"
        self.add_argument("-v", "--verbose", action="store_true", default=SUPPRESS, help=about)

    def _get_values(self, action: Action, arg_strings: list[str]) -> Any:
        # An unset shell variable must not stand for the default, which is another cluster or a wider scope.
        if _NEVER_EMPTY.intersection(action.option_strings) and not all(map(str.strip, arg_strings)):
            raise ArgumentError(action, "is empty. Give it a value, or leave it out")
        return super()._get_values(action, arg_strings)


class _OneInventory(Action):
    """Keeps the last -i, and says so, since Ansible would read them all."""

    def __call__(
        self, _: ArgumentParser, given: Namespace, path: Any, option_string: str | None = None
    ) -> None:
        if (earlier := getattr(given, self.dest, path)) != path:
            advice = "To read several inventories, name their folder or list them in ANSIBLE_INVENTORY."
            print(
                f"aliquot: warning: only the last -i counts, so {earlier} is not read. {advice}",
                file=sys.stderr,
            )
        setattr(given, self.dest, path)


def parser() -> ArgumentParser:
    """Return the parser of the whole command line."""
    root: ArgumentParser = _CommandParser(
        prog="aliquot",
        description="Install fractional GPU sharing on Kubernetes clusters, and prove that it holds.",
        epilog="Exit codes: 0 all is well, 1 a finding, 2 bad usage or input, 10 it could not tell.",
    )
    root.add_argument("--version", action="version", version=f"aliquot {__version__}")
    root.set_defaults(verbose=False, module=None)  # `module` is set by an action that has one of its own
    root.set_defaults(inventory=None, vault_id=[], vault_password_file=[], ask_vault_password=False)
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *parents: ArgumentParser) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, parents=parents)

    inventory, as_json, folder, stack = (ArgumentParser(add_help=False) for _ in range(4))
    _add_inventory(inventory)
    as_json.add_argument("--json", action="store_true", help="print the result as JSON")
    folder.add_argument("--dir", required=True, type=Path, help="the lab's own folder")
    stack.add_argument("--mode", choices=_MODES, help="default: the best that the pins have")
    stack.add_argument("--pins", default=DEFAULT_PINS, metavar="SET", help="default: %(default)s")

    validate = command(
        "validate", "Report every error and warning in an inventory, offline.", inventory, as_json
    )
    validate.add_argument("--limit", metavar="PATTERN", help=_LIMIT)

    values = command("values", "Print a component's Helm values, offline.", inventory, as_json)
    values.add_argument("cluster", metavar="CLUSTER")
    values.add_argument(
        "component",
        metavar="COMPONENT",
        help="gpu_operator, gpu_fractioning, hami_isolator, kai_scheduler, gpu_pools or tenancy; "
        "or nightly or admission, for the chart gpu-conformance",
    )
    values.add_argument(
        "--with-secrets", action="store_true", help="for nightly and admission: leave no secret out"
    )

    _add_plan(command("plan", "Show what site.yml would do, and save it for a ticket.", inventory, as_json))

    _add_pins(command("pins", "List, compare and lock pin sets."), inventory)

    _add_conformance(command, inventory, as_json)

    _add_nodes(command("nodes", "List, admit and quarantine GPU nodes.", as_json), inventory, as_json)

    rollout = command(
        "rollout", "Run site.yml in waves, with smoke conformance after each.", inventory, as_json
    )
    rollout.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
    _add_rollout(rollout)

    mirror = command(
        "mirror", "List the charts and images that clusters need, or check a mirror.", inventory, as_json
    )
    mirror.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
    _add_node_os(mirror)
    mirror.add_argument(
        "--from-upstream", action="store_true", help="read the charts there, not from the mirror"
    )
    form = mirror.add_mutually_exclusive_group()
    form.add_argument("--skopeo", action="store_true", help="print the list for `skopeo sync --src yaml`")
    form.add_argument("--check", action="store_true", help="say what the mirror lacks")

    init = command("init", "Write a starter inventory.", stack, as_json)
    init.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="default: here")
    init.add_argument("--context", required=True, help="the cluster's kubeconfig context")
    init.add_argument("--name", help="the cluster's name in the inventory; default: from the context")

    _add_rehearse(
        command(
            "rehearse", "Carry out a change under load, go back, and write the record.", inventory, as_json
        )
    )

    _add_restart_uncapped(
        command(
            "restart-uncapped",
            "List the running fractions that have no cap, or restart them.",
            inventory,
            as_json,
        )
    )

    why = command("why", "Say why a GPU pod or workload does not run.", _source(), as_json)
    why.add_argument("target", metavar="TARGET", help="POD, KIND/NAME, NAMESPACE/POD or NAMESPACE/KIND/NAME")
    why.add_argument("name", nargs="?", metavar="NAME", help="after a kind, as in `deployment api`")
    why.add_argument("-n", "--namespace", metavar="NAME", help="default: the context's")
    why.add_argument("--save", type=Path, metavar="FILE", help="keep what was read, redacted, for --from")
    _add_fit(command("fit", "Say what would become of a manifest, before it is applied.", _source(), as_json))
    command("queues", "Print the queue tree with bookings, quota and limit.", _source(), as_json)

    _add_usage(command("usage", "Show GPU memory: there, booked, used and stranded.", inventory, as_json))

    lab = command("lab", "Run a throw-away cluster with simulated GPUs.")
    actions = lab.add_subparsers(dest="action", required=True, metavar="ACTION")
    up = actions.add_parser("up", help="Start an empty cluster.", parents=[folder, stack, as_json])
    up.add_argument("--gpu-nodes", type=int, default=1, metavar="N", help="default: %(default)s")
    up.add_argument("--gpus", type=int, default=2, metavar="N", help="cards in each; default: %(default)s")
    up.add_argument(
        "--helm", type=int, choices=(3, 4), default=4, help="Helm's major version; default: %(default)s"
    )
    up.add_argument(
        "--libvgpu", type=Path, metavar="FILE", help="under HamiCore, cap with this real build of HAMi-core"
    )
    up.add_argument(
        "--node-admission", action="store_true", help="GPU nodes are born with the admission taint"
    )
    up.add_argument("--reword", action="store_true", help="put the stand-ins' free-text messages in ROT13")
    actions.add_parser("down", help="Stop it and discard its state.", parents=[folder, as_json])
    fault = actions.add_parser("fault", help="Break it in a named way, or list the ways.", parents=[as_json])
    fault.add_argument("name", nargs="?", metavar="FAULT", help="without it, the faults are listed")
    fault.add_argument("--dir", type=Path, help="the lab's own folder")
    fault.add_argument("--node", help="break only this node")
    fault.add_argument("--clear", action="store_true", help="undo every fault")

    demo = command("demo", "Start a lab, install the stack, prove it, and stop the lab.", stack, as_json)
    demo.add_argument("--report-dir", type=Path, metavar="DIR", help="keep report.json and its page here")

    completion = command("completion", "Print the script that makes a shell complete aliquot's commands.")
    completion.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell that is to read it")
    return root


def _add_inventory(command: ArgumentParser, alternatives: Any = None) -> None:
    """Add -i and Ansible's vault options. `alternatives` is the group of options that -i excludes, if any.

    Their defaults are the root's, since an action's own would undo an option that was given before it.
    """
    about = "an Ansible inventory; default: that of ANSIBLE_INVENTORY or ansible.cfg"
    (alternatives or command).add_argument(
        "-i", "--inventory", action=_OneInventory, type=Path, default=SUPPRESS, metavar="INV", help=about
    )
    add = partial(command.add_argument, default=SUPPRESS)
    about = "a vault password's file, its script or `prompt`, as for Ansible"
    add("--vault-id", action="append", metavar="[LABEL@]SOURCE", help=about)
    about = "a file that holds a vault password, or a script that prints it"
    add("--vault-password-file", "--vault-pass-file", action="append", metavar="FILE", help=about)
    add(
        "-J", "--ask-vault-password", "--ask-vault-pass", action="store_true", help="ask for a vault password"
    )


def _add_conformance(
    command: Callable[..., ArgumentParser], inventory: ArgumentParser, as_json: ArgumentParser
) -> None:
    suite = ArgumentParser(add_help=False)
    add = suite.add_argument
    add("--report-dir", required=True, type=Path, metavar="DIR", help="it also keeps the history of runs")
    add("--profile", choices=_PROFILES, default="full", help="default: %(default)s")
    add("--check", action="append", default=[], metavar="ID", help="only this check, or those like 'stack.*'")
    add("--skip", action="append", default=[], metavar="ID[=REASON]", help="not this check, or pattern")
    add("--node", action="append", default=[], metavar="NAME", help="only this node")
    add("--opt-in", action="append", default=[], metavar="NAMES", help=f"any of {_OPT_INS}")
    add("--wait", action="append", default=[], metavar="NAME=SECONDS", help="override a deadline")
    add("--parallel", type=int, metavar="N", help="nodes at a time in each cluster; default: 4")
    add("--max-new-nodes", type=int, metavar="N", help="the most that scale-up asks for; default: 1")
    add("--timeout", type=float, default=7200, metavar="SECONDS", help="for each cluster; default: 7200")
    add("--quarantine", type=int, metavar="PERCENT", help="close failed nodes, up to this share of a pool")
    add("--no-usage", action="store_true", help="leave GPU memory use out of the page, and do not read it")
    add("--pushgateway", metavar="URL", help="push the metrics there; default: $ALIQUOT_PUSHGATEWAY")

    conform = command(
        "conform", "Test many clusters at once, and write one report.", inventory, suite, as_json
    )
    which = conform.add_mutually_exclusive_group()
    which.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
    which.add_argument("--cluster", action="append", default=[], metavar="NAME", help="only this cluster")
    conform.add_argument("--forks", type=int, default=4, metavar="N", help="clusters at a time; default: 4")

    nightly = command("nightly", "Test the cluster that this pod runs in. For the CronJob.", suite, as_json)
    nightly.add_argument("--cluster", required=True, metavar="NAME", help="its name in the inventory")
    nightly.add_argument(
        "--variables", required=True, type=Path, metavar="FILE", help="its aliquot_* variables"
    )


def _add_nodes(nodes: ArgumentParser, inventory: ArgumentParser, as_json: ArgumentParser) -> None:
    nodes.set_defaults(module="nodes_list")
    _add_inventory(nodes)
    which = nodes.add_mutually_exclusive_group()
    which.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
    which.add_argument(
        "--cluster", dest="clusters", action="append", default=[], metavar="NAME", help="only this cluster"
    )
    actions = nodes.add_subparsers(dest="action", metavar="ACTION")

    def action(name: str, summary: str, *parents: ArgumentParser) -> ArgumentParser:
        added = actions.add_parser(name, help=summary, description=summary, parents=[*parents, as_json])
        added.set_defaults(module=f"nodes_{name}")
        added.add_argument("--cluster", required=True, metavar="NAME", help="its name in the inventory")
        return added

    admit = action("admit", "Prove each node that has the admission taint, and open it if the proof holds.")
    source = admit.add_mutually_exclusive_group()
    _add_inventory(admit, source)
    source.add_argument(
        "--variables", type=Path, metavar="FILE", help="in a pod: the aliquot_* variables of its own cluster"
    )
    add = admit.add_argument
    add("--node", action="append", default=[], metavar="NAME", help="only this node")
    add("--parallel", type=int, default=8, metavar="N", help="nodes at a time; default: %(default)s")
    add(
        "--wait", action="append", default=[], metavar="NAME=SECONDS", help="override a deadline of the proof"
    )
    add("--condition-only", action="store_true", help="publish the condition, and leave the taint alone")
    add("--listen", metavar="[HOST]:PORT", help="with --watch, serve /metrics and /healthz there")
    length = admit.add_mutually_exclusive_group()
    length.add_argument(
        "--watch", action="store_true", help="keep running, and leave quarantined nodes closed"
    )
    length.add_argument(
        "--timeout",
        type=float,
        default=900,
        metavar="SECONDS",
        help="to wait for a node's stack; default: 900",
    )

    quarantine = action("quarantine", "Close nodes to new pods. It evicts nobody.", inventory)
    quarantine.add_argument("names", nargs="+", metavar="NODE")
    quarantine.add_argument("--reason", default="", metavar="TEXT", help="why, for the node's condition")


def _add_plan(plan: ArgumentParser) -> None:
    which = plan.add_mutually_exclusive_group()
    which.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
    which.add_argument("--cluster", action="append", default=[], metavar="NAME", help="only this cluster")
    plan.add_argument("--role", action="append", default=[], help="only this role, as with --tags")
    plan.add_argument("--markdown", action="store_true", help="print the result as Markdown")
    plan.add_argument("--report-dir", type=Path, metavar="DIR", help="also write plan.md and plan.json there")


def _add_pins(pins: ArgumentParser, inventory: ArgumentParser) -> None:
    actions = pins.add_subparsers(dest="action", metavar="ACTION")
    pins.add_argument("--json", action="store_true", help="print the result as JSON")
    as_json = ArgumentParser(add_help=False)  # with no default, which would undo `pins --json list`
    as_json.add_argument("--json", action="store_true", default=SUPPRESS, help="print the result as JSON")
    actions.add_parser("list", help="Show the shipped sets. This is the default.", parents=[as_json])

    compare = actions.add_parser("compare", help="Judge the way from one set to another.", parents=[as_json])
    compare.set_defaults(module="pins.compare")
    compare.add_argument("origin", nargs="?", metavar="FROM", help="default: the cluster's own set")
    compare.add_argument("target", metavar="TO")
    _add_inventory(compare)
    compare.add_argument("--cluster", metavar="NAME", help="judge with this cluster's mode and values")
    compare.add_argument("--mode", choices=_MODES, help="default: the cluster's, or the best that FROM has")
    compare.add_argument("--to-mode", choices=_MODES, help="the mode afterwards; default: the same")
    compare.add_argument(
        "--pull", action="store_true", help="pull the charts, and compare all their defaults"
    )

    lock = actions.add_parser(
        "lock", help="Write a cluster's set with digests.", parents=[inventory, as_json]
    )
    lock.set_defaults(module="pins.lock")
    lock.add_argument("--cluster", required=True, metavar="NAME")
    lock.add_argument("--pins", metavar="SET", help="default: the cluster's own set")
    lock.add_argument("-o", "--output", required=True, type=Path, metavar="FILE")
    _add_node_os(lock)


def _add_node_os(command: ArgumentParser) -> None:
    about = "a system that needs a driver image, such as ubuntu24.04; default: those of the GPU nodes"
    command.add_argument("--node-os", action="append", default=[], metavar="OS", help=about)


def _add_rehearse(rehearse: ArgumentParser) -> None:
    rehearse.add_argument(
        "--cluster", required=True, metavar="NAME", help="a host with aliquot_rehearsal: true"
    )
    rehearse.add_argument("--to", required=True, metavar="SET", help="the new pins: a set's name, or a path")
    rehearse.add_argument("--mode", choices=_MODES, help="the new mode; default: the inventory's")
    rehearse.add_argument(
        "--from", dest="origin", metavar="SET", help="the old pins; default: the inventory's"
    )
    rehearse.add_argument("--from-mode", choices=_MODES, help="the old mode; default: the inventory's")
    rehearse.add_argument(
        "--profile", choices=_PROFILES, default="smoke", help="of conformance; default: %(default)s"
    )
    rehearse.add_argument(
        "--report-dir", required=True, type=Path, metavar="DIR", help="where the record goes"
    )
    rehearse.add_argument(
        "--lab", action="store_true", help="only read the cluster, and rehearse in a lab like it"
    )


def _add_rollout(rollout: ArgumentParser) -> None:
    add = rollout.add_argument
    add(
        "--report-dir",
        type=Path,
        metavar="DIR",
        help="where the fleet's report and the rollout's progress go",
    )
    instead = rollout.add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="only show the waves")
    instead.add_argument("--check", action="store_true", help="only show the plan of every wave")
    add("--soak", metavar="DURATION", help="wait this long after each wave, such as 30m, and test it again")
    add("--pause", action="store_true", help="stop after one wave")
    add("--resume", action="store_true", help="go on after the clusters that an earlier run has finished")


def _add_usage(usage: ArgumentParser) -> None:
    which = usage.add_mutually_exclusive_group()
    which.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
    which.add_argument("--cluster", action="append", default=[], metavar="NAME", help="only this cluster")
    add = usage.add_argument
    lists = ("card", "queue", "namespace", "pod", "workload")
    add("--by", choices=lists, help="the rows of the table or the CSV; default: queue, and pod for CSV")
    add("--csv", action="store_true", help="print the rows as CSV")
    add("--html", type=Path, metavar="FILE", help="also write a page that draws each card")
    about = "use the peaks that it has stored, and suggest sizes. With no URL: $ALIQUOT_PROMETHEUS"
    add("--prometheus", nargs="?", const="", metavar="URL", help=about)
    about = "only its series with this label; {cluster} stands for the cluster's name, here and in the URL"
    add("--prometheus-label", action="append", default=[], metavar="NAME=VALUE", help=about)
    add("--window", metavar="DURATION", help="how far back to look for peaks; default: 7d")
    add("--headroom", type=int, metavar="PERCENT", help="what a suggestion adds to the peak; default: 20")
    about = "to read all of a cluster's nodes, or for each query; default: 60"
    add("--timeout", type=float, default=60, metavar="SECONDS", help=about)


def _add_restart_uncapped(restart: ArgumentParser) -> None:
    restart.set_defaults(module="restart_uncapped")
    add = restart.add_argument
    add("--cluster", required=True, metavar="NAME", help="a host of the inventory")
    add("--apply", action="store_true", help="evict those that a controller will replace with a capped pod")
    add("-n", "--namespace", action="append", default=[], metavar="NAME", help="only this namespace")
    about = "only this pod, and also if it is a bare pod, a Job's or a gang's"
    add("--pod", action="append", default=[], metavar="NAMESPACE/NAME", help=about)
    add("--at-a-time", type=int, default=3, metavar="N", help="the most evictions at once; default: 3")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for each replacement; default: 600")


def _add_fit(fit: ArgumentParser) -> None:
    add = fit.add_argument
    add(
        "manifests",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="YAML or JSON, a folder, or - for standard input",
    )
    add("-n", "--namespace", metavar="NAME", help="for objects that name none; default: the context's")
    about = "for exit code 0 it must be admitted, run sooner or later, or start now; default: %(default)s"
    add("--require", choices=("admitted", "runs", "now"), default="runs", help=about)
    add("--save", type=Path, metavar="FILE", help="keep what was read of the cluster, redacted, for --from")


def _source() -> ArgumentParser:
    """Return the options that say where a command that only reads gets its objects."""
    source = ArgumentParser(add_help=False)
    one = source.add_mutually_exclusive_group()
    _add_inventory(source, one)
    one.add_argument("--context", help="a kubeconfig context. The current one is never assumed")
    one.add_argument(
        "--from",
        dest="files",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="saved `kubectl get` output, as YAML or JSON: files, folders, or - for standard input",
    )
    source.add_argument("--cluster", metavar="NAME", help="a host of the inventory")
    source.add_argument("--kubeconfig", type=Path, help="with --context; default: the usual lookup")
    return source
