"""The subcommands and options of the `aliquot` command."""

import shutil
import sys
from argparse import SUPPRESS, Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from aliquot import __version__
from aliquot.cli.arguments.descriptions import COMMAND_HELP
from aliquot.model.modes import Mode

DEFAULT_PINS = "2026-12"

_MODES = [mode.value for mode in Mode]
_PROFILES = ("read-only", "smoke", "full")
_OPT_INS = "pending, reclaim, exec, scale-up, kernel-fault"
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
_LIMIT = "use only the clusters that this Ansible host pattern selects"
_CLUSTER = "the cluster's host name in the inventory"
_WAIT = "change one of the suite's deadlines, as in start=600 for a slow image pull; may be repeated"


class _CommandParser(ArgumentParser):
    """A parser that accepts `-v`, and whose help ends with examples and exit codes.

    Its subcommands get this class too, so `-v` can come before or after them.
    """

    def __init__(self, **options: Any) -> None:
        self._help = COMMAND_HELP[options["prog"]]
        super().__init__(description=f"{self._help.summary} {self._help.details}", **options)
        about = "show each API request and Helm call on standard error"
        self.add_argument("-v", "--verbose", action="store_true", default=SUPPRESS, help=about)

    def format_help(self) -> str:
        width = max(shutil.get_terminal_size().columns - 2, 40)
        return super().format_help() + self._help.closing_sections(width)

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
    root: ArgumentParser = _CommandParser(prog="aliquot")
    root.add_argument("--version", action="version", version=f"aliquot {__version__}")
    root.set_defaults(verbose=False, module=None)  # `module` is set by an action that has one of its own
    root.set_defaults(inventory=None, vault_id=[], vault_password_file=[], ask_vault_password=False)
    command = _subcommands(root, "command", required=True)

    inventory, as_json, folder, stack = (ArgumentParser(add_help=False) for _ in range(4))
    _add_inventory(inventory)
    as_json.add_argument("--json", action="store_true", help="print the result as JSON")
    folder.add_argument("--dir", required=True, type=Path, help="the folder that holds the lab")
    stack.add_argument(
        "--mode", choices=_MODES, help="how GPUs are shared; default: the best mode that the pin set supports"
    )
    stack.add_argument(
        "--pins",
        default=DEFAULT_PINS,
        metavar="SET",
        help="the versions to install, as a pin set's name or path; default: %(default)s",
    )

    validate = command("validate", inventory, as_json)
    validate.add_argument("--limit", metavar="PATTERN", help=_LIMIT)

    values = command("values", inventory, as_json)
    values.add_argument("cluster", metavar="CLUSTER", help=_CLUSTER)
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

    _add_plan(command("plan", inventory, as_json))

    _add_pins(command("pins"), inventory)

    _add_conformance(command, inventory, as_json)

    _add_nodes(command("nodes", as_json), inventory, as_json)

    rollout = command("rollout", inventory, as_json)
    rollout.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
    _add_rollout(rollout)

    mirror = command("mirror", inventory, as_json)
    mirror.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
    _add_node_os(mirror)
    mirror.add_argument(
        "--from-upstream",
        action="store_true",
        help="read the charts from their public registries, not from the mirror",
    )
    form = mirror.add_mutually_exclusive_group()
    form.add_argument("--skopeo", action="store_true", help="print the list for `skopeo sync --src yaml`")
    form.add_argument("--check", action="store_true", help="list what the mirror lacks")

    init = command("init", stack, as_json)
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

    _add_rehearse(command("rehearse", inventory, as_json))

    _add_restart_uncapped(command("restart-uncapped", inventory, as_json))

    why = command("why", _source(), as_json)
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
    _add_fit(command("fit", _source(), as_json))
    command("queues", _source(), as_json)

    _add_usage(command("usage", inventory, as_json))

    lab = command("lab")
    action = _subcommands(lab, "action", required=True)
    up = action("up", folder, stack, as_json)
    up.add_argument(
        "--gpu-nodes", type=int, default=1, metavar="N", help="the number of GPU nodes; default: %(default)s"
    )
    up.add_argument(
        "--gpus",
        type=int,
        default=2,
        metavar="N",
        help="the number of GPUs in each of them; default: %(default)s",
    )
    up.add_argument(
        "--helm", type=int, choices=(3, 4), default=4, help="Helm's major version; default: %(default)s"
    )
    up.add_argument(
        "--libvgpu",
        type=Path,
        metavar="FILE",
        help="in the mode HamiCore, enforce limits with this real libvgpu.so instead of a simulated one",
    )
    up.add_argument(
        "--node-admission",
        action="store_true",
        help="start the GPU nodes closed, until `aliquot nodes admit` opens them",
    )
    up.add_argument(
        "--reword",
        action="store_true",
        help="scramble the simulated components' messages with ROT13, to test that nothing depends on their wording",
    )
    action("down", folder, as_json)
    fault = action("fault", as_json)
    fault.add_argument(
        "name", nargs="?", metavar="FAULT", help="the fault to inject; leave it out to list them all"
    )
    fault.add_argument("--dir", type=Path, help="the folder that holds the lab")
    fault.add_argument("--node", help="break only this node")
    fault.add_argument("--clear", action="store_true", help="undo every fault")

    demo = command("demo", stack, as_json)
    demo.add_argument(
        "--report-dir", type=Path, metavar="DIR", help="keep report.json and the HTML report in this folder"
    )

    completion = command("completion")
    completion.add_argument(
        "shell", choices=("bash", "zsh", "fish"), help="the shell to print the script for"
    )
    return root


