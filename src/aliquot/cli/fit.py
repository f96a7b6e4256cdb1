"""`aliquot fit` says what would become of a manifest that has not been applied."""

from argparse import Namespace

from aliquot.cli.output import print_result
from aliquot.cli.source import read_source, show
from aliquot.errors import InputError
from aliquot.fit import output
from aliquot.fit.manifests import read_manifest
from aliquot.fit.outcomes import FitRequirement, Prediction
from aliquot.fit.prediction import predict
from aliquot.fit.sources import read_cluster
from aliquot.kube import Cluster
from aliquot.model.spec import Spec
from aliquot.util.masking import concealed
from aliquot.why.dump import write_dump
from aliquot.why.snapshot import Snapshot


def run(arguments: Namespace) -> int:
    if list(map(str, [*arguments.manifests, *(arguments.files or ())])).count("-") > 1:
        raise InputError(
            "standard input can be read only once. Give the manifest, or the cluster, as a file."
        )
    predictions: list[Prediction] = []

    def from_cluster(cluster: Cluster, spec: Spec | None) -> Snapshot:
        # The package that reads kubeconfigs is slow to load, and --from has no use for it.
        from aliquot.kube.kubeconfig import find_context

        context = (
            find_context(spec.context, spec.kubeconfig)
            if spec
            else find_context(arguments.context, arguments.kubeconfig)
        )
        manifest = read_manifest(arguments.manifests, arguments.namespace, context.namespace)
        reading = read_cluster(cluster, manifest, spec)
        predictions.append(predict(manifest, reading.snapshot, reading.answers, reading.kai))
        return reading.snapshot

    source = read_source(arguments, from_cluster)
    if arguments.files:
        predictions.append(predict(read_manifest(arguments.manifests, arguments.namespace), source.snapshot))
    (prediction,) = predictions
    if arguments.json:
        print_result(arguments, output.as_tree(prediction, source.name), "")
    else:
        show(concealed(output.as_text(prediction, source.name)))
    if arguments.save:
        write_dump(source.snapshot, arguments.save)
    return prediction.exit_code(FitRequirement(arguments.require))
