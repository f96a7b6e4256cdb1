"""Makes sure that what Helm leaves of a component goes too. A dead webhook would keep refusing pods."""

from collections.abc import Iterator

from aliquot.cluster.stack import InstalledStack
from aliquot.deploy.apply import writes
from aliquot.deploy.gates.diagnosis import await_or_explain
from aliquot.deploy.gates.waiting import UnmetCondition
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import GPU_FRACTIONING, KAI_SCHEDULER
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.chart_objects import OWNER_KINDS
from aliquot.upstream.object_names import FRACTIONING_NAME, MANAGED_BY_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


def await_gone(cluster: Cluster, component: str, namespace: str, seconds: int) -> None:
    """Wait until the workloads and webhooks that the component's operator created are gone."""

    def remaining() -> Iterator[UnmetCondition]:
        candidates = [*cluster.list(kinds.DAEMON_SET, namespace), *cluster.list(kinds.DEPLOYMENT, namespace)]
        if component == KAI_SCHEDULER:
            candidates += [*cluster.list(kinds.MUTATING_WEBHOOKS), *cluster.list(kinds.VALIDATING_WEBHOOKS)]
        for item in candidates:
            owners = {owner["kind"] for owner in dig(item, "metadata.ownerReferences", [])}
            if owners.intersection(OWNER_KINDS[component]):
                yield _still_exists(item)

    if component in OWNER_KINDS:
        await_or_explain(cluster, remaining, seconds, f"{TITLES[component]} does not go away")


def stop_fractioning_daemons(cluster: Cluster, namespace: str, seconds: int) -> None:
    """Delete the fractioning config, and wait for its daemons to stop. An uninstall would leave both behind."""
    config = InstalledStack(cluster).fractioning_config
    if config and not objects.is_deleting(config):
        writes.delete_exactly(cluster, config)

    def remaining() -> Iterator[UnmetCondition]:
        if left := (stack := InstalledStack(cluster)).fractioning_config:
            operators = stack.main_deployments(GPU_FRACTIONING)
            if not any(
                objects.namespace(each) == namespace and each["spec"].get("replicas") for each in operators
            ):
                no_finalizers = {"metadata": {"finalizers": None}}  # No operator is left to remove its own.
                writes.patch_if_present(cluster, kinds.FRACTIONING_CONFIG, objects.name(left), no_finalizers)
            yield _still_exists(left)
        alive = {objects.name(node) for node in cluster.list(kinds.NODE) if objects.holds(node, "Ready")}
        daemons = cluster.list(kinds.POD, namespace, labels=f"{MANAGED_BY_LABEL}={FRACTIONING_NAME}")
        yield from (_still_exists(pod) for pod in daemons if pod["spec"].get("nodeName") in alive)

    await_or_explain(cluster, remaining, seconds, "the fractioning daemons do not stop")


def _still_exists(item: Tree) -> UnmetCondition:
    name = f"{item['kind']} {objects.full_name(item)}"
    return UnmetCondition(
        name, "it to be gone", "that it still exists", suspects=(item,), predicate="still exists"
    )
