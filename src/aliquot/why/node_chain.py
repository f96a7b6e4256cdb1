"""This module follows a node's chain from the driver to the GPUs that it offers, as far as the first broken link."""

from collections.abc import Iterator
from fractions import Fraction

from aliquot.cluster import nodes, pods
from aliquot.kube import kinds
from aliquot.model.finding import Finding
from aliquot.upstream import kube_messages, node_labels
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.upstream.object_names import GPU_CHAIN_PODS
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some
from aliquot.why import fit, selection
from aliquot.why.findings import LONGEST_QUOTE, quote_event, quoted
from aliquot.why.pod_context import PodContext
from aliquot.why.snapshot import ANYWHERE, log_key

MOST_NODES = 3


def expected_gpus(node: Tree) -> int:
    """Return the nvidia.com/gpu that the node would offer if all were healthy and the device plugin saw every card."""
    capacity = int(quantity.parse(dig(node, "status.capacity", {}).get(GPU_RESOURCE, "0")))
    cards = objects.labels(node).get(node_labels.COUNT_LABEL, "")
    is_counted = cards.isdecimal() and not offered_otherwise(node)
    return max(capacity, int(cards) if is_counted else 0, nodes.allocatable_gpus(node))


def offered_otherwise(node: Tree) -> dict[str, Fraction]:
    """Return the slices and MIG devices that the node offers under other names than nvidia.com/gpu."""
    return {
        name: number
        for name, amount in dig(node, "status.allocatable", {}).items()
        if name != GPU_RESOURCE and name.startswith((GPU_RESOURCE, node_labels.MIG_PREFIX))
        if (number := quantity.parse(amount))
    }


def lacks_gpus(node: Tree) -> bool:
    """Return whether a GPU node offers no device, or fewer than it has."""
    if nodes.offers_devices(node):
        return nodes.allocatable_gpus(node) < expected_gpus(node)
    return nodes.is_gpu_node(node) or expected_gpus(node) > 0


def broken_nodes(context: PodContext) -> list[Tree]:
    """Return the first few nodes that lack GPUs, and could take the pod if they had them."""
    lacking = filter(lacks_gpus, context.snapshot.seen(kinds.NODE)) if context.request.wants_gpu else ()
    found = (node for node in lacking if _would_fit_if_whole(context, node))
    return sorted(found, key=objects.name)[:MOST_NODES]


def _would_fit_if_whole(context: PodContext, node: Tree) -> bool:
    if not nodes.offers_devices(node):  # its size and its labels are not known until the chain works
        return not any(each(context, node) for each in (fit.unselected, fit.other_shard, fit.tainted))
    allocatable = node["status"]["allocatable"] | {GPU_RESOURCE: str(expected_gpus(node))}
    return not fit.objections_to(context, node | {"status": node["status"] | {"allocatable": allocatable}})


def chain_pods(context: PodContext, node: Tree) -> Iterator[tuple[str, Tree]]:
    """Yield the node's pods of the driver, the toolkit and the device plugin, lowest first, each with its title."""
    for title, pattern in GPU_CHAIN_PODS.items():
        for pod in context.stack.occupants.get(objects.name(node), []):
            is_daemon = dig(pods.controller(pod), "kind") == "DaemonSet" or "app" in objects.labels(pod)
            if is_daemon and pattern.search(objects.name(pod)):
                yield title, pod


def suspect(context: PodContext, node: Tree) -> tuple[str, Tree] | None:
    """Return the lowest pod of the chain that is not Ready, or else the device plugin's, with its title."""
    chain = list(chain_pods(context, node))
    plugins = (each for each in chain if each[0] == list(GPU_CHAIN_PODS)[-1])
    return next((each for each in chain if pods.trouble(each[1])), None) or next(plugins, None)


def telling_container(pod: Tree) -> str:
    """Return the name of the container whose log shows why a pod of the chain does not do its job."""
    return str((pods.stuck_container(pod) or next(iter(objects.containers(pod)), {})).get("name", ""))


