"""KAI's operator: deploys the services that the Config and the shards describe, and reports on them."""

from aliquot_lab.faults import Fault
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import Json, condition, find_condition, holds, is_deleting, name_of, uid_of
from aliquot_lab.node.container import Container
from aliquot_lab.standins import managed, webhooks
from aliquot_lab.standins.kai import names, operands
from aliquot_lab.standins.kai.settings import Settings

OWNED = (
    kinds.DEPLOYMENT,
    kinds.SERVICE,
    kinds.SERVICE_ACCOUNT,
    kinds.MUTATING_WEBHOOKS,
    kinds.VALIDATING_WEBHOOKS,
)


async def main(container: Container) -> None:
    # It looks for other operators' CRDs once. One that comes later is read, but causes no reconcile.
    neighbours = filter(container.store.is_served, (kinds.CLUSTER_POLICY, kinds.FRACTIONING_CONFIG))
    await container.control(
        Operator(container).reconcile,
        [kinds.KAI_CONFIG, kinds.SHARD, *OWNED, *neighbours, container.host.changed],
    )


class Operator:
    """Reconciles KAI's Config and SchedulingShards."""

    def __init__(self, container: Container) -> None:
        self._self, self._api, self._store = container, container.api, container.store
        self._bundles: dict[str, dict[str, str]] = {}

    async def reconcile(self) -> None:
        config = self._store.get(kinds.KAI_CONFIG, names.CONFIG_NAME)
        if not config or is_deleting(config):
            return
        settings = Settings(
            config, next(iter(self._store.all(kinds.CLUSTER_POLICY)), None), self._self.version
        )
        wanted = operands.for_config(settings, await self._certificates(settings))
        if Fault.POD_WEBHOOKS_MISSING in self._self.host.faults:
            wanted = [obj for obj in wanted if not name_of(obj).endswith("-kai-admission")]
        await self._deploy(config, wanted, settings)
        for shard in self._store.all(kinds.SHARD):
            await self._deploy(shard, operands.for_shard(settings, shard))
        if not managed.live(self._self, account := operands.reservation_account(settings)):
            await self._api.create(account)

    async def _certificates(self, settings: Settings) -> dict[str, str]:
        config, namespace = settings.config, settings.namespace
        if uid_of(config) not in self._bundles:
            self._bundles[uid_of(config)] = {
                service: await webhooks.ensure_certificate(
                    self._self, secret, namespace, f"{service}.{namespace}.svc", config
                )
                for service, secret in operands.SECRETS.items()
            }
        return self._bundles[uid_of(config)]

    async def _deploy(self, owner: Json, wanted: list[Json], settings: Settings | None = None) -> None:
        await managed.converge(self._self, owner, wanted, OWNED)
        deployments = [
            managed.live(self._self, obj) for obj in wanted if obj["kind"] == kinds.DEPLOYMENT.name
        ]
        available = all(deployment and _is_available(deployment) for deployment in deployments)
        missing = self._missing_dependency(settings) if settings else ""
        verdicts = {
            "Reconciling": (False, "reconciled", "Reconciliation completed successfully"),
            "Deployed": (True, "deployed", "Resources deployed"),
            "Available": (
                available,
                "available",
                "System available" if available else "System not available",
            ),
            "DependenciesFulfilled": (
                not missing,
                "dependencies_missing" if missing else "dependencies_fulfilled",
                missing or "Dependencies are fulfilled",
            ),
            # Ready mirrors Available, and so ignores a missing dependency.
            "Ready": (
                available,
                "ready" if available else "not_ready",
                "System is ready" if available else "System not ready",
            ),
        }
        seen = {"observedGeneration": owner["metadata"]["generation"]}
        conditions = [condition(owner, kind, *verdict, **seen) for kind, verdict in verdicts.items()]
        await self._api.set_status(owner, {"conditions": conditions})

    def _missing_dependency(self, settings: Settings) -> str:
        if settings.mode != names.NV_FRACTIONS:
            return ""
        fractioning = self._store.get(kinds.FRACTIONING_CONFIG, "default")
        if not fractioning:
            detail = "GpuFractioningConfig not found"
        elif not (ready := find_condition(fractioning, "Ready")):
            detail = "Ready condition not found"
        elif holds(fractioning):
            return ""
        else:
            detail = f"Ready={ready['status']}, reason={ready['reason']}, message={ready['message']}"
        return f"\nGPU-fractioning is missing Gpu Fractioning is not ready. {detail}"


def _is_available(deployment: Json) -> bool:
    updated = managed.count(deployment, "updatedReplicas") == deployment["spec"]["replicas"]
    return updated and holds(deployment, "Available")
