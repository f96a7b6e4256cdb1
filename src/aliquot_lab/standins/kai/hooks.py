"""The work of the KAI chart's hook Jobs."""

import yaml

from aliquot_lab.kube.client import ApiError
from aliquot_lab.kube.kinds import DEPLOYMENT, KAI_CONFIG
from aliquot_lab.kube.selectors import has_labels
from aliquot_lab.node.container import Container
from aliquot_lab.standins import crds
from aliquot_lab.standins.kai.names import CONFIG_NAME, MANAGED_BY


async def main(container: Container) -> int:
    try:
        match container.argv:
            case ["apply-crds"]:
                for definition in crds.kai(container.version):
                    await container.api.apply(definition)
            case ["apply-config", folder]:
                await container.api.apply(
                    yaml.safe_load((container.mounts[folder] / "config.yaml").read_text())
                )
            case ["migrate-topologies"]:
                container.log("no Kueue Topology CRD, nothing to migrate")
            case ["clean-up"]:
                await _clean_up(container)
            case _:
                container.log(f"unknown command {container.argv}")
                return 127
    except ApiError as error:
        container.log(f"Error from server: {error}")
        return 1
    return 0


async def _clean_up(container: Container) -> None:
    for deployment in container.store.all(DEPLOYMENT, container.namespace):
        if has_labels(deployment, MANAGED_BY):
            await container.api.delete(deployment)
    if config := container.store.get(KAI_CONFIG, CONFIG_NAME):
        await container.api.delete(config)
