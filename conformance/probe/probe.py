"""Asks the CUDA driver what this container really gets. One file, standard library only.

    probe.py [--deadline SECONDS] [--steps-file PATH] [STEP ...]

A step is a name and its arguments, such as ``open`` or ``allocate:mib=512``. Each step prints one record:
a line with ALIQUOT-PROBE, a JSON object and END. With --steps-file the probe then stays, holds its memory
and runs every step that is appended to the file, until SIGTERM or the deadline.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from pathlib import Path
from typing import Any, NoReturn

MIB = 1 << 20
LARGEST_BLOCK_MIB = 1024
SMALLEST_BLOCK_MIB = 2  # the driver's allocation granularity
THREADS_PER_BLOCK = 256
CUDA_ERROR_OUT_OF_MEMORY = 2
EXIT_STEP_FAILED, EXIT_DEADLINE = 1, 3

# The versioned names matter: the plain ones take 32-bit sizes, and HAMi-core does not intercept them.
PROTOTYPES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuDriverGetVersion": [POINTER(c_int)],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDeviceGetCount": [POINTER(c_int)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetName": [c_char_p, c_int, c_int],
    "cuDeviceGetUuid_v2": [c_void_p, c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuMemGetInfo_v2": [POINTER(c_size_t), POINTER(c_size_t)],
    "cuMemAlloc_v2": [POINTER(c_ulonglong), c_size_t],
    "cuMemFree_v2": [c_ulonglong],
    "cuMemsetD32_v2": [c_ulonglong, c_uint, c_size_t],
    "cuMemcpyDtoH_v2": [c_void_p, c_ulonglong, c_size_t],
    "cuModuleLoadData": [POINTER(c_void_p), c_void_p],
    "cuModuleGetFunction": [POINTER(c_void_p), c_void_p, c_char_p],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), POINTER(c_void_p)],
}

# The driver compiles this for whichever GPU it finds. Comparing on the GPU keeps 20 GiB off the PCIe bus.
PTX = b"""
.version 6.0
.target sm_50
.address_size 64

.visible .entry poke(.param .u64 p_address, .param .u32 p_word) {
    .reg .b64 %address;
    .reg .b32 %word;
    ld.param.u64 %address, [p_address];
    ld.param.u32 %word, [p_word];
    cvta.to.global.u64 %address, %address;
    st.global.u32 [%address], %word;
    ret;
}

// One thread for each word: add 1 to the counter if the word is not the expected one.
.visible .entry count_wrong(.param .u64 p_start, .param .u64 p_words, .param .u32 p_expected,
                            .param .u64 p_counter) {
    .reg .pred %outside, %wrong;
    .reg .b32 %block, %width, %thread, %expected, %found;
    .reg .b64 %index, %words, %address, %counter;
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    cvt.u64.u32 %index, %thread;
    mad.wide.u32 %index, %block, %width, %index;
    ld.param.u64 %words, [p_words];
    setp.ge.u64 %outside, %index, %words;
    @%outside ret;
    ld.param.u64 %address, [p_start];
    cvta.to.global.u64 %address, %address;
    shl.b64 %index, %index, 2;
    add.u64 %address, %address, %index;
    ld.global.u32 %found, [%address];
    ld.param.u32 %expected, [p_expected];
    setp.ne.u32 %wrong, %found, %expected;
    ld.param.u64 %counter, [p_counter];
    cvta.to.global.u64 %counter, %counter;
    @%wrong red.global.add.u64 [%counter], 1;
    ret;
}
"""

Record = dict[str, Any]


class StepError(Exception):
    """A step could not be done. ``kind`` is no_driver, cuda, wrong_result or bad_step."""

    def __init__(self, kind: str, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.kind, self.code = kind, code


class Driver:
    """libcuda, with declared prototypes and errors as exceptions."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise StepError("no_driver", str(error)) from error

    def call(self, name: str, *arguments: object) -> None:
        try:
            function = getattr(self._library, name)
        except AttributeError as error:
            raise StepError("cuda", f"this driver is too old: it has no {name}") from error
        function.argtypes, function.restype = PROTOTYPES[name], c_int
        code = function(*arguments)
        if code and name != "cuGetErrorName":
            raise StepError("cuda", f"{name} returned {self.error_name(code)} ({code})", code)

    def get(self, name: str, *arguments: object) -> int:
        """Call a function that returns a number or a handle through its first parameter."""
        result = PROTOTYPES[name][0]._type_()
        self.call(name, byref(result), *arguments)
        return int(result.value)

    def error_name(self, code: int) -> str:
        name = c_char_p()
        self.call("cuGetErrorName", code, byref(name))
        return (name.value or b"an unknown error").decode()

    def identify(self, ordinal: int) -> Record:
        device = self.get("cuDeviceGet", ordinal)
        name, raw_uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        self.call("cuDeviceGetName", name, len(name), device)
        self.call("cuDeviceGetUuid_v2", raw_uuid, device)
        return {"uuid": f"GPU-{uuid.UUID(bytes=raw_uuid.raw)}", "name": name.value.decode(errors="replace")}


