"""`aliquot nodes quarantine` closes nodes to new pods, until `aliquot nodes admit` proves them again."""

import shlex
from argparse import Namespace

from aliquot.cli.output import print_result
from aliquot.cluster import listing, node_closing, pods
from aliquot.cluster.facts import Facts
from aliquot.cluster.node_admission import admission_of
from aliquot.cluster.nodes import is_gpu_node, pool_of
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import InputError
from aliquot.inventory import vault_options
from aliquot.inventory.loader import load_spec
from aliquot.kube import Cluster, kinds
from aliquot.model import exit_codes
from aliquot.model.spec import Spec
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some

FORMAT_VERSION = 1


def run(arguments: Namespace) -> int:
    spec, names = load_spec(arguments.inventory, arguments.cluster), list(dict.fromkeys(arguments.names))
    if not spec.node_admission:
        raise InputError(
            f"{spec.name}: aliquot_node_admission is false, so the stack does not tolerate the taint, and a closed "
            "node could not be proved again. Set it to true and run site.yml, or use `kubectl cordon`."
        )
    with Cluster(spec.context, spec.kubeconfig) as cluster:
        confirm_identity(spec, Facts(cluster))
        if unknown := [name for name in names if not _is_gpu_node(cluster, spec, name)]:
            raise InputError(
                f"{spec.name} has no GPU node named {some(map(repr, unknown))}. No node was closed."
            )
        closed = [_quarantine(cluster, spec, name, arguments.reason) for name in names]
    named = ["-i", str(arguments.inventory)] if arguments.inventory else []
    command = ["aliquot", "nodes", "admit", *named, *vault_options.given(), "--cluster", spec.name]
    command += [word for name in names for word in ("--node", name)]
    lines = [*(_describe(spec, each) for each in closed), f"To open again, run: {shlex.join(command)}"]
    result = {"format_version": FORMAT_VERSION, "cluster": spec.name, "nodes": closed}
    print_result(arguments, result, "\n".join(lines))
    return exit_codes.OK


def _is_gpu_node(cluster: Cluster, spec: Spec, name: str) -> bool:
    node = cluster.get(kinds.NODE, name) if name.strip(".") else None
    return bool(node and (is_gpu_node(node) or pool_of(node, spec.pools)))


def _quarantine(cluster: Cluster, spec: Spec, name: str, why: str) -> Tree:
    node = node_closing.quarantine_node(cluster, name, spec.node_admission_taint, why)
    message = admission_of(node, spec.node_admission_taint).message if node else ""
    tenants = listing.read_pods(cluster, fields=f"spec.nodeName={name},{pods.UNFINISHED}", only=_uses_gpu)
    return {
        "node": name,
        "closed": bool(node),
        "message": message,
        "gpu_pods": list(map(objects.full_name, tenants)),
    }


def _uses_gpu(pod: Tree) -> bool:
    return not pods.is_reservation(pod) and bool(pods.groups_of(pod) or pods.requests_gpus(pod))


def _describe(spec: Spec, closed: Tree) -> str:
    if not closed["closed"]:
        return f"{spec.name}/{closed['node']}: it has left the cluster."
    staying = (
        f" It keeps {count(len(names), 'GPU pod')}: {some(names)}." if (names := closed["gpu_pods"]) else ""
    )
    return f"{spec.name}/{closed['node']}: closed to new pods.{staying}"