def _subcommands(
    parent: ArgumentParser, dest: str, *, required: bool = False
) -> Callable[..., ArgumentParser]:
    """Return a function that adds a subcommand to `parent`, given its name and the parsers of its shared options."""
    choices = parent.add_subparsers(dest=dest, required=required, title=f"{dest}s", metavar=dest.upper())

    def add(name: str, *shared: ArgumentParser) -> ArgumentParser:
        prog = f"{parent.prog} {name}"
        return choices.add_parser(name, prog=prog, help=COMMAND_HELP[prog].summary, parents=shared)

    return add


def _add_inventory(command: ArgumentParser, alternatives: Any = None) -> None:
    """Add -i and Ansible's vault options. `alternatives` is the group of options that -i excludes, if any.

    Their defaults are the root's, since an action's own would undo an option that was given before it.
    """
    about = "the Ansible inventory; default: the one that ANSIBLE_INVENTORY or ansible.cfg names"
    (alternatives or command).add_argument(
        "-i", "--inventory", action=_OneInventory, type=Path, default=SUPPRESS, metavar="INV", help=about
    )
    add = partial(command.add_argument, default=SUPPRESS)
    about = "where to get an Ansible Vault password: a file, a script or `prompt`"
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
    add(
        "--report-dir",
        required=True,
        type=Path,
        metavar="DIR",
        help="the folder for the report and the history of earlier runs",
    )
    add(
        "--profile",
        choices=_PROFILES,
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
        help=f"also run these riskier kinds of check, separated by commas: any of {_OPT_INS}",
    )
    add("--wait", action="append", default=[], metavar="NAME=SECONDS", help=_WAIT)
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
    which.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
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
    nightly.add_argument("--cluster", required=True, metavar="NAME", help=_CLUSTER)
    nightly.add_argument(
        "--variables",
        required=True,
        type=Path,
        metavar="FILE",
        help="a YAML file with the cluster's aliquot_* variables",
    )


def _add_nodes(nodes: ArgumentParser, inventory: ArgumentParser, as_json: ArgumentParser) -> None:
    nodes.set_defaults(module="nodes_list")
    _add_inventory(nodes)
    which = nodes.add_mutually_exclusive_group()
    which.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
    which.add_argument(
        "--cluster",
        dest="clusters",
        action="append",
        default=[],
        metavar="NAME",
        help="use only this cluster of the inventory; may be repeated",
    )
    add_action = _subcommands(nodes, "action")

    def action(name: str, *parents: ArgumentParser) -> ArgumentParser:
        added = add_action(name, *parents, as_json)
        added.set_defaults(module=f"nodes_{name}")
        added.add_argument("--cluster", required=True, metavar="NAME", help=_CLUSTER)
        return added

    admit = action("admit")
    source = admit.add_mutually_exclusive_group()
    _add_inventory(admit, source)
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
    add("--wait", action="append", default=[], metavar="NAME=SECONDS", help=_WAIT)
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


