"""`aliquot nodes` lists each GPU node of a fleet with its proof, its fractions and its admission."""

import json
from argparse import Namespace
from collections.abc import Iterator

from aliquot.cli.source import show
from aliquot.cluster.node_admission import AdmissionReason
from aliquot.cluster.proofs.coverage import ProofState
from aliquot.fleet.node_states import NOT_APPLICABLE, read_fleet
from aliquot.inventory.loader import Inventory
from aliquot.model import exit_codes
from aliquot.reports.text import one_line, printable
from aliquot.suite.runner.coverage_report import covered_in_words
from aliquot.util import durations
from aliquot.util.trees import Tree
from aliquot.util.wording import columns, count

_HEADINGS = ("NODE", "POOL", "PROOF", "AGE", "FRACTIONS", "ADMISSION", "DETAIL")
_STATE_WORDS: dict[str, str] = {ProofState.NEVER_TESTED: "never tested", NOT_APPLICABLE: "not needed"}


def run(arguments: Namespace) -> int:
    inventory = Inventory(arguments.inventory)
    named = [inventory.spec(name) for name in dict.fromkeys(arguments.clusters)]
    fleet = read_fleet(named or inventory.specs(arguments.limit))
    if arguments.json:
        print(json.dumps(fleet, indent=2))
    else:
        show(printable("\n\n".join("\n".join(_section(each)) for each in fleet["clusters"])))
    return _exit_code(fleet["clusters"])


def _exit_code(clusters: list[Tree]) -> int:
    """Return the exit code. As in the verdict, a stale or untested node counts only through its fractions."""
    if any(_has_failed(node) or node["uncapped"] for each in clusters for node in each["nodes"] or ()):
        return exit_codes.FINDING
    if any(each["problems"] or (each["coverage"] and not each["coverage"]["reached"]) for each in clusters):
        return exit_codes.UNKNOWN
    return exit_codes.OK


def _has_failed(node: Tree) -> bool:
    # A node that gives a pod no GPU fails admission, and leaves no failure of its cap in the record.
    admission, state = node["admission"], node["state"]
    is_outdated = state == ProofState.PROVED and not admission["tainted"]
    return state == ProofState.FAILED or (
        admission["reason"] == AdmissionReason.PROOF_FAILED and not is_outdated
    )


def _section(cluster: Tree) -> Iterator[str]:
    yield f"{cluster['cluster']}: {'could not be read' if cluster['nodes'] is None else _headline(cluster)}"
    for problem in cluster["problems"]:
        yield "  " + one_line(f"{problem['message'].removesuffix('.')}. {problem['next_step']}")
    if cluster["nodes"]:
        yield from columns([_HEADINGS, *map(_row, cluster["nodes"])])
        yield from _next_steps(cluster)


def _headline(cluster: Tree) -> str:
    size = count(len(cluster["nodes"]), "SIMULATED GPU node" if cluster["simulated"] else "GPU node")
    if not (coverage := cluster["coverage"]):
        return f"{size}; {cluster['mode']} caps no memory, so none needs a proof"
    states = ", ".join(
        f"{number} {_STATE_WORDS.get(state, state)}" for state, number in cluster["counts"].items() if number
    )
    return (
        f"{size}{states and f' ({states})'}; {covered_in_words(coverage['covered'], coverage['fractions'])}"
    )


def _row(node: Tree) -> tuple[str, ...]:
    admission, uncovered = node["admission"], len(node["uncovered"])
    if admission["tainted"]:
        state = ": ".join(filter(None, ["closed", admission["reason"]]))
    else:
        state = (
            "open"
            if admission["reason"] in (None, AdmissionReason.PROVED)
            else f"open: {admission['reason']}"
        )
    return (
        node["name"],
        node["pool"] or "-",
        _STATE_WORDS.get(node["state"]) or node["state"],
        "-" if node["age_seconds"] is None else durations.brief(node["age_seconds"]),
        f"{node['fractions']} ({uncovered} not covered)" if uncovered else str(node["fractions"]),
        state,
        one_line("; ".join(_details(node))),
    )


def _details(node: Tree) -> Iterator[str]:
    """Yield what has failed or changed on a node, and what else keeps it from being proved or open."""
    for failure in node["failures"]:
        seen = failure["message"].removeprefix(f"{node['name']}: ").removesuffix(".")
        cause = failure["cause"]
        yield f"{failure['check']}: " + (f"{cause['title']} ({cause['id']})" if cause else seen)
    for each in node["uncapped"]:
        yield f"{each['check']} found {each['pod']} uncapped at {each['since']}"
    for change in node["changes"]:
        yield f"{change['part']} was {change['then'] or 'unreadable'}, is {change['now'] or 'unreadable'}"
    if node["state"] == ProofState.STALE and not node["changes"]:
        yield node["reason"]
    if node["state"] == ProofState.PROVED and node["uncovered"]:
        yield f"{count(len(node['uncovered']), 'fraction')} started before its repair"
    if node["left_out"]:
        yield node["left_out"]
    admission = node["admission"]
    if (
        admission["reason"] not in (None, AdmissionReason.PROVED)
        and admission["message"]
        and not node["failures"]
    ):
        yield admission["message"]


def _next_steps(cluster: Tree) -> Iterator[str]:
    nodes = cluster["nodes"]
    causes = {
        each["cause"]["id"]: each["cause"]
        for node in reversed(nodes)
        for each in node["failures"]
        if each["cause"]
    }
    yield from (f"Fix for {name}: {cause['fix']}" for name, cause in sorted(causes.items()))
    if any(map(_has_failed, nodes)):
        yield "Repair each failed node. Prove it with `aliquot nodes admit` if it is closed, or else `aliquot conform`."
    if any(node["uncapped"] for node in nodes):
        yield "A pod that was found uncapped stays so until it restarts. See `aliquot restart-uncapped`."
    if any(
        node["uncovered"] and node["state"] in (ProofState.STALE, ProofState.NEVER_TESTED) for node in nodes
    ):
        yield "Fractions run on nodes with no valid proof. `aliquot conform --profile smoke` tries every node."
    if any(node["uncovered"] and node["state"] == ProofState.PROVED for node in nodes):
        yield "A cap is set when a container starts, so restart the fractions that started before a repair."
