"""These are the messages with which GPU frameworks and HAMi-core report that they ran out of GPU memory.

Each group is an amount, with its unit or in bytes:

- `wanted`: what was refused.
- `held`: what the process held. `allocated` is the same without CUDA's own context, and `cached` adds to that.
- `total` and `free`: what CUDA reported of the GPU.
- `budget`: the most that the program allows itself.
"""

import re

_SIZE = r"[0-9][0-9,.]{0,25} ?(?:[KMGT]iB|bytes|B)"
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"

# Source: pytorch/pytorch@001074d2 c10/cuda/CUDACachingAllocator.cpp
PYTORCH = re.compile(rf"CUDA out of memory\. Tried to allocate (?P<wanted>{_SIZE})")
PYTORCH_FIGURES = (
    re.compile(rf"has a total capaci?ty of (?P<total>{_SIZE}) of which (?P<free>{_SIZE}) is free"),
    re.compile(rf"(?P<budget>{_SIZE}) allowed;"),
    re.compile(rf"(?P<allocated>{_SIZE}) is allocated by PyTorch"),
    re.compile(rf"(?P<cached>{_SIZE}) is reserved by PyTorch"),
    # Unconfirmed: this was seen in users' logs, and the part of that file which writes it was not read.
    re.compile(rf"this process has (?P<held>{_SIZE}) memory in use"),
    # Unconfirmed: older releases, such as 1.13, word it so. It was read in copies of that file, and not at a tag.
    re.compile(rf"(?P<total>{_SIZE}) total capacity; {_SIZE} already allocated; (?P<free>{_SIZE}) free"),
    re.compile(rf"(?P<allocated>{_SIZE}) reserved in total by PyTorch"),
)

# Source: cupy/cupy@0024678e cupy/cuda/memory.pyx
CUPY = re.compile(rf"Out of memory allocating (?P<wanted>{_SIZE})")
CUPY_FIGURES = (
    re.compile(rf"allocated so far: (?P<allocated>{_SIZE})"),
    re.compile(rf"limit set to: (?P<budget>{_SIZE})"),
)

# TensorFlow also has allocators of the host's memory, whose names do not start with GPU.
# Source: tensorflow/tensorflow@010f3edc tensorflow/core/framework/op_kernel.cc
TENSORFLOW = re.compile(r"OOM when allocating tensor with shape.{0,300} by allocator GPU\w*")
# Source: openxla/xla@0aa95bd7 xla/stream_executor/integrations/tf_allocator_adapter.cc
JAX = re.compile(rf"Out of memory while trying to allocate (?P<wanted>{_SIZE})")
# Both use this allocator. Only its final failure is "rounded to": it also logs ones that its caller survives.
# Source: openxla/xla@00df9eef xla/tsl/framework/bfc_allocator.cc
XLA = re.compile(
    rf"Allocator \(GPU\w*\) ran out of memory trying to allocate (?P<wanted>{_SIZE}) \(rounded to"
)
XLA_FIGURES = (
    XLA,
    re.compile(rf"Sum Total of in-use chunks: (?P<allocated>{_SIZE})"),
    re.compile(rf", pool limit (?P<budget>{_SIZE})"),
)

# vLLM's amounts are in GiB. It takes a set share of CUDA's total, and checks before it allocates.
# Source: vllm-project/vllm@0027b027 vllm/v1/worker/utils.py
VLLM_STARTUP = re.compile(
    rf"Free memory on device (?:\S+ )?\((?P<free>{_NUMBER})/(?P<total>{_NUMBER}) GiB\) on startup is less than "
    rf"desired GPU memory utilization \({_NUMBER}, (?P<wanted>{_NUMBER}) GiB\)"
)
# Source: vllm-project/vllm@001cabc1 vllm/v1/core/kv_cache_utils.py
VLLM_CACHE = re.compile(
    rf"No available memory for the cache blocks|(?P<wanted>{_NUMBER}) GiB KV cache is needed, which is larger than "
    rf"the available KV cache memory \((?P<free>{_NUMBER}) GiB\)"
)

# The library logs this when its own limit refuses an allocation, and nothing when the driver does.
# Source: Project-HAMi/HAMi-core@8f3a89c src/allocator/allocator.c
HAMI_CORE = re.compile(r"Device [0-9]+ OOM (?P<wanted>[0-9]{1,20}) / (?P<total>[0-9]{1,20})")

# Unconfirmed: this was read in copies of ggml-cuda.cu, and not at a tag. Ollama runs the same code.
LLAMA_CPP = re.compile(rf"allocating (?P<wanted>{_SIZE}) on device [0-9]+: cudaMalloc failed: out of memory")

# Unconfirmed: these are how programs, NCCL, ONNX Runtime and cuBLAS usually print CUDA's error 2, with no figures.
CUDA = re.compile(
    r"(?:CUDA|Cuda) (?:error|failure)(?: 2)?:? '?out of memory|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation"
    r"|CUBLAS_STATUS_ALLOC_FAILED"
)

# A container that the kernel killed for the host's memory has this reason. One that mpsd killed has only the code.
# Source: kubernetes/cri-api@v0.35.4 pkg/apis/runtime/v1/api.proto
HOST_OUT_OF_MEMORY, KILLED_EXIT_CODE = "OOMKilled", 137

# Unconfirmed: the runtimes give these reasons for a container that ran, as pods' statuses show them.
ENDED_BY_ITSELF = ("Completed", "Error", HOST_OUT_OF_MEMORY)
"""With one of these, a termination message is the program's own, and not the runtime's."""
