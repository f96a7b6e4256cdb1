"""Asks the CUDA driver what this container really gets. One file, standard library only.

    probe.py [--deadline SECONDS] [--steps-file PATH] [--state-file PATH] [--no-kernels] [--file NAME=PATH] [STEP ...]

A step is a name and its arguments, such as ``open`` or ``allocate:mib=512``. Each step prints one record:
a line with ALIQUOT-PROBE, a JSON object and END. With --steps-file the probe then stays, holds its memory
and runs every step that is appended to the file, until SIGTERM or the deadline. A step with the argument
``process=N`` runs in that child process, which its first step starts. With --no-kernels the probe loads and
launches no kernel, and refuses the steps that need one.
"""

from __future__ import annotations

import argparse
import ctypes
import errno
import itertools
import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
import uuid
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from functools import partial, partialmethod
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, NoReturn

MIB = 1 << 20
LARGEST_BLOCK_MIB = 1024
SMALLEST_BLOCK_MIB = 2  # the driver's allocation granularity
THREADS_PER_BLOCK = 256
IDLE_SECONDS = 0.01
MOST_BLOCKS = MIB // 4 // THREADS_PER_BLOCK  # one thread for each word of the scratch memory
ROUNDS_PER_KERNEL = 65536
KERNELS_PER_BATCH = 8  # queued together, so that the GPU does not wait for Python between them
MULTIPLIER = 1664525
EXIT_STEP_FAILED, EXIT_DEADLINE, EXIT_RESTART = 1, 3, 4
CHILD_COMMAND = [sys.executable, "-I", "-S", __file__, "--child"]

LONGEST_FILE = 8192
# Source: kai-scheduler/gpu-fractioning@23ad945b fractioning-manager/fractiond/internal/injection/injection.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/common/constants.go
LIMIT_VARIABLES = ("NVIDIA_GPU_MEMORY_", "CUDA_DEVICE_MEMORY_LIMIT")
# Source: Project-HAMi/KAI-resource-isolator@1609f2fc cmd/webhook/main.go
HAMI_FOLDER_VARIABLE = "CONTAINER_VGPU_MOUNT"
# Source: Project-HAMi/HAMi-core@8f3a89c src/libvgpu.c
HAMI_LIBRARY = "libvgpu.so"

CUDA_ERROR_OUT_OF_MEMORY = 2
# What cuMemAllocAsync returns at the limit. Source: Project-HAMi/HAMi-core 8f3a89c src/allocator/allocator.c
HAMI_POOL_REFUSAL = -1
CU_MEM_ATTACH_GLOBAL = CU_MEM_ALLOCATION_TYPE_PINNED = CU_MEM_LOCATION_TYPE_DEVICE = 1
CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3
CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4


class CUmemLocation(ctypes.Structure):
    _fields_ = (("type", c_int), ("id", c_int))


class CUmemAllocationProp(ctypes.Structure):
    _fields_ = (
        ("type", c_int),
        ("requestedHandleTypes", c_int),
        ("location", CUmemLocation),
        ("win32HandleMetaData", c_void_p),
        ("allocFlags", ctypes.c_ubyte * 8),
    )


