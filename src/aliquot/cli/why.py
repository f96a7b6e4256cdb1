"""`aliquot why` says why a GPU pod or workload does not run."""

import json
from argparse import Namespace

from aliquot.cli.source import read_source, show
from aliquot.kube import Cluster
from aliquot.model.spec import KAI_SCHEDULER, Spec
from aliquot.why import output
from aliquot.why.collection import gather
from aliquot.why.diagnosis import diagnose
from aliquot.why.dump import write_dump
from aliquot.why.snapshot import Snapshot
from aliquot.why.target import Target


def run(arguments: Namespace) -> int:
    target = Target.parse(arguments.target)

    def from_cluster(cluster: Cluster, spec: Spec | None) -> Snapshot:
        if spec is None:
            return gather(cluster, target)
        return gather(cluster, target, spec.components[KAI_SCHEDULER].namespace, spec.node_admission_taint)

    source = read_source(arguments, from_cluster)
    if spec := source.spec:
        diagnosis = diagnose(
            source.snapshot, target, spec.pools, spec.pool_policy_exempt, spec.node_admission_taint
        )
    else:
        diagnosis = diagnose(source.snapshot, target)
    if arguments.json:
        print(json.dumps(output.as_tree(diagnosis, source.name), indent=2))
    else:
        show(output.as_text(diagnosis, source.name))
    if arguments.save:
        write_dump(source.snapshot, arguments.save)
    return diagnosis.verdict.exit_code
