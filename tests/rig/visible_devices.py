"""Asks any cluster's admission about pods that set NVIDIA_VISIBLE_DEVICES themselves."""

import json
from dataclasses import dataclass, field

from tests.rig.observations import without_randomness
from tests.rig.pods import HALF, Tenant
from tests.rig.sites import Object, Site

_NAME = "NVIDIA_VISIBLE_DEVICES"
_ALL = {"env": [{"name": _NAME, "value": "all"}]}
_NONE = {"env": [{"name": _NAME, "value": "none"}]}
_FROM_FIELD = {"env": [{"name": _NAME, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]}
_WHOLE_GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}


@dataclass(frozen=True)
class Case:
    """A pod, given by its annotations and by the fields that its containers have beyond name, image and command."""

    request: dict[str, str]
    containers: list[Object]
    init_containers: list[Object] = field(default_factory=list)
    scheduler: str = "kai-scheduler"

    def manifest(self, tenant: Tenant) -> str:
        return tenant.edited(
            "trial",
            self.request,
            containers=[tenant.container(f"main-{n}", **each) for n, each in enumerate(self.containers)],
            initContainers=[
                tenant.container(f"init-{n}", **each) for n, each in enumerate(self.init_containers)
            ],
            schedulerName=self.scheduler,
        )


CASES = {
    "fraction-sets-all": Case(HALF, [_ALL]),
    "sidecar-sets-nothing": Case(HALF, [{}, {}]),
    "sidecar-sets-all": Case(HALF, [{}, _ALL]),
    "sidecar-sets-none": Case(HALF, [{}, _NONE]),
    "sidecar-sets-it-twice": Case(HALF, [{}, {"env": _NONE["env"] + _ALL["env"]}]),
    "sidecar-takes-it-from-a-field": Case(HALF, [{}, _FROM_FIELD]),
    "sidecar-takes-a-configmap": Case(HALF, [{}, {"envFrom": [{"configMapRef": {"name": "settings"}}]}]),
    "init-container-sets-all": Case(HALF, [{}], [_ALL]),
    "fraction-on-the-second-container": Case(HALF | {"gpu-fraction-container-name": "main-1"}, [_ALL, {}]),
    "fraction-on-an-init-container": Case(HALF | {"gpu-fraction-container-name": "init-0"}, [_ALL], [{}]),
    "no-gpu-sets-all": Case({}, [_ALL]),
    "whole-gpu-sets-nothing": Case({}, [_WHOLE_GPU]),
    "whole-gpu-sets-all": Case({}, [_WHOLE_GPU | _ALL]),
    "whole-gpu-sets-none": Case({}, [_WHOLE_GPU | _NONE]),
    "whole-gpu-takes-it-from-a-field": Case({}, [_WHOLE_GPU | _FROM_FIELD]),
    "default-scheduler-sets-all": Case({}, [_ALL], scheduler="default-scheduler"),
}


def observe(site: Site) -> dict[str, object]:
    """Return for each case the refusal, or else each container's variables after a dry run."""
    tenant = Tenant(site, "default")
    return without_randomness({name: _admitted(site, case.manifest(tenant)) for name, case in CASES.items()})


def cards_of_a_greedy_sidecar(site: Site) -> list[str]:
    """Start a fraction whose second container asks for every card, and return the device nodes that it gets."""
    with site.namespace("greedy") as namespace:
        tenant = Tenant(site, namespace)
        tenant.submit(CASES["sidecar-sets-all"].manifest(tenant))
        tenant.running("trial")
        cards = tenant.card_nodes("trial", "main-1")
    site.kubectl("wait", "--for=delete", f"namespace/{namespace}", "--timeout=180s")
    return cards


def _admitted(site: Site, manifest: str) -> object:
    result = site.try_kubectl("create", "--dry-run=server", "--output=json", "--filename=-", stdin=manifest)
    if result.returncode:
        return result.stderr.strip().splitlines()[-1]
    spec = json.loads(result.stdout)["spec"]
    return {each["name"]: each.get("env") for each in spec.get("initContainers", []) + spec["containers"]}