class CUmemAccessDesc(ctypes.Structure):
    _fields_ = (("location", CUmemLocation), ("flags", c_int))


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
    "cuCtxCreate_v2": [POINTER(c_void_p), c_uint, c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuMemGetInfo_v2": [POINTER(c_size_t), POINTER(c_size_t)],
    "cuMemAlloc_v2": [POINTER(c_ulonglong), c_size_t],
    "cuMemFree_v2": [c_ulonglong],
    "cuMemAllocManaged": [POINTER(c_ulonglong), c_size_t, c_uint],
    "cuMemAllocAsync": [POINTER(c_ulonglong), c_size_t, c_void_p],
    "cuMemAllocFromPoolAsync": [POINTER(c_ulonglong), c_size_t, c_void_p, c_void_p],
    "cuMemFreeAsync": [c_ulonglong, c_void_p],
    "cuDeviceGetDefaultMemPool": [POINTER(c_void_p), c_int],
    "cuMemPoolSetAttribute": [c_void_p, c_int, c_void_p],
    "cuMemPoolTrimTo": [c_void_p, c_size_t],
    "cuMemCreate": [POINTER(c_ulonglong), c_size_t, POINTER(CUmemAllocationProp), c_ulonglong],
    "cuMemAddressReserve": [POINTER(c_ulonglong), c_size_t, c_size_t, c_ulonglong, c_ulonglong],
    "cuMemMap": [c_ulonglong, c_size_t, c_size_t, c_ulonglong, c_ulonglong],
    "cuMemSetAccess": [c_ulonglong, c_size_t, POINTER(CUmemAccessDesc), c_size_t],
    "cuMemUnmap": [c_ulonglong, c_size_t],
    "cuMemAddressFree": [c_ulonglong, c_size_t],
    "cuMemRelease": [c_ulonglong],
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

# A module of its own, which only a measurement loads: no proof of a limit depends on it.
ARITHMETIC_PTX = b"""
.version 6.0
.target sm_50
.address_size 64

// Each thread reads one word and multiplies and adds for many rounds. A wrong result adds 1 to the counter.
.visible .entry multiply(.param .u64 p_start, .param .u32 p_factor, .param .u32 p_rounds,
                         .param .u32 p_expected, .param .u64 p_counter) {
    .reg .pred %more, %wrong;
    .reg .b32 %block, %width, %thread, %word, %factor, %round, %rounds, %expected;
    .reg .b64 %index, %address, %counter;
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    cvt.u64.u32 %index, %thread;
    mad.wide.u32 %index, %block, %width, %index;
    shl.b64 %index, %index, 2;
    ld.param.u64 %address, [p_start];
    cvta.to.global.u64 %address, %address;
    add.u64 %address, %address, %index;
    ld.global.u32 %word, [%address];
    ld.param.u32 %factor, [p_factor];
    ld.param.u32 %rounds, [p_rounds];
    mov.u32 %round, 0;
again:
    mad.lo.u32 %word, %word, %factor, 1;
    add.u32 %round, %round, 1;
    setp.ne.u32 %more, %round, %rounds;
    @%more bra again;
    ld.param.u32 %expected, [p_expected];
    setp.ne.u32 %wrong, %word, %expected;
    ld.param.u64 %counter, [p_counter];
    cvta.to.global.u64 %counter, %counter;
    @%wrong red.global.add.u64 [%counter], 1;
    ret;
}
"""

Record = dict[str, Any]
Memory = tuple[int, Callable[[], None]]
"""An address, and how to give it back."""


class Block(NamedTuple):
    address: int
    mib: int
    pattern: int
    release: Callable[[], None]


class StepError(Exception):
    """A step could not be done. ``kind`` is no_driver, cuda, wrong_result, died or bad_step."""

    def __init__(self, kind: str, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.kind, self.code = kind, code


class Driver:
    """This wraps libcuda, with declared prototypes and with errors as exceptions."""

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
        return int(result.value or 0)

    def launch(self, kernel: int, blocks: int, threads: int, *arguments: c_ulonglong | c_uint) -> None:
        """Queue a kernel on the default stream, without waiting for it."""
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        self.call("cuLaunchKernel", kernel, blocks, 1, 1, threads, 1, 1, 0, None, pointers, None)

    def error_name(self, code: int) -> str:
        name = c_char_p()
        self.call("cuGetErrorName", code, byref(name))
        return (name.value or b"an unknown error").decode()

    def devices(self) -> list[Record]:
        self.call("cuInit", 0)
        return [self._identify(ordinal) for ordinal in range(self.get("cuDeviceGetCount"))]

    def _identify(self, ordinal: int) -> Record:
        device = self.get("cuDeviceGet", ordinal)
        name, raw_uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        self.call("cuDeviceGetName", name, len(name), device)
        self.call("cuDeviceGetUuid_v2", raw_uuid, device)
        return {"uuid": f"GPU-{uuid.UUID(bytes=raw_uuid.raw)}", "name": name.value.decode(errors="replace")}


class Allocators:
    """These are the ways in which frameworks get device memory. An enforcer has to cover each of them."""

    def __init__(self, driver: Driver, device: int) -> None:
        self._call, self._get, self._device = driver.call, driver.get, device

    def plain(self, size: int) -> Memory:
        address = self._get("cuMemAlloc_v2", size)
        return address, partial(self._call, "cuMemFree_v2", address)

    def managed(self, size: int) -> Memory:
        address = self._get("cuMemAllocManaged", size, CU_MEM_ATTACH_GLOBAL)
        return address, partial(self._call, "cuMemFree_v2", address)

    def pool(self, size: int) -> Memory:
        address = self._get("cuMemAllocAsync", size, None)
        return address, partial(self._release_through_pool, address)

    def from_pool(self, size: int) -> Memory:
        address = self._get("cuMemAllocFromPoolAsync", size, self.default_pool(), None)
        return address, partial(self._release_through_pool, address)

    def default_pool(self) -> int:
        return self._get("cuDeviceGetDefaultMemPool", self._device)

    def _release_through_pool(self, address: int) -> None:
        self._call("cuMemFreeAsync", address, None)
        self._call("cuCtxSynchronize")
        self._call("cuMemPoolTrimTo", self.default_pool(), 0)

    def vmm(self, size: int) -> Memory:
        here = CUmemLocation(CU_MEM_LOCATION_TYPE_DEVICE, self._device)
        kind = CUmemAllocationProp(type=CU_MEM_ALLOCATION_TYPE_PINNED, location=here)
        access = CUmemAccessDesc(here, CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        with ExitStack() as undo:  # the page tables can run out of memory too
            handle = self._get("cuMemCreate", size, byref(kind), 0)
            undo.callback(self._call, "cuMemRelease", handle)
            address = self._get("cuMemAddressReserve", size, 0, 0, 0)
            undo.callback(self._call, "cuMemAddressFree", address, size)
            self._call("cuMemMap", address, size, 0, handle, 0)
            undo.callback(self._call, "cuMemUnmap", address, size)
            self._call("cuMemSetAccess", address, size, byref(access), 1)
            return address, undo.pop_all().close


class Arithmetic:
    """This runs kernels of one size that do nothing but arithmetic, and counts those that it has completed."""

    def __init__(self, driver: Driver, kernel: int, blocks: int, scratch: int, counter: int) -> None:
        if not 1 <= blocks <= MOST_BLOCKS:
            raise StepError("bad_step", f"blocks must be from 1 to {MOST_BLOCKS}, not {blocks}")
        self._driver, self._kernel, self._blocks = driver, kernel, blocks
        self._scratch, self._counter = scratch, counter
        self._kernels, self._started = 0, time.monotonic()
        self._pattern = _random_word()
        # The sum of the geometric series gives the result without doing the rounds here.
        power = pow(MULTIPLIER, ROUNDS_PER_KERNEL, (MULTIPLIER - 1) << 32)
        self._expected = (self._pattern * power + (power - 1) // (MULTIPLIER - 1)) % 2**32

    def run_batch(self) -> None:
        """Run a few kernels, and check every thread's result. Other steps may use the scratch memory in between."""
        self._driver.call("cuMemsetD32_v2", self._scratch, self._pattern, MIB // 4)
        self._driver.call("cuMemsetD32_v2", self._counter, 0, 2)
        numbers = c_uint(MULTIPLIER), c_uint(ROUNDS_PER_KERNEL), c_uint(self._expected)
        arguments = c_ulonglong(self._scratch), *numbers, c_ulonglong(self._counter)
        for _ in range(KERNELS_PER_BATCH):
            self._driver.launch(self._kernel, self._blocks, THREADS_PER_BLOCK, *arguments)
        self._driver.call("cuCtxSynchronize")
        wrong = c_ulonglong()
        self._driver.call("cuMemcpyDtoH_v2", byref(wrong), self._counter, ctypes.sizeof(wrong))
        if wrong.value:
            raise StepError("wrong_result", f"{wrong.value} threads computed a wrong result")
        self._kernels += KERNELS_PER_BATCH

    def run_for(self, seconds: float) -> Record:
        """Start the count again, run at least one batch and until the time is up, and return the count."""
        self._kernels, self._started = 0, time.monotonic()
        while not self._kernels or time.monotonic() - self._started < seconds:
            self.run_batch()
        return self.count()

    def count(self) -> Record:
        return {"kernels": self._kernels, "seconds": round(time.monotonic() - self._started, 6)}


class Gpu:
    """This is one device with its primary context. The public methods are the steps that need an open device."""

    def __init__(self, driver: Driver, ordinal: int, runs_kernels: bool) -> None:
        self._runs_kernels = runs_kernels
        self._device = driver.get("cuDeviceGet", ordinal)
        self._driver, self._allocators = driver, Allocators(driver, self._device)
        self._blocks: list[Block] = []
        self._rounds = self._wrong_meanwhile = 0
        self.is_computing = False
        self._multiply: int | None = None
        self._busy_with: Arithmetic | StepError | None = None
        """The kernels that ``busy`` keeps running, or the error that stopped them."""
        # The primary context, because HAMi-core does not charge for any other.
        self._context = driver.get("cuDevicePrimaryCtxRetain", self._device)
        driver.call("cuCtxSetCurrent", self._context)
        if not runs_kernels:
            return
        # The kernels are loaded and run once now, since later there may be no memory left for that.
        module = driver.get("cuModuleLoadData", PTX)
        self._poke = driver.get("cuModuleGetFunction", module, b"poke")
        self._count_wrong = driver.get("cuModuleGetFunction", module, b"count_wrong")
        self._counter = driver.get("cuMemAlloc_v2", 8)
        self._scratch = driver.get("cuMemAlloc_v2", MIB)
        self.kernel()

    def memory(self) -> Record:
        """Return the free and total memory that CUDA reports. It proves nothing about enforcement."""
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

    def _allocate(self, allocator: str, mib: int, mark: int = 0) -> Record:
        """Take up to ``mib`` more, write a pattern to it and hold it. A refusal is a result, not an error."""
        blocks, refusal = self._take(allocator, mib, mark)
        self._blocks += blocks
        allocated_mib = sum(block.mib for block in blocks)
        return {
            "allocated_mib": allocated_mib,
            "refused_mib": mib - mib % SMALLEST_BLOCK_MIB - allocated_mib,
            "held_mib": self._held_mib(),
            "cuda_error": refusal,
            "cuda_error_name": refusal and self._driver.error_name(refusal),
        }

    allocate = partialmethod(_allocate, "plain")
    allocate_managed = partialmethod(_allocate, "managed")
    allocate_pool = partialmethod(_allocate, "pool")
    allocate_from_pool = partialmethod(_allocate, "from_pool")
    allocate_vmm = partialmethod(_allocate, "vmm")

    def cache_in_pool(self, mib: int) -> Record:
        """Take up to ``mib`` from the pool and free it, but have the pool keep it, as caching allocators do."""
        pool, keep_all = self._allocators.default_pool(), c_ulonglong(2**64 - 1)
        self._driver.call("cuMemPoolSetAttribute", pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, byref(keep_all))
        blocks, _ = self._take("pool", mib, mark=0)
        for block in blocks:
            self._driver.call("cuMemFreeAsync", block.address, None)
        self._driver.call("cuCtxSynchronize")
        return {"cached_mib": sum(block.mib for block in blocks)}

    def context(self) -> Record:
        """Create one more context, which lasts as long as the process. A lack of memory is a result."""
        try:
            self._driver.get("cuCtxCreate_v2", 0, self._device)
        except StepError as error:
            if error.code != CUDA_ERROR_OUT_OF_MEMORY:
                raise
            return {"created": False}
        self._driver.call("cuCtxSetCurrent", self._context)
        return {"created": True}

    def search(self, mib: int, mark: int) -> Record:
        """Take up to ``mib`` without writing to it, count the words that equal ``mark``, and give it back."""
        self.kernel()
        blocks, _ = self._take("plain", mib, mark, write=False)
        searched_mib = sum(block.mib for block in blocks)
        marked_words = searched_mib * MIB // 4 - self._wrong_words_in(blocks)
        for block in blocks:
            block.release()
        return {"searched_mib": searched_mib, "marked_words": marked_words}

    def verify(self) -> Record:
        """Compare every word that is held with its pattern. Ends ``compute``, and adds what that found."""
        self.is_computing = False
        if self._runs_kernels:
            self.kernel()  # a kernel that found nothing must be one that can find something
        wrong = max(self._wrong_meanwhile, self._wrong_words_in(self._blocks))
        return {"verified_mib": self._held_mib(), "wrong_words": wrong, "rounds": self._rounds}

    def compute(self) -> Record:
        """From now on, keep kernels running over what is held whenever there is no step to do."""
        self.is_computing, self._rounds = True, 0
        self.compute_once()
        return {}

    def compute_once(self) -> None:
        try:
            self._wrong_meanwhile = max(self._wrong_meanwhile, self._wrong_words_in(self._blocks))
            self._rounds += 1
        except StepError:  # a context stays broken, so the next step reports it
            self.is_computing = False

    def throughput(self, ms: int, blocks: int = MOST_BLOCKS) -> Record:
        """Count the kernels that complete in about ``ms``, after a quarter as long for the GPU's clocks to rise."""
        arithmetic = self._arithmetic(blocks)
        arithmetic.run_for(ms / 4000)
        return arithmetic.run_for(ms / 1000)

    def busy(self, blocks: int = MOST_BLOCKS) -> Record:
        """From now on, run the kernels of ``throughput`` between steps, until ``rest`` or ``free``."""
        arithmetic = self._arithmetic(blocks)
        arithmetic.run_for(0)
        self._busy_with = arithmetic
        return {}

    def rest(self) -> Record:
        """End ``busy``, and return its count. If its kernels stopped early, this step fails with their error."""
        busy_with, self._busy_with = self._busy_with, None
        if not isinstance(busy_with, Arithmetic):
            raise busy_with or StepError("bad_step", "rest needs the step 'busy' before it")
        return busy_with.count()

    def keep_busy(self) -> bool:
        """Run one batch if ``busy`` is in force, and return whether it is."""
        if not isinstance(self._busy_with, Arithmetic):
            return False
        try:
            self._busy_with.run_batch()
        except StepError as error:
            self._busy_with = error
        return True

    def _arithmetic(self, blocks: int) -> Arithmetic:
        if self._multiply is None:
            module = self._driver.get("cuModuleLoadData", ARITHMETIC_PTX)
            self._multiply = self._driver.get("cuModuleGetFunction", module, b"multiply")
        return Arithmetic(self._driver, self._multiply, blocks, self._scratch, self._counter)

    def fault(self) -> Record:
        """Run a kernel that writes to address 0. The error is the result, and the context is lost."""
        try:
            self._launch(self._poke, 1, 1, c_ulonglong(0), c_uint(1))
        except StepError as error:
            return {"cuda_error": error.code, "cuda_error_name": self._driver.error_name(error.code or 0)}
        return {"cuda_error": None, "cuda_error_name": None}

    def free(self) -> Record:
        """Give back all that was allocated."""
        freed_mib, self._wrong_meanwhile, self.is_computing = self._held_mib(), 0, False
        self._busy_with = None
        while self._blocks:
            self._blocks.pop().release()
        self._driver.call("cuCtxSynchronize")  # a broken context is not ready for more
        return {"freed_mib": freed_mib}

    def _take(
        self, allocator: str, mib: int, mark: int, write: bool = True
    ) -> tuple[list[Block], int | None]:
        """Return the blocks, and CUDA's error if they fall short. Blocks shrink at each refusal, to reach the limit."""
        refusals = (CUDA_ERROR_OUT_OF_MEMORY, *([HAMI_POOL_REFUSAL] if allocator.endswith("pool") else []))
        blocks, block_mib, refusal = [], LARGEST_BLOCK_MIB, None
        while block_mib >= SMALLEST_BLOCK_MIB:
            if block_mib > mib:
                block_mib //= 2
                continue
            try:
                address, release = getattr(self._allocators, allocator)(block_mib * MIB)
            except StepError as error:
                if error.code not in refusals:
                    raise
                refusal, block_mib = error.code, block_mib // 2
                continue
            blocks.append(Block(address, block_mib, mark or _random_word(), release))
            if write:
                self._driver.call("cuMemsetD32_v2", address, blocks[-1].pattern, block_mib * MIB // 4)
            mib -= block_mib
        self._driver.call("cuCtxSynchronize")
        return blocks, refusal if mib >= SMALLEST_BLOCK_MIB else None

    def _held_mib(self) -> int:
        return sum(block.mib for block in self._blocks)

    def _wrong_words_in(self, blocks: list[Block]) -> int:
        return sum(self._wrong_words(block.address, block.mib * MIB // 4, block.pattern) for block in blocks)

    def _launch(self, kernel: int, blocks: int, threads: int, *arguments: c_ulonglong | c_uint) -> None:
        self._driver.launch(kernel, blocks, threads, *arguments)
        self._driver.call("cuCtxSynchronize")

    def _wrong_words(self, address: int, words: int, pattern: int) -> int:
        if not self._runs_kernels:
            return self._wrong_words_on_host(address, words, pattern)
        self._driver.call("cuMemsetD32_v2", self._counter, 0, 2)
        arguments = c_ulonglong(address), c_ulonglong(words), c_uint(pattern), c_ulonglong(self._counter)
        self._launch(self._count_wrong, -(-words // THREADS_PER_BLOCK), THREADS_PER_BLOCK, *arguments)
        wrong = c_ulonglong()
        self._driver.call("cuMemcpyDtoH_v2", byref(wrong), self._counter, ctypes.sizeof(wrong))
        return wrong.value

    def _wrong_words_on_host(self, address: int, words: int, pattern: int) -> int:
        """Copy the words to the host and compare them there, in pieces of the size that every block is made of."""
        piece = bytearray(SMALLEST_BLOCK_MIB * MIB)
        target, wrong = (ctypes.c_char * len(piece)).from_buffer(piece), 0
        expected = pattern.to_bytes(4, sys.byteorder) * (len(piece) // 4)
        for offset in range(0, words * 4, len(piece)):
            self._driver.call("cuMemcpyDtoH_v2", target, address + offset, len(piece))
            if piece != expected:
                wrong += len(piece) // 4 - array("I", piece).count(pattern)
        return wrong


def _random_word() -> int:
    """Return a pattern for one block, never zero, so that neither aliased nor blank memory passes."""
    return int.from_bytes(os.urandom(4), "little") | 0x80


def inspect(files: dict[str, Path]) -> Record:
    """Return what shows how far a limit has come: its variables, these files, and HAMi's library. No GPU is touched."""
    library: Record = {"loaded": _is_loaded(HAMI_LIBRARY)}
    if folder := os.environ.get(HAMI_FOLDER_VARIABLE):
        library |= _read(Path(folder, HAMI_LIBRARY), lambda file: {"bytes": os.fstat(file.fileno()).st_size})
    return {
        "variables": {name: value for name, value in os.environ.items() if name.startswith(LIMIT_VARIABLES)},
        "files": {
            name: _read(path, lambda file: {"text": file.read(LONGEST_FILE).decode(errors="replace")})
            for name, path in files.items()
        },
        "library": library,
    }


def _read(path: Path, describe: Callable[[BinaryIO], Record]) -> Record:
    """Return the description of a file, or the name of the error that reading it gives."""
    try:
        with path.open("rb") as file:
            return describe(file)
    except OSError as error:
        return {"error": errno.errorcode.get(error.errno or 0, str(error))}


def _is_loaded(library: str) -> bool:
    """Return whether the process has mapped a library of this file name, even one that has since been replaced."""
    with suppress(OSError):
        return f"/{library}".encode() in Path("/proc/self/maps").read_bytes()
    return False


class Child:
    """This is another probe process in the container. It reads steps from a pipe, and ends when that closes."""

    def __init__(self, bare: bool, runs_kernels: bool) -> None:
        # Some platforms find the driver only through this variable.
        environment = {name: os.environ[name] for name in os.environ if not bare or name == "LD_LIBRARY_PATH"}
        command = CHILD_COMMAND + ([] if runs_kernels else ["--no-kernels"])
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, bufsize=0
        )
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._steps, self._records = self._process.stdin, self._process.stdout

    def run(self, name: str, arguments: dict[str, int]) -> Record:
        if (status := self._process.poll()) is not None:  # a worker that it forked would keep the pipes open
            raise StepError("died", f"the process ended with status {status}")
        step = f"{name}:{','.join(f'{key}={value}' for key, value in arguments.items())}"
        with suppress(BrokenPipeError):
            self._steps.write(f"{step}\n".encode())
        for line in self._records:
            if line.startswith(b'ALIQUOT-PROBE {"index"'):
                record: Record = json.loads(line[line.index(b"{") : line.rindex(b"}") + 1])
                return {key: value for key, value in record.items() if key not in ("index", "step")}
        raise StepError("died", f"the process ended with status {self._process.wait()}")

    def exec(self) -> Record:
        """Have the process replace its program with a new probe, which has no device open."""
        return self.run("exec", {})

    def orphan(self) -> Record:
        """Have the process fork an idle worker, and kill the process. The worker stays until ``kill``."""
        self.run("fork", {})
        self._process.kill()
        return {"status": self._process.wait()}

    def exit(self) -> Record:
        """Have the process end as a program normally does, with its libraries' exit handlers."""
        self.run("exit", {})
        return self._await_end()

    def kill(self) -> Record:
        self._process.kill()
        return self._await_end()

    def _await_end(self) -> Record:
        """A forked worker holds both pipes. It ends when the first closes, and has ended when the second does."""
        self._steps.close()
        self._records.read()
        return {"status": self._process.wait()}


class Session:
    """A Session runs steps in order, in this process or in its children."""

    # Each step's required and optional arguments. All are whole numbers, and any step takes `process`.
    STEPS: dict[str, tuple[set[str], set[str]]] = {  # noqa: RUF012
        "devices": (set(), set()),
        "inspect": (set(), set()),
        "open": (set(), {"device", "bare"}),
        **{
            name: (set(), set())
            for name in ("memory", "kernel", "verify", "compute", "fault", "free", "context")
        },
        **{f"allocate{way}": ({"mib"}, {"mark"}) for way in ("", "-managed", "-pool", "-from-pool", "-vmm")},
        "cache-in-pool": ({"mib"}, set()),
        "throughput": ({"ms"}, {"blocks"}),
        "busy": (set(), {"blocks"}),
        "rest": (set(), set()),
        "search": ({"mib", "mark"}, set()),
        **{name: ({"process"}, set()) for name in ("kill", "exit", "exec", "orphan")},
        "restart": (set(), set()),
    }

    KERNEL_STEPS = ("kernel", "compute", "fault", "search", "throughput", "busy")

    def __init__(self, runs_kernels: bool = True, files: dict[str, Path] | None = None) -> None:
        self._runs_kernels, self._files = runs_kernels, files or {}
        self._gpu: Gpu | None = None
        self._children: dict[int, Child] = {}

    def run(self, step: str) -> Record:
        name, arguments = self.parse(step)
        process, bare = arguments.pop("process", 0), bool(arguments.pop("bare", 0))
        if name in self.KERNEL_STEPS and not self._runs_kernels:
            raise StepError("bad_step", f"{name} needs a kernel, which --no-kernels forbids")
        if name == "restart":
            raise StepError("bad_step", "only the first process can restart, and only with --state-file")
        if name in ("kill", "exit", "exec", "orphan"):
            if process not in self._children:
                raise StepError("bad_step", f"there is no process {process}")
            child = self._children.pop(process) if name in ("kill", "exit") else self._children[process]
            control: Callable[[], Record] = getattr(child, name)
            return control()
        if bare and (not process or process in self._children):
            raise StepError("bad_step", "only a new process can have a bare environment")
        if process:
            if process not in self._children:
                self._children[process] = Child(bare, self._runs_kernels)
            return self._children[process].run(name, arguments)
        if name == "devices":
            return self._devices()
        if name == "inspect":
            return inspect(self._files)
        if name == "open":
            return self._open(**arguments)
        if self._gpu is None:
            raise StepError("bad_step", f"{name} needs an open device: put the step 'open' before it")
        action: Callable[..., Record] = getattr(self._gpu, name.replace("-", "_"))
        return action(**arguments)

    def idle(self) -> None:
        if self._gpu and self._gpu.is_computing:
            self._gpu.compute_once()
        elif not (self._gpu and self._gpu.keep_busy()):
            time.sleep(IDLE_SECONDS)

    @classmethod
    def parse(cls, step: str) -> tuple[str, dict[str, int]]:
        name, _, rest = step.partition(":")
        if name not in cls.STEPS:
            raise StepError("bad_step", f"unknown step {name!r}; the steps are {', '.join(cls.STEPS)}")
        required, optional = cls.STEPS[name]
        pairs = dict(pair.partition("=")[::2] for pair in rest.split(",") if pair)
        are_words = all(
            value.isdecimal() and len(value) <= 10 and int(value) < 2**32 for value in pairs.values()
        )
        if not (are_words and required <= set(pairs) <= {*required, *optional, "process"}):
            form = ",".join(f"{key}=NUMBER" for key in [*sorted(required), *sorted(optional)])
            raise StepError("bad_step", f"bad step {step!r}; write {name}{':' if form else ''}{form}")
        return name, {key: int(value) for key, value in pairs.items()}

    def _devices(self) -> Record:
        """List the devices. Having none is a result here, whatever the cause."""
        try:
            return {"devices": Driver().devices(), "cause": None, "cuda_error": None}
        except StepError as error:
            return {"devices": [], "cause": str(error), "cuda_error": error.code}

    def _open(self, device: int = 0) -> Record:
        if self._gpu is not None:
            raise StepError("bad_step", "a device is already open")
        driver = Driver()
        devices = driver.devices()
        if device >= len(devices):
            raise StepError("bad_step", f"there is no device {device}: CUDA shows {len(devices)}")
        self._gpu = Gpu(driver, device, self._runs_kernels)
        version = driver.get("cuDriverGetVersion")
        return {**devices[device], **self._gpu.memory(), "devices": devices, "cuda_version": version}


def emit(record: Record) -> None:
    """Print the record in one write, so that a preloaded library's messages never come within it."""
    os.write(1, f"\nALIQUOT-PROBE {json.dumps(record)} END\n".encode())


def from_file(path: Path, idle: Callable[[], None]) -> Iterator[str]:
    """Yield every step in the file, and then each one that is appended. The file may be replaced at any time."""
    done = 0
    while True:
        with suppress(FileNotFoundError):
            steps = path.read_text(errors="replace").split()
            yield from steps[done:]
            done = max(done, len(steps))
        idle()


def from_parent(idle: Callable[[], None]) -> Iterator[str]:
    """Yield each step that the parent sends. Its orders about the process itself are carried out here."""
    done = {"index": None, "ok": True}
    while True:
        while not select.select([sys.stdin], [], [], 0)[0]:
            idle()
        if not (step := sys.stdin.readline().strip()):
            return
        if step == "fork:":
            fork_idle_worker()
            emit(done)
        elif step == "exec:":
            emit(done)
            os.execv(CHILD_COMMAND[0], CHILD_COMMAND + sys.argv[2:])
        elif step == "exit:":
            emit(done)
            ctypes.CDLL(None).exit(
                0
            )  # os._exit would skip the handlers, and sys.exit would end only this thread
        else:
            yield step


def fork_idle_worker() -> None:
    """Fork a process that never calls CUDA, as a data loader does. It ends when the parent's pipe closes."""
    if os.fork() == 0:
        hang_up = select.poll()
        hang_up.register(sys.stdin, select.POLLHUP)
        hang_up.poll()
        os._exit(0)


def after_restarts(steps: Iterator[str], state_file: Path | None) -> Iterator[tuple[int, str]]:
    """Number the steps, and end the probe at each ``restart``. Its next run answers that step and goes on."""
    restarted_at = int(state_file.read_text()) if state_file and state_file.exists() else -1
    for index, step in enumerate(steps):
        if index == restarted_at:
            emit({"index": index, "step": step, "ok": True})
        elif index > restarted_at and state_file and step == "restart":
            state_file.write_text(str(index))
            os._exit(EXIT_RESTART)
        elif index > restarted_at:
            yield index, step


def work(options: argparse.Namespace) -> NoReturn:
    files = {name: Path(path) for name, _, path in (each.partition("=") for each in options.file)}
    session, status = Session(not options.no_kernels, files), 0
    later = from_file(options.steps_file, session.idle) if options.steps_file else iter(())
    steps = from_parent(session.idle) if options.child else itertools.chain(options.steps, later)
    try:
        for index, step in after_restarts(steps, options.state_file):
            try:
                record = {"index": index, "step": step, "ok": True, **session.run(step)}
            except StepError as error:
                failure = {"error": error.kind, "message": str(error), "cuda_error": error.code}
                record = {"index": index, "step": step, "ok": False, **failure}
            emit(record)
            status = status if record["ok"] else EXIT_STEP_FAILED
    except Exception as error:
        print(f"the probe failed: {error!r}", file=sys.stderr, flush=True)
        status = EXIT_STEP_FAILED
    os._exit(status)


def main() -> NoReturn:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=", ".join(Session.STEPS))
    parser.add_argument("--steps-file", type=Path, metavar="PATH", help="a file of further steps")
    parser.add_argument("--state-file", type=Path, metavar="PATH", help="a file that outlives a restart")
    parser.add_argument("--deadline", type=float, default=600, metavar="SECONDS", help="default: 600")
    parser.add_argument("--no-kernels", action="store_true", help="for a card that tenants are using")
    parser.add_argument("--file", action="append", default=[], metavar="NAME=PATH", help="a file for inspect")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not (options.steps or options.steps_file or options.child):
        parser.error("give a step or --steps-file")
    if not 0 < options.deadline <= threading.TIMEOUT_MAX:
        parser.error("--deadline must be a positive number of seconds")
    if not all(all(each.partition("=")) for each in options.file):
        parser.error("write --file NAME=PATH")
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
    threading.Thread(target=work, args=(options,), daemon=True).start()
    threading.Event().wait(options.deadline)
    stop("deadline", EXIT_DEADLINE)


if __name__ == "__main__":
    main()
