"""Tenants' pods for the tests, and what KAI makes of them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from tests.rig.inventory import QUEUE
from tests.rig.sites import Object, Site, wait_for

HALF = {"gpu-fraction": "0.5"}
GROUP_LABEL = "runai-gpu-group"
UUID_ANNOTATION = "run.ai/reserve_for_gpu_index"
CDI_PREFIX = "k8s.device-plugin.nvidia.com/gpu="
_IDLE = ["python3", "-c", "import signal; signal.pause()"]


@dataclass(frozen=True)
class Tenant:
    site: Site
    namespace: str

    def manifest(self, name: str, request: Mapping[str, str], *, gpus: int = 0, queue: str = QUEUE) -> str:
        """A pod that idles. It asks for a fraction with `request`, and for whole GPUs with `gpus`."""
        container = self.container("work", resources={"limits": {"nvidia.com/gpu": gpus}} if gpus else {})
        labels = {"kai.scheduler/queue": queue}
        metadata = {"name": name, "namespace": self.namespace, "labels": labels, "annotations": request}
        spec = {
            "schedulerName": "kai-scheduler",
            "terminationGracePeriodSeconds": 1,
            "containers": [container],
        }
        return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    def edited(self, name: str, request: Mapping[str, str], **spec: object) -> str:
        """Return the manifest of an idling pod in which these fields of the spec are replaced."""
        pod = json.loads(self.manifest(name, request))
        return json.dumps(pod | {"spec": pod["spec"] | spec})

    def container(self, name: str, **fields: object) -> Object:
        """Return a container that idles, unless `fields` give it another command."""
        image = f"{self.site.variables['aliquot_registry']}/library/python:3.13-slim"
        return {"name": name, "image": image, "command": _IDLE, **fields}

    def submit(self, *manifests: str) -> None:
        self.site.kubectl("create", "--filename=-", stdin="\n".join(manifests))

    def refusal(self, request: Mapping[str, str], gpus: int = 0) -> str | None:
        """What admission says against this request, or None if it lets the pod in."""
        manifest = self.manifest("trial", request, gpus=gpus)
        result = self.site.try_kubectl("create", "--dry-run=server", "--filename=-", stdin=manifest)
        return result.stderr.strip() if result.returncode else None

    def get(self, kind: str, name: str) -> Object:
        return self.site.get(kind, name, "-n", self.namespace)

    def running(self, name: str) -> Object:
        return self._await(name, "Ready", "True")

    def unschedulable(self, name: str) -> Object:
        return self._await(name, "PodScheduled", "False")

    def reservations(self, pod: Object) -> list[Object]:
        selector = f"--selector={GROUP_LABEL}={pod['metadata']['labels'][GROUP_LABEL]}"
        return self.site.items("pods", "-n", "kai-resource-reservation", selector)

    def device(self, pod: Object) -> str:
        """Return the CDI name of the device that the binder gave a fraction pod, from its ConfigMap."""
        name = f"{pod['metadata']['annotations']['runai/shared-gpu-configmap']}-0"
        return str(self.get("configmap", name)["data"]["NVIDIA_VISIBLE_DEVICES"])

    def cards_inside(self, name: str) -> list[str]:
        """Return the UUIDs that NVML shows inside a running pod."""
        query = ("nvidia-smi", "--query-gpu=uuid,memory.total", "--format=csv,noheader,nounits")
        lines = self.site.kubectl("exec", "-n", self.namespace, name, "--", *query).splitlines()
        return [line.split(",")[0] for line in lines]

    def card_nodes(self, name: str, container: str = "work") -> list[str]:
        """Return the device nodes of the cards that a running container has."""
        nodes = self.site.kubectl("exec", "-n", self.namespace, name, "-c", container, "--", "ls", "/dev")
        return [node for node in nodes.split() if node.removeprefix("nvidia").isdecimal()]

    def _await(self, name: str, condition: str, status: str) -> Object:
        def pod_once_it_holds() -> Object | None:
            pod = self.get("pod", name)
            states = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
            return pod if states.get(condition) == status else None

        return wait_for(f"{self.site.name}: pod {name} to have {condition}={status}", pod_once_it_holds)