def first_break(context: PodContext, node: Tree) -> Finding | None:
    """Describe the first broken link on a node that lacks GPUs. Return None if its pods were not seen."""
    name, found = objects.name(node), suspect(context, node)
    if found and (trouble := pods.trouble(found[1])):
        title, pod = found
        return Finding(
            f"On {name}, the {title}'s pod {objects.full_name(pod)} is not Ready ({trouble}).",
            f"Repair the {title} there, starting from `{_log_command(pod)}`.",
            details=(*_complaints(context, pod), *_profile(node, pod)),
        )
    offered, capacity = nodes.allocatable_gpus(node), dig(node, "status.capacity", {}).get(GPU_RESOURCE, "0")
    log = f"`{_log_command(found[1])}`" if found else "the device plugin's log"
    evidence = tuple(_complaints(context, found[1])) if found else ()
    is_whole = context.snapshot.is_complete(kinds.POD, ANYWHERE)
    if (unhealthy := int(quantity.parse(capacity)) - offered) > 0 and (found or offered):
        return Finding(
            f"On {name}, the device plugin reports {unhealthy} of {capacity} {GPU_RESOURCE} as unhealthy.",
            f"Look for an Xid in {log}. Reset the GPU or reboot the node, then restart the device plugin.",
            details=evidence,
        )
    if found or offered:
        return Finding(
            f"On {name}, the device plugin offers {offered} of {expected_gpus(node) or 'its'} GPUs.",
            f"Read {log}, and compare it with `nvidia-smi` on the node.",
            details=evidence,
        )
    if not is_whole:
        context.stack.note_unseen(context.snapshot.not_seen_error("Pod", ANYWHERE))
        return None
    return Finding(f"On {name}, no pod of the device plugin was found.", _why_no_plugin(context, node))


def _why_no_plugin(context: PodContext, node: Tree) -> str:
    labels = objects.labels(node)
    keys = (node_labels.DEPLOY_OPERANDS_LABEL, f"{node_labels.DEPLOY_PREFIX}device-plugin")
    if off := [f"{key}={labels[key]}" for key in keys if labels.get(key, "true") != "true"]:
        return f"The label {off[0]} keeps the device plugin off the node. Set it to true."
    if context.snapshot.is_complete(kinds.CLUSTER_POLICY) and not context.installed.cluster_policy:
        return "There is no ClusterPolicy. Install the GPU Operator, which runs the device plugin, with site.yml."
    if taints := dig(node, "spec.taints", []):
        listed = some(map(selection.describe_taint, taints))
        return (
            f"The device plugin and the GPU Operator's other pods must tolerate {listed}: see aliquot_pools."
        )
    return "Read the GPU Operator's log, and the events of the device plugin's DaemonSet."


def _complaints(context: PodContext, pod: Tree) -> Iterator[str]:
    events = context.snapshot.events(pod)
    yield from [quote_event(each) for each in events if each.get("type") == kube_messages.WARNING_EVENT][:2]
    status = pods.stuck_container(pod)
    if words := dig(status, "lastState.terminated.message") or dig(status, "state.waiting.message"):
        yield quoted("Its status", words)
    if lines := context.snapshot.logs.get(log_key(pod, telling_container(pod)), "").strip():
        yield quoted("The end of its log", lines[-LONGEST_QUOTE:])


def _profile(node: Tree, pod: Tree) -> list[str]:
    """Name the node's profile beside a failing device plugin, which cannot start with one that is absent or invalid."""
    profile = objects.labels(node).get(node_labels.PROFILE_LABEL)
    is_plugin = list(GPU_CHAIN_PODS.values())[-1].search(objects.name(pod))
    return (
        [f"The node selects the profile {profile}, which must exist and be valid."]
        if profile and is_plugin
        else []
    )


def _log_command(pod: Tree) -> str:
    container = telling_container(pod)
    return f"kubectl logs -n {objects.namespace(pod)} {objects.name(pod)}{container and ' -c ' + container}"
