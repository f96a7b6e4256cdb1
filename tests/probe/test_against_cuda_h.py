"""The probe and the stand-in library, held against NVIDIA's own header."""

import ctypes
import importlib.metadata
import re

import pytest

from aliquot_lab.cuda import build
from conformance.probe import probe

SCALARS = {
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "unsigned long long": ctypes.c_ulonglong,
    "size_t": ctypes.c_size_t,
    "CUresult": ctypes.c_int,
    "CUmemPool_attribute": ctypes.c_int,
}
OLDER_SYMBOL = "cuCtxCreate_v2"
"""The header's own choice is cuCtxCreate_v4, which older drivers lack."""
STRUCTURES = {
    each.__name__: each for each in (probe.CUmemLocation, probe.CUmemAllocationProp, probe.CUmemAccessDesc)
}


@pytest.fixture(scope="module")
def cuda_h():
    return next(f.locate() for f in importlib.metadata.files("nvidia-cuda-runtime") if f.name == "cuda.h")


@pytest.fixture(scope="module")
def header(cuda_h):
    """Return the public part of the header, without comments."""
    text = re.sub(r"/\*.*?\*/", "", cuda_h.read_text(), flags=re.S)
    return text[: text.rindex("#if defined(__CUDA_API_VERSION_INTERNAL)\n    #undef")]


def resolve(header, c_type):
    """Return the ctypes type of a C type, following the header's typedefs. An opaque pointer is c_void_p."""
    c_type = c_type.replace("const ", "").strip()
    if c_type in ("void *", "CUuuid *") or c_type.startswith("struct "):
        return ctypes.c_void_p
    if c_type == "char *":
        return ctypes.c_char_p
    if c_type.endswith("*"):
        return ctypes.POINTER(resolve(header, c_type[:-1]))
    if c_type in STRUCTURES:
        return STRUCTURES[c_type]
    if c_type in SCALARS:
        return SCALARS[c_type]
    return resolve(header, re.search(rf"typedef ([\w ]+?[ *]+){c_type};", header)[1])  # 64-bit comes first


def parameter_types(header, declarations, name):
    declared = re.search(rf"CUresult CUDAAPI {name}\((.*?)\);", declarations, flags=re.S)[1]
    parameters = [] if declared == "void" else declared.split(",")
    types = [re.sub(r" *(\*+) *", r" \1", re.sub(r"\w+$", "", text.strip())) for text in parameters]
    return [resolve(header, c_type) for c_type in types]


@pytest.mark.parametrize("symbol", sorted(probe.PROTOTYPES.keys() - {OLDER_SYMBOL}))
def test_prototype_and_symbol_version(header, symbol):
    name = re.sub(r"_v\d$", "", symbol)
    alias = re.search(rf"#define {name} +(?:__CUDA_API_PT\w+\()?(\w+)", header)
    assert symbol == (alias[1] if alias else name)
    assert probe.PROTOTYPES[symbol] == parameter_types(header, header, name)


def test_the_one_older_symbol_is_still_declared(cuda_h, header):
    assert probe.PROTOTYPES[OLDER_SYMBOL] == parameter_types(header, cuda_h.read_text(), OLDER_SYMBOL)


def test_error_codes(header):
    ours = re.findall(r"(CUDA_\w+) = (\d+)", (build.SOURCES / "api.h").read_text())
    ours.append(("CUDA_ERROR_OUT_OF_MEMORY", str(probe.CUDA_ERROR_OUT_OF_MEMORY)))
    assert len(ours) > 10
    assert set(ours) <= set(re.findall(r"(CUDA_\w+) += (\d+)", header))


def test_structures_and_constants(cuda_h, tmp_path):
    """The compiler holds each size, offset and value that the probe and the stand-in assume against each header."""
    facts = [f"{name} == {value}" for name, value in vars(probe).items() if name.startswith("CU_MEM")]
    attributes = re.findall(r"(CU_(?:DEVICE|MEMPOOL)_\w+) = (\d+)", (build.SOURCES / "api.h").read_text())
    facts += [f"{name} == {value}" for name, value in attributes]
    for name, structure in STRUCTURES.items():
        facts.append(f"sizeof({name}) == {ctypes.sizeof(structure)}")
        for field, _ in structure._fields_:
            place = getattr(structure, field)
            facts.append(f"offsetof({name}, {field}) == {place.offset}")
            facts.append(f"sizeof((({name} *)0)->{field}) == {place.size}")
    assert len(facts) == 30
    source = tmp_path / "facts.c"
    source.write_text('#include "sim.h"\n' + "".join(f'_Static_assert({fact}, "");\n' for fact in facts))
    for which_header in (["-DSIM_USE_CUDA_H", f"-I{cuda_h.parent}"], []):
        build.compile_library(tmp_path / "checked.so", [*which_header, f"-I{build.SOURCES}", str(source)])


def test_the_stand_in_compiles_against_the_header_without_a_warning(cuda_h, tmp_path):
    strict = ["-DSIM_USE_CUDA_H", f"-I{cuda_h.parent}", "-Wall", "-Wextra", "-Werror"]
    build.compile_library(tmp_path / "checked.so", strict)
    library = ctypes.CDLL(str(tmp_path / "checked.so"))
    assert [name for name in probe.PROTOTYPES if not hasattr(library, name)] == []


def test_the_other_stand_ins_compile_without_a_warning(tmp_path):
    strict = ["-Wall", "-Wextra", "-Werror"]
    build.compile_nvml(tmp_path / "nvml.so", strict)
    build.compile_hami(tmp_path / "hami.so", build.library_dir(), strict)
    assert ctypes.CDLL(str(tmp_path / "nvml.so")).nvmlDeviceGetCount_v2(ctypes.byref(ctypes.c_uint())) == 1
