"""Asks NVML about the cards, as the real operands do. It fails unless the runtime injected the library."""

import ctypes
from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    memory_mib: int


class Nvml:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("libnvidia-ml.so.1")
        self._call("nvmlInit_v2")

    def driver_version(self) -> str:
        return self._text("nvmlSystemGetDriverVersion")

    def gpus(self) -> list[Gpu]:
        count = ctypes.c_uint()
        self._call("nvmlDeviceGetCount_v2", ctypes.byref(count))
        return [self._gpu(index) for index in range(count.value)]

    def _gpu(self, index: int) -> Gpu:
        device = ctypes.c_void_p()
        self._call("nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(device))
        total_free_used = (ctypes.c_ulonglong * 3)()
        self._call("nvmlDeviceGetMemoryInfo", device, total_free_used)
        uuid, name = self._text("nvmlDeviceGetUUID", device), self._text("nvmlDeviceGetName", device)
        return Gpu(uuid, name, total_free_used[0] >> 20)

    def _text(self, function: str, *arguments: object) -> str:
        buffer = ctypes.create_string_buffer(96)
        self._call(function, *arguments, buffer, len(buffer))
        return buffer.value.decode()

    def _call(self, function: str, *arguments: object) -> None:
        if result := getattr(self._library, function)(*arguments):
            raise OSError(f"{function} returned NVML error {result}")
