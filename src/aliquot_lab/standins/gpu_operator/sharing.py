"""Works out how a node's GPUs are divided for the kubelet, as the device plugin and GFD each do."""

from dataclasses import dataclass

import yaml

from aliquot_lab.faults import Fault
from aliquot_lab.kube.kinds import CONFIG_MAP, NODE
from aliquot_lab.kube.objects import dig, labels_of
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.node.container import Container

PROFILE_LABEL = "nvidia.com/device-plugin.config"
MIG_DEVICES, FORCED_REPLICAS = 7, 4


@dataclass(frozen=True)
class Sharing:
    """How a node's GPUs are divided."""

    replicas: int = 1
    mig_devices: int = 0

    @property
    def devices_per_gpu(self) -> int:
        return self.replicas * (self.mig_devices or 1)


def sharing_of(operand: Container) -> Sharing:
    """Return the sharing of the profile that the node's label selects, or else of the default, if any."""
    faults, node = operand.host.faults, operand.store.get(NODE, operand.host.name)
    profiles = operand.store.get(CONFIG_MAP, operand.env.get("CONFIG_MAP", ""), operand.namespace)
    chosen = (labels_of(node) if node else {}).get(PROFILE_LABEL, operand.env.get("DEFAULT_CONFIG", ""))
    profile = yaml.safe_load(dig(profiles, "data", chosen, default=""))
    entries = dig(profile, "sharing", "timeSlicing", "resources", default=[])
    replicas = next((int(entry["replicas"]) for entry in entries if entry["name"] == GPU), 1)
    return Sharing(
        replicas=FORCED_REPLICAS if Fault.TIME_SLICING_ON in faults else replicas,
        mig_devices=MIG_DEVICES if Fault.MIG_ON in faults else 0,
    )
