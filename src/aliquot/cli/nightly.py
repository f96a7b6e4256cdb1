"""`aliquot nightly` tests the cluster that its pod runs in. The CronJob of gpu-conformance runs it."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from aliquot.cli.conform import conclude, conform, draw_usage, push, read_selection
from aliquot.errors import AliquotError
from aliquot.fleet import in_cluster
from aliquot.kube import Cluster
from aliquot.launch.suite import SuiteTarget
from aliquot.reports import folder
from aliquot.reports.pushgateway import Pushgateway
from aliquot.suite.runner.piped_variables import PipedVariables
from aliquot.util.merge import merge
from aliquot.util.yamlfiles import read_mappings


def run(arguments: Namespace) -> int:
    selection, gateway = read_selection(arguments), Pushgateway.named(arguments.pushgateway)
    variables, reports = merge(*read_mappings(arguments.variables)), arguments.report_dir
    with TemporaryDirectory(prefix="aliquot-") as scratch:
        kubeconfig = Path(scratch, "kubeconfig")
        in_cluster.write_kubeconfig(kubeconfig)
        variables |= {"aliquot_context": in_cluster.CONTEXT, "aliquot_kubeconfig": str(kubeconfig)}
        piped = PipedVariables(variables, arguments.variables.absolute().parent)
        target = SuiteTarget(arguments.cluster, None, piped)
        specs = [piped.spec(arguments.cluster)] if arguments.quarantine else []
        with Cluster(in_cluster.CONTEXT, kubeconfig) as cluster, folder.claimed(reports):
            # If this fails the run ends here: to go on would write over the history, and reset its alerts.
            in_cluster.restore_history(cluster, reports)
            fleet, was_interrupted = conform([target], selection, in_cluster.rerun, arguments, 1, specs)
            errors, extent = [], None
            try:
                extent = in_cluster.store_report(cluster, fleet, reports)
            except AliquotError as error:
                errors.append(f"{arguments.cluster}: cannot keep the report on the cluster: {error}")
            errors += push(fleet, gateway)
            # The report is kept twice, so that the night's verdict does not wait for the drawing.
            if extent and not was_interrupted:
                store_again = partial(in_cluster.store_report, cluster, fleet, reports, extent)
                draw_usage(fleet, piped.spec, selection, arguments, store_again)
    return conclude(fleet, errors, arguments)
