"""`aliquot restart-uncapped` lists the running fractions that have no cap, and with `--apply` restarts them."""

import json
from argparse import Namespace

from aliquot.cli.output import print_progress
from aliquot.cli.source import show
from aliquot.cluster.facts import Facts
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import InputError, RefusedError
from aliquot.inventory.loader import load_spec
from aliquot.kube import Cluster
from aliquot.launch.processes import interruptible
from aliquot.restarts.evictions import Restarter
from aliquot.restarts.run import as_text, as_tree, plan_restarts
from aliquot.restarts.view import RestartView


def run(arguments: Namespace) -> int:
    if arguments.at_a_time < 1:
        raise InputError(f"--at-a-time {arguments.at_a_time}: write a whole number above 0")
    if not 0 < arguments.timeout < 10**6:
        raise InputError(f"--timeout {arguments.timeout:g}: write a number of seconds above 0")
    spec = load_spec(arguments.inventory, arguments.cluster)
    with Cluster(spec.context, spec.kubeconfig) as cluster:
        try:
            confirm_identity(spec, Facts(cluster))
        except RefusedError as error:
            raise InputError(str(error)) from None
        result = plan_restarts(RestartView(cluster, spec), arguments.namespace, arguments.pod)
        if arguments.apply:
            with interruptible():
                Restarter(
                    cluster,
                    spec,
                    result,
                    arguments.pod,
                    arguments.at_a_time,
                    arguments.timeout,
                    print_progress,
                ).run()
    if arguments.json:
        print(json.dumps(as_tree(result, is_applied=arguments.apply), indent=2))
    else:
        show(as_text(result, is_applied=arguments.apply))
    return result.exit_code
