"""`aliquot nodes admit` proves the nodes that have the admission taint, and opens those where the proof holds."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from aliquot.cli.output import print_progress, print_result
from aliquot.cluster.facts import Facts
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import InputError
from aliquot.fleet import in_cluster
from aliquot.inventory.loader import load_spec
from aliquot.inventory.variables import spec_of
from aliquot.kube import Cluster, RetryPolicy
from aliquot.launch.processes import interruptible
from aliquot.model import exit_codes
from aliquot.model.spec import Spec
from aliquot.nodes.admitter import admit_nodes
from aliquot.nodes.metrics import AdmissionMetrics, serving
from aliquot.nodes.rules import AdmissionResult, AdmitOptions, exit_code
from aliquot.nodes.watching import AdmissionWatch
from aliquot.suite.options import parse_count
from aliquot.suite.timeouts import Timeouts
from aliquot.util.merge import merge
from aliquot.util.trees import Tree
from aliquot.util.wording import count
from aliquot.util.yamlfiles import read_mappings

FORMAT_VERSION = 1


def run(arguments: Namespace) -> int:
    options = _read_options(arguments)
    with (
        _spec(arguments) as spec,
        Cluster(spec.context, spec.kubeconfig, RetryPolicy(options.timeouts.outage)) as cluster,
        interruptible(),
    ):
        confirm_identity(spec, Facts(cluster))
        if arguments.watch:
            metrics = AdmissionMetrics(spec.name)
            watch = AdmissionWatch(cluster, spec, options, metrics, print_progress)
            # A signal is the only way to end a watch, so it is no error.
            with (
                serving(metrics, arguments.listen) if arguments.listen is not None else nullcontext(),
                suppress(KeyboardInterrupt),
            ):
                watch.run()
            return exit_codes.OK
        results = admit_nodes(cluster, spec, options, print_progress)
    document = {"format_version": FORMAT_VERSION, "cluster": spec.name, "nodes": list(map(_entry, results))}
    print_result(arguments, document, _summary(spec, results))
    return exit_code(results)


def _read_options(arguments: Namespace) -> AdmitOptions:
    if not 0 < arguments.timeout < 10**7:
        raise InputError(f"--timeout {arguments.timeout:g}: write a number of seconds above 0")
    if arguments.listen is not None and not arguments.watch:
        raise InputError("--listen goes with --watch")
    if arguments.json and arguments.watch:
        raise InputError(
            "--watch has no result for --json to print. Read the nodes' conditions, or use --listen."
        )
    return AdmitOptions(
        nodes=tuple(dict.fromkeys(arguments.node)),
        parallel=parse_count("--parallel", str(arguments.parallel)),
        timeout=arguments.timeout,
        timeouts=Timeouts.overridden(arguments.wait),
        condition_only=arguments.condition_only,
    )


@contextmanager
def _spec(arguments: Namespace) -> Iterator[Spec]:
    """Provide the Spec from the inventory or, in a pod, from the variables and the pod's ServiceAccount."""
    if not arguments.variables:
        yield load_spec(arguments.inventory, arguments.cluster)
        return
    variables = merge(*read_mappings(arguments.variables))
    with TemporaryDirectory(prefix="aliquot-") as scratch:
        kubeconfig = Path(scratch, "kubeconfig")
        in_cluster.write_kubeconfig(kubeconfig)
        variables |= {"aliquot_context": in_cluster.CONTEXT, "aliquot_kubeconfig": str(kubeconfig)}
        yield spec_of(arguments.cluster, variables, arguments.variables.absolute().parent)


def _entry(result: AdmissionResult) -> Tree:
    finding = result.finding
    return {
        "node": result.node,
        "outcome": result.outcome,
        "admitted": result.is_open,
        "message": finding.message,
        "next_step": finding.next_step,
        "details": list(finding.details),
    }


def _summary(spec: Spec, results: list[AdmissionResult]) -> str:
    if not results:
        return f"{spec.name}: no node waits for admission"
    admitted = sum(each.is_open for each in results)
    lines = [f"{spec.name}: {admitted} of {count(len(results), 'node')} admitted"]
    for each in results:
        lines += [
            f"{each.outcome} {each.node}",
            *(f"  {line}" for line in (each.text, *each.finding.details)),
        ]
    return "\n".join(lines)
