"""Offers NVML's cards to the kubelet as nvidia.com/gpu, and names them in NVIDIA_VISIBLE_DEVICES."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped]

from tests.rig.operands.nvml import Nvml
from tests.rig.operands.protobuf import field, values

_SOCKETS = Path("/var/lib/kubelet/device-plugins")
_ENDPOINT = "nvidia-gpu.sock"


def serve() -> None:
    devices = b"".join(field(1, field(1, gpu.uuid) + field(2, "Healthy")) for gpu in Nvml().gpus())

    def list_and_watch(request: bytes, context: Any) -> Iterator[bytes]:
        closed = threading.Event()
        context.add_callback(closed.set)
        yield devices
        closed.wait()

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(_allocate),
    }
    service = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(4), handlers=[service])
    server.add_insecure_port(f"unix://{_SOCKETS / _ENDPOINT}")
    server.start()
    try:
        _register()
        server.wait_for_termination()
    finally:
        server.stop(grace=None)


def _register() -> None:
    request = field(1, "v1beta1") + field(2, _ENDPOINT) + field(3, "nvidia.com/gpu")
    with grpc.insecure_channel(f"unix://{_SOCKETS / 'kubelet.sock'}") as kubelet:
        kubelet.unary_unary("/v1beta1.Registration/Register")(request, timeout=30)


def _allocate(request: bytes, context: Any) -> bytes:
    response = b""
    for container in values(request, 1):
        variable = field(1, "NVIDIA_VISIBLE_DEVICES") + field(2, b",".join(values(container, 1)))
        response += field(1, field(1, variable))
    return response
