"""The stand-in's memory and PTX interpreter, in this process, against a plain bytearray."""

import ctypes
import shutil
from ctypes import byref, c_size_t, c_uint, c_ulonglong, c_void_p

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from aliquot_lab.cuda.build import LIBRARY, library_dir
from conformance.probe.probe import ARITHMETIC_PTX, PTX

WORDS = 600


class Cuda:
    def __init__(self, path):
        self.api = ctypes.CDLL(str(path))
        context = c_void_p()
        assert self.api.cuInit(0) == self.api.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
        assert self.api.cuCtxSetCurrent(context) == 0

    def allocate(self, size):
        address = c_ulonglong()
        assert self.api.cuMemAlloc_v2(byref(address), c_size_t(size)) == 0
        return address.value

    def read(self, address, size):
        buffer = ctypes.create_string_buffer(size)
        assert self.api.cuMemcpyDtoH_v2(buffer, c_ulonglong(address), c_size_t(size)) == 0
        return buffer.raw

    def launch(self, name, blocks, threads, *arguments, ptx=PTX):
        """Return the first error of loading, launching and synchronising."""
        module, kernel = c_void_p(), c_void_p()
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        return (
            self.api.cuModuleLoadData(byref(module), ptx)
            or self.api.cuModuleGetFunction(byref(kernel), module, name)
            or self.api.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, None, pointers, None)
            or self.api.cuCtxSynchronize()
        )


@pytest.fixture
def cuda(gpu, tmp_path, monkeypatch):
    """Return a copy of the library, which has its own state."""
    for name, value in gpu().items():
        monkeypatch.setenv(name, value)
    return Cuda(shutil.copy(library_dir() / LIBRARY, tmp_path / "private.so"))


fills = st.tuples(st.integers(0, WORDS - 1), st.integers(1, WORDS), st.sampled_from([0, 7, 0xA1B2C3D4]))
copies = st.tuples(st.integers(0, WORDS * 4 - 9), st.binary(min_size=1, max_size=9))


@settings(
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.lists(fills | copies, max_size=8), st.integers(1, WORDS), st.integers(1, 30), st.integers(1, 64))
def test_fills_copies_and_the_counting_kernel_agree_with_a_bytearray(cuda, writes, words, blocks, threads):
    start, counter, model = cuda.allocate(WORDS * 4), cuda.allocate(8), bytearray(WORDS * 4)
    for write in writes:
        if len(write) == 3:
            at, data = write[0] * 4, write[2].to_bytes(4, "little") * min(write[1], WORDS - write[0])
            code = cuda.api.cuMemsetD32_v2(
                c_ulonglong(start + at), c_uint(write[2]), c_size_t(len(data) // 4)
            )
        else:
            at, data = write
            code = cuda.api.cuMemcpyHtoD_v2(c_ulonglong(start + at), data, c_size_t(len(data)))
        assert code == 0
        model[at : at + len(data)] = data
    assert cuda.read(start, WORDS * 4) == model

    arguments = c_ulonglong(start), c_ulonglong(words), c_uint(7), c_ulonglong(counter)
    assert cuda.launch(b"count_wrong", blocks, threads, *arguments) == 0
    covered = memoryview(model).cast("I")[: min(words, blocks * threads)]
    assert int.from_bytes(cuda.read(counter, 8), "little") == sum(word != 7 for word in covered)


@pytest.mark.parametrize(("rounds", "wrong"), [(3, 0), (2, 512), (4, 512)])
def test_the_arithmetic_kernel_counts_the_threads_that_miss_the_result(cuda, rounds, wrong):
    start, counter = cuda.allocate(2048), cuda.allocate(8)
    assert cuda.api.cuMemsetD32_v2(c_ulonglong(start), c_uint(2**31 + 2), c_size_t(512)) == 0
    expected = ((((2**31 + 2) * 5 + 1) * 5 + 1) * 5 + 1) % 2**32
    arguments = c_ulonglong(start), c_uint(5), c_uint(rounds), c_uint(expected), c_ulonglong(counter)

    assert cuda.launch(b"multiply", 2, 256, *arguments, ptx=ARITHMETIC_PTX) == 0

    assert int.from_bytes(cuda.read(counter, 8), "little") == wrong


def test_reading_one_word_too_far_is_error_700_from_then_on(cuda):
    start, counter = cuda.allocate(4096), cuda.allocate(8)
    arguments = c_ulonglong(start), c_ulonglong(1025), c_uint(0), c_ulonglong(counter)
    assert cuda.launch(b"count_wrong", 5, 256, *arguments) == 700
    assert cuda.api.cuMemAlloc_v2(byref(c_ulonglong()), c_size_t(8)) == 700


@pytest.mark.parametrize(
    ("name", "threads", "offset", "edit", "code"),
    [
        (b"poke", 1, 0, (b"", b""), 0),
        (b"peek", 1, 0, (b"", b""), 500),
        (b"poke", 2048, 0, (b"", b""), 1),
        (b"poke", 1, 4096, (b"", b""), 700),
        (b"poke", 1, 2, (b"", b""), 716),
        (b"poke", 1, 0, (b"ret;", b"trap;"), 719),
        (b"poke", 1, 0, (b"st.global", b"st.globle"), 218),
        (b"poke", 1, 0, (b".reg .b32 %word;", b""), 218),
        (b"poke", 1, 0, (b".reg .b32 %word;", b".reg .b64 %word;"), 218),
        (b"poke", 1, 0, (b".address_size 64", b""), 218),
    ],
)
def test_a_wrong_launch_gets_the_drivers_error(cuda, name, threads, offset, edit, code):
    address = c_ulonglong(cuda.allocate(4096) + offset)
    assert cuda.launch(name, 1, threads, address, c_uint(1), ptx=PTX.replace(*edit)) == code
