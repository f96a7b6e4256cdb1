"""The validator's init containers. Each tests one layer and leaves the file that later pods wait for."""

import ctypes
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tests.rig.operands import api
from tests.rig.operands.nvml import Nvml

_VALIDATIONS = Path("/run/nvidia/validations")


def validate() -> None:
    component = os.environ["COMPONENT"]
    {"driver": _driver, "toolkit": _toolkit, "cuda": _cuda, "plugin": _plugin}[component]()
    (_VALIDATIONS / f"{component}-ready").touch()


def _driver() -> None:
    _wait_until((_VALIDATIONS / ".driver-ctr-ready").exists)


def _toolkit() -> None:
    # This container may start before the toolkit is installed; like the real one, it then fails and restarts.
    try:
        print(f"{len(Nvml().gpus())} GPUs are visible")
    except OSError as error:
        sys.exit(f"the toolkit injected no driver: {error}")


def _cuda() -> None:
    """Like the real one, try CUDA in a pod of its own, which stays behind as Succeeded."""
    pods = f"/api/v1/namespaces/{api.own_namespace()}/pods"
    container = {
        "name": "nvidia-cuda-validator",
        "image": os.environ["VALIDATOR_IMAGE"],
        "command": ["cuda-workload"],
        "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}],
    }
    workload = {
        "metadata": {"generateName": "nvidia-cuda-validator-", "labels": {"app": "nvidia-cuda-validator"}},
        "spec": {
            "nodeName": os.environ["NODE_NAME"],
            "restartPolicy": "OnFailure",
            "containers": [container],
        },
    }
    name = api.call("POST", pods, workload)["metadata"]["name"]
    _wait_until(lambda: api.call("GET", f"{pods}/{name}")["status"]["phase"] == "Succeeded")


def use_cuda() -> None:
    if result := ctypes.CDLL("libcuda.so.1").cuInit(0):
        sys.exit(f"cuInit returned CUDA error {result}")


def _plugin() -> None:
    def node_offers_gpus() -> bool:
        node = api.call("GET", f"/api/v1/nodes/{os.environ['NODE_NAME']}")
        return int(node["status"]["capacity"].get("nvidia.com/gpu", 0)) > 0

    _wait_until(node_offers_gpus)


def _wait_until(condition: Callable[[], bool]) -> None:
    while not condition():
        time.sleep(0.5)