class Gpu:
    """One device with its primary context. The public methods are the steps that need an open device."""

    def __init__(self, driver: Driver, ordinal: int) -> None:
        self._driver = driver
        self._blocks: list[tuple[int, int, int]] = []  # address, MiB, pattern
        # The primary context, because HAMi-core does not charge for any other.
        context = driver.get("cuDevicePrimaryCtxRetain", driver.get("cuDeviceGet", ordinal))
        driver.call("cuCtxSetCurrent", context)
        # The kernels are loaded and run once now, since later there may be no memory left for that.
        module = driver.get("cuModuleLoadData", PTX)
        self._poke = driver.get("cuModuleGetFunction", module, b"poke")
        self._count_wrong = driver.get("cuModuleGetFunction", module, b"count_wrong")
        self._counter = driver.get("cuMemAlloc_v2", 8)
        self._scratch = driver.get("cuMemAlloc_v2", MIB)
        self.kernel()

    def memory(self) -> Record:
        """What CUDA says that there is. It proves nothing about enforcement."""
        free, total = c_size_t(), c_size_t()
        self._driver.call("cuMemGetInfo_v2", byref(free), byref(total))
        return {"free_mib": free.value // MIB, "total_mib": total.value // MIB}

    def kernel(self) -> Record:
        """One kernel changes one word of a pattern; the other must find exactly that."""
        words, pattern = MIB // 4, _random_word()
        self._driver.call("cuMemsetD32_v2", self._scratch, pattern, words)
        before = self._wrong_words(self._scratch, words, pattern)
        self._launch(self._poke, 1, 1, c_ulonglong(self._scratch + MIB - 4), c_uint(pattern ^ 1))
        after = self._wrong_words(self._scratch, words, pattern)
        if (before, after) != (0, 1):
            raise StepError("wrong_result", f"the kernels counted {before} and {after} words, not 0 and 1")
        return {"computed": True}

    def allocate(self, mib: int) -> Record:
        """Take up to ``mib`` more, write a pattern to it and hold it. A refusal is a result, not an error.

        After a refusal the blocks get smaller, so that what is held in the end is the ceiling.
        """
        wanted, block_mib, refusal = mib - mib % SMALLEST_BLOCK_MIB, LARGEST_BLOCK_MIB, None
        remaining = wanted
        while remaining and block_mib >= SMALLEST_BLOCK_MIB:
            if block_mib > remaining:
                block_mib //= 2
                continue
            try:
                address = self._driver.get("cuMemAlloc_v2", block_mib * MIB)
            except StepError as error:
                if error.code != CUDA_ERROR_OUT_OF_MEMORY:
                    raise
                refusal, block_mib = error.code, block_mib // 2
                continue
            pattern = _random_word()
            self._driver.call("cuMemsetD32_v2", address, pattern, block_mib * MIB // 4)
            self._blocks.append((address, block_mib, pattern))
            remaining -= block_mib
        self._driver.call("cuCtxSynchronize")
        refusal = refusal if remaining else None
        return {
            "allocated_mib": wanted - remaining,
            "refused_mib": remaining,
            "held_mib": self._held_mib(),
            "cuda_error": refusal,
            "cuda_error_name": refusal and self._driver.error_name(refusal),
        }

    def verify(self) -> Record:
        """Compare every word that is held with its pattern."""
        self.kernel()  # a kernel that found nothing must be one that can find something
        wrong = sum(self._wrong_words(at, mib * MIB // 4, pattern) for at, mib, pattern in self._blocks)
        return {"verified_mib": self._held_mib(), "wrong_words": wrong}

    def free(self) -> Record:
        """Give back all that ``allocate`` took."""
        freed_mib = self._held_mib()
        while self._blocks:
            self._driver.call("cuMemFree_v2", self._blocks.pop()[0])
        return {"freed_mib": freed_mib}

    def _held_mib(self) -> int:
        return sum(mib for _, mib, _ in self._blocks)

    def _launch(self, kernel: int, blocks: int, threads: int, *arguments: c_ulonglong | c_uint) -> None:
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        self._driver.call("cuLaunchKernel", kernel, blocks, 1, 1, threads, 1, 1, 0, None, pointers, None)
        self._driver.call("cuCtxSynchronize")

    def _wrong_words(self, address: int, words: int, pattern: int) -> int:
        self._driver.call("cuMemsetD32_v2", self._counter, 0, 2)
        arguments = c_ulonglong(address), c_ulonglong(words), c_uint(pattern), c_ulonglong(self._counter)
        self._launch(self._count_wrong, -(-words // THREADS_PER_BLOCK), THREADS_PER_BLOCK, *arguments)
        wrong = c_ulonglong()
        self._driver.call("cuMemcpyDtoH_v2", byref(wrong), self._counter, ctypes.sizeof(wrong))
        return wrong.value


def _random_word() -> int:
    """A pattern of its own for each block, never zero, so that neither aliased nor blank memory passes."""
    return int.from_bytes(os.urandom(4), "little") | 0x80


class Session:
    """Runs steps in order."""

    # Each step's required and optional arguments. All are whole numbers.
    STEPS: dict[str, tuple[set[str], set[str]]] = {  # noqa: RUF012
        "open": (set(), {"device"}),
        "memory": (set(), set()),
        "kernel": (set(), set()),
        "allocate": ({"mib"}, set()),
        "verify": (set(), set()),
        "free": (set(), set()),
    }

    def __init__(self) -> None:
        self._gpu: Gpu | None = None

    def run(self, step: str) -> Record:
        name, arguments = self.parse(step)
        if name == "open":
            return self._open(**arguments)
        if self._gpu is None:
            raise StepError("bad_step", f"{name} needs an open device: put the step 'open' before it")
        action: Callable[..., Record] = getattr(self._gpu, name)
        return action(**arguments)

    @classmethod
    def parse(cls, step: str) -> tuple[str, dict[str, int]]:
        name, _, rest = step.partition(":")
        if name not in cls.STEPS:
            raise StepError("bad_step", f"unknown step {name!r}; the steps are {', '.join(cls.STEPS)}")
        required, optional = cls.STEPS[name]
        pairs = dict(pair.partition("=")[::2] for pair in rest.split(",") if pair)
        if not required <= set(pairs) <= required | optional or not all(map(str.isdecimal, pairs.values())):
            form = ",".join(f"{key}=NUMBER" for key in sorted(required | optional))
            raise StepError("bad_step", f"bad step {step!r}; write {name}{':' if form else ''}{form}")
        return name, {key: int(value) for key, value in pairs.items()}

    def _open(self, device: int = 0) -> Record:
        if self._gpu is not None:
            raise StepError("bad_step", "a device is already open")
        driver = Driver()
        driver.call("cuInit", 0)
        devices = [driver.identify(ordinal) for ordinal in range(driver.get("cuDeviceGetCount"))]
        if device >= len(devices):
            raise StepError("bad_step", f"there is no device {device}: CUDA shows {len(devices)}")
        self._gpu = Gpu(driver, device)
        version = driver.get("cuDriverGetVersion")
        return {**devices[device], **self._gpu.memory(), "devices": devices, "cuda_version": version}


def emit(record: Record) -> None:
    """One write, so that a preloaded library's messages come before or after the record, never within."""
    os.write(1, f"\nALIQUOT-PROBE {json.dumps(record)} END\n".encode())


def follow(path: Path) -> Iterator[str]:
    """Every step in the file, and then each one that is appended. The file may be replaced at any time."""
    done = 0
    while True:
        try:
            steps = path.read_text(errors="replace").split()
        except FileNotFoundError:
            steps = []
        yield from steps[done:]
        done = max(done, len(steps))
        time.sleep(0.05)


def work(steps: list[str], steps_file: Path | None) -> NoReturn:
    session, status = Session(), 0
    sources: list[Iterator[str]] = [iter(steps), *([follow(steps_file)] if steps_file else [])]
    try:
        for index, step in enumerate(step for source in sources for step in source):
            try:
                emit({"index": index, "step": step, "ok": True, **session.run(step)})
            except StepError as error:
                failure = {"error": error.kind, "message": str(error), "cuda_error": error.code}
                emit({"index": index, "step": step, "ok": False, **failure})
                status = EXIT_STEP_FAILED
    except Exception as error:
        print(f"the probe failed: {error!r}", file=sys.stderr, flush=True)
        status = EXIT_STEP_FAILED
    os._exit(status)


def main() -> NoReturn:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=", ".join(Session.STEPS))
    parser.add_argument("--steps-file", type=Path, metavar="PATH", help="a file of further steps")
    parser.add_argument("--deadline", type=float, default=600, metavar="SECONDS", help="default: 600")
    options = parser.parse_args()
    if not options.steps and not options.steps_file:
        parser.error("give a step or --steps-file")
    if not 0 < options.deadline <= threading.TIMEOUT_MAX:
        parser.error("--deadline must be a positive number of seconds")
    try:
        for step in options.steps:
            Session.parse(step)
    except StepError as error:
        parser.error(str(error))

    # A CUDA call can hang, and Python handles signals only between calls, so this thread makes none.
    # PID 1 ignores every signal that it has no handler for.
    def stop(reason: str, status: int) -> NoReturn:
        try:
            emit({"event": reason})
        finally:  # also when nobody reads the output any more
            os._exit(status)

    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: stop("terminated", 0))
    emit({"event": "started"})
    threading.Thread(target=work, args=(options.steps, options.steps_file), daemon=True).start()
    threading.Event().wait(options.deadline)
    stop("deadline", EXIT_DEADLINE)


if __name__ == "__main__":
    main()