def _add_plan(plan: ArgumentParser) -> None:
    which = plan.add_mutually_exclusive_group()
    which.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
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


def _add_pins(pins: ArgumentParser, inventory: ArgumentParser) -> None:
    action = _subcommands(pins, "action")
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
    _add_inventory(compare)
    compare.add_argument(
        "--cluster", metavar="NAME", help="take this cluster's sharing mode and Helm values into account"
    )
    compare.add_argument(
        "--mode",
        choices=_MODES,
        help="the sharing mode before the move; default: the cluster's, or the best that FROM supports",
    )
    compare.add_argument(
        "--to-mode", choices=_MODES, help="the sharing mode after the move; default: the same"
    )
    compare.add_argument(
        "--pull", action="store_true", help="pull the charts, and compare all their defaults"
    )

    lock = action("lock", inventory, as_json)
    lock.set_defaults(module="pins.lock")
    lock.add_argument("--cluster", required=True, metavar="NAME", help=_CLUSTER)
    lock.add_argument("--pins", metavar="SET", help="the pin set to lock; default: the cluster's own")
    lock.add_argument("-o", "--output", required=True, type=Path, metavar="FILE", help="the file to write")
    _add_node_os(lock)


def _add_node_os(command: ArgumentParser) -> None:
    about = "include the driver image for this OS, such as ubuntu24.04; default: those that the GPU nodes run"
    command.add_argument("--node-os", action="append", default=[], metavar="OS", help=about)


def _add_rehearse(rehearse: ArgumentParser) -> None:
    rehearse.add_argument("--cluster", required=True, metavar="NAME", help=_CLUSTER)
    rehearse.add_argument(
        "--to", required=True, metavar="SET", help="the pin set to move to, as a name or a path"
    )
    rehearse.add_argument(
        "--mode", choices=_MODES, help="the sharing mode to move to; default: the inventory's"
    )
    rehearse.add_argument(
        "--from", dest="origin", metavar="SET", help="the pin set to start from; default: the inventory's"
    )
    rehearse.add_argument(
        "--from-mode", choices=_MODES, help="the sharing mode to start from; default: the inventory's"
    )
    rehearse.add_argument(
        "--profile",
        choices=_PROFILES,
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


def _add_rollout(rollout: ArgumentParser) -> None:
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


def _add_usage(usage: ArgumentParser) -> None:
    which = usage.add_mutually_exclusive_group()
    which.add_argument("--limit", metavar="PATTERN", help=_LIMIT)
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


def _add_restart_uncapped(restart: ArgumentParser) -> None:
    restart.set_defaults(module="restart_uncapped")
    add = restart.add_argument
    add("--cluster", required=True, metavar="NAME", help=_CLUSTER)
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


def _add_fit(fit: ArgumentParser) -> None:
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


def _source() -> ArgumentParser:
    """Return the options that say where a command that only reads gets its objects."""
    source = ArgumentParser(add_help=False)
    one = source.add_mutually_exclusive_group()
    _add_inventory(source, one)
    one.add_argument(
        "--context", help="read the cluster of this kubeconfig context; the current context is never assumed"
    )
    one.add_argument(
        "--from",
        dest="files",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="read saved `kubectl get` output, as YAML or JSON: files, folders, or - for standard input",
    )
    source.add_argument("--cluster", metavar="NAME", help=_CLUSTER)
    source.add_argument(
        "--kubeconfig",
        type=Path,
        help="the kubeconfig for --context; default: $KUBECONFIG, then ~/.kube/config",
    )
    return source
