"""Seeing to it that what Helm leaves of a component goes too. A dead webhook would keep refusing pods."""

from collections.abc import Iterator

from aliquot.cluster.facts import FRACTIONING_CONFIG_NAME
from aliquot.cluster.installs import component_of
from aliquot.deploy.gates.diagnosis import await_or_explain
from aliquot.deploy.gates.waiting import UnmetCondition
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.object_names import FRACTIONING_NAME, MANAGED_BY_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig

_OWNER_KINDS = {
    GPU_OPERATOR: ("ClusterPolicy",),
    GPU_FRACTIONING: ("GpuFractioningConfig",),
    KAI_SCHEDULER: ("Config", "SchedulingShard"),
}
"""Through these each operator owns what it has created."""


def await_gone(cluster: Cluster, component: str, namespace: str, seconds: int) -> None:
    def remaining() -> Iterator[UnmetCondition]:
        candidates = [*cluster.list(kinds.DAEMON_SET, namespace), *cluster.list(kinds.DEPLOYMENT, namespace)]
        if component == KAI_SCHEDULER:
            candidates += [*cluster.list(kinds.MUTATING_WEBHOOKS), *cluster.list(kinds.VALIDATING_WEBHOOKS)]
        for item in candidates:
            owners = {owner["kind"] for owner in dig(item, "metadata.ownerReferences", [])}
            if owners.intersection(_OWNER_KINDS[component]):
                yield UnmetCondition(
                    f"{item['kind']} {objects.full_name(item)}", "it to go", "it", suspects=(item,)
                )

    if component in _OWNER_KINDS:
        await_or_explain(cluster, remaining, seconds, f"{TITLES[component]} does not go away")


def stop_fractioning_daemons(cluster: Cluster, namespace: str, seconds: int) -> None:
    """Before the uninstall, which would leave the config, its finalizer and the privileged daemons behind."""
    config = cluster.get(kinds.FRACTIONING_CONFIG, FRACTIONING_CONFIG_NAME)
    if config and not objects.is_deleting(config):
        cluster.delete(kinds.FRACTIONING_CONFIG, FRACTIONING_CONFIG_NAME, uid=config["metadata"]["uid"])

    def remaining() -> Iterator[UnmetCondition]:
        if cluster.get(kinds.FRACTIONING_CONFIG, FRACTIONING_CONFIG_NAME):
            if _has_fractioning_operator(cluster, namespace):
                yield UnmetCondition(
                    "GpuFractioningConfig default", "it to go", "it waiting for its operator"
                )
            else:
                _drop_finalizer(cluster)
                yield UnmetCondition("GpuFractioningConfig default", "it to go", "no operator to finalize it")
        alive = {objects.name(node) for node in cluster.list(kinds.NODE) if objects.holds(node, "Ready")}
        for pod in cluster.list(kinds.POD, namespace, labels=f"{MANAGED_BY_LABEL}={FRACTIONING_NAME}"):
            if pod["spec"].get("nodeName") in alive:
                yield UnmetCondition(f"pod {objects.full_name(pod)}", "it to go", "it", suspects=(pod,))

    await_or_explain(cluster, remaining, seconds, "the fractioning daemons do not stop")


def _has_fractioning_operator(cluster: Cluster, namespace: str) -> bool:
    deployments = cluster.list(kinds.DEPLOYMENT, namespace)
    return any(component_of(each) == GPU_FRACTIONING and each["spec"].get("replicas") for each in deployments)


def _drop_finalizer(cluster: Cluster) -> None:
    try:
        cluster.patch(kinds.FRACTIONING_CONFIG, FRACTIONING_CONFIG_NAME, {"metadata": {"finalizers": None}})
    except ApiError as error:
        if error.status != 404:
            raise
