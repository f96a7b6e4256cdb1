"""`aliquot why` says why a GPU pod or workload does not run."""

import json
from argparse import Namespace
from collections.abc import Callable
from functools import partial

from aliquot.cli.source import read_source, show
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.kube.kinds import Kind
from aliquot.model.spec import KAI_SCHEDULER, Spec
from aliquot.util import objects
from aliquot.util.masking import concealed
from aliquot.why import output
from aliquot.why.collection import gather
from aliquot.why.diagnosis import diagnose
from aliquot.why.dump import write_dump
from aliquot.why.snapshot import InventoryFacts, Snapshot
from aliquot.why.target import Target


def run(arguments: Namespace) -> int:
    words = [arguments.target, *filter(None, [arguments.name])]
    readings = partial(Target.readings, words, arguments.namespace)
    target = readings("default")[-1]  # Bad usage is reported before anything is read.

    def from_cluster(cluster: Cluster, spec: Spec | None) -> Snapshot:
        nonlocal target
        # The package that reads kubeconfigs is slow to load, and --from has no use for it.
        from aliquot.kube.kubeconfig import find_context

        if spec is None:
            context = find_context(
                arguments.context, arguments.kubeconfig and arguments.kubeconfig.expanduser()
            )
        else:
            context = find_context(spec.context, spec.kubeconfig)
        target = _choose(readings(context.namespace), partial(_is_on_cluster, cluster))
        if spec is None:
            return gather(cluster, target)
        snapshot = gather(
            cluster, target, spec.components[KAI_SCHEDULER].namespace, spec.node_admission_taint
        )
        snapshot.inventory = InventoryFacts(spec.pools, spec.pool_policy_exempt, spec.node_admission_taint)
        return snapshot

    source = read_source(arguments, from_cluster)
    snapshot = source.snapshot
    if arguments.files:
        target = _choose(readings(_namespace_in(snapshot, target)), partial(_is_in_snapshot, snapshot))
    diagnosis = diagnose(snapshot, target, *snapshot.inventory)
    if arguments.json:
        print(json.dumps(concealed(output.as_tree(diagnosis, source.name)), indent=2))
    else:
        show(concealed(output.as_text(diagnosis, source.name)))
    if arguments.save:
        write_dump(snapshot, arguments.save)
    return diagnosis.verdict.exit_code


def _choose(readings: list[Target], exists: Callable[[Kind, str, str], bool]) -> Target:
    """Return what `ds/trainer` means: a pod in the namespace `ds` if there is or may have been one, or a DaemonSet."""
    if len(readings) == 1:
        return readings[0]
    pod, workload = readings
    if exists(kinds.POD, pod.name, pod.namespace):
        return pod
    is_workload = workload.kind and exists(workload.kind, workload.name, workload.namespace)
    return pod if not is_workload and exists(kinds.NAMESPACE, pod.namespace, "") else workload


def _is_on_cluster(cluster: Cluster, kind: Kind, name: str, namespace: str) -> bool:
    try:
        return cluster.get(kind, name, namespace) is not None
    except ApiError:  # a tenant may not look into other namespaces
        return False


def _is_in_snapshot(snapshot: Snapshot, kind: Kind, name: str, namespace: str) -> bool:
    if kind is kinds.NAMESPACE:
        return name in map(objects.namespace, snapshot)
    return snapshot.peek(kind, name, namespace) is not None


def _namespace_in(snapshot: Snapshot, target: Target) -> str:
    """Return the namespace for a target that names none. Files have no context, so it is the one that has the name."""
    seen = snapshot.seen(target.kind) if target.kind else []
    places = {objects.namespace(each) for each in seen if objects.name(each) == target.name}
    return places.pop() if len(places) == 1 else "default"
