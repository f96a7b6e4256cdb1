"""In these scenarios a container has run out of GPU memory. The cards have 40,960 MiB."""

from tests.why.metered import HAMI, KEY, NV, fraction, in_mode
from tests.why.scenario import scenario
from tests.why.world import ago, condition

NO_LOG = {"in_files": "container-failing"}
GIB = 2**30


def pytorch(wanted, total, free, held, more=""):
    return (
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {wanted:.2f} GiB. GPU 0 has a total capacity "
        f"of {total:.2f} GiB of which {free:.2f} GiB is free. Including non-PyTorch memory, this process has "
        f"{held:.2f} GiB memory in use. {more}Of the allocated memory {held - 1:.2f} GiB is allocated by PyTorch, "
        "and 512.00 MiB is reserved by PyTorch but unallocated."
    )


def xla(wanted, in_use, pool, last_line):
    return "\n".join(
        (
            f"W bfc_allocator.cc:512] Allocator (GPU_0_bfc) ran out of memory trying to allocate {wanted:.2f}GiB "
            f"(rounded to {int(wanted * GIB)}) from the lower end requested by op",
            f"I bfc_allocator.cc:1104] Sum Total of in-use chunks: {in_use:.2f}GiB",
            f"I bfc_allocator.cc:1106] Allocator memory summary: pool size {pool:.2f}GiB, pool limit {pool:.2f}GiB",
            last_line,
        )
    )


def vllm(free, total):
    return (
        f"ValueError: Free memory on device cuda:0 ({free}/{total} GiB) on startup is less than desired GPU memory "
        f"utilization (0.99, {0.99 * total:.2f} GiB). Decrease GPU memory utilization."
    )


def crash(w, pod, log, code=1, reason="Error"):
    ended = {"terminated": {"reason": reason, "exitCode": code, "finishedAt": ago(1)}}
    status = {"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended}
    pod["status"] |= {"conditions": [condition("Ready", False)], "containerStatuses": [status]}
    w.log_texts[f"{pod['metadata']['name']} --previous"] = f"epoch 3\n{log}\n"
    return status


@scenario(
    "gpu-memory-limit",
    message=("main", "20,480 MiB"),
    details=("20,480 MiB", "40,960 MiB", "19,456 MiB", "23,552 MiB"),
    next_step='gpu-fraction: "0.6"',
    **NO_LOG,
)
def pytorch_reaches_its_half(w):
    crash(w, fraction(in_mode(w, NV)), pytorch(4, 20, 1, 19))


@scenario("gpu-memory-limit", next_step=f'{KEY}gpu-memory.limit: "29696Mi"', **NO_LOG)
def pytorch_reaches_the_limit_of_its_burst(w):
    crash(w, fraction(in_mode(w, NV), limit="25Gi"), pytorch(4, 25, 1, 24))


@scenario("gpu-memory-limit", details="OOM", next_step='gpu-fraction: "0.58"', **NO_LOG)
def hami_core_refuses_a_program_that_gives_no_figures(w):
    log = f"[HAMI-core ERROR (pid:7 thread=1 allocator.c:52)]: Device 0 OOM {22 * GIB} / {20 * GIB}"
    crash(w, fraction(in_mode(w, HAMI)), f"{log}\nRuntimeError: CUDA error: out of memory")


@scenario("gpu-memory-limit", details="CuPy", **NO_LOG)
def cupy_reaches_its_half(w):
    log = f"OutOfMemoryError: Out of memory allocating {8 * GIB:,} bytes (allocated so far: {16 * GIB:,} bytes)."
    crash(w, fraction(in_mode(w, NV)), log)


@scenario("gpu-memory-limit", details="TensorFlow", **NO_LOG)
def tensorflow_fills_a_pool_the_size_of_its_half(w):
    last = "OOM when allocating tensor with shape[8,8] and type float on GPU:0 by allocator GPU_0_bfc"
    crash(w, fraction(in_mode(w, NV)), xla(2, 18, 18.5, last))


@scenario("gpu-memory-limit", details="JAX", next_step='gpu-fraction: "0.57"', **NO_LOG)
def jax_fills_three_quarters_of_its_half(w):
    last = "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 2.00GiB with allocator GPU_0_bfc on device 0."
    crash(w, fraction(in_mode(w, NV)), xla(2, 14, 15, last))


@scenario("gpu-memory-limit", next_step="--gpu-memory-utilization", **NO_LOG)
def vllm_leaves_no_room_for_its_context(w):
    crash(w, fraction(in_mode(w, NV)), vllm(19.5, 20.0))


@scenario("gpu-memory-limit", next_step=('gpu-fraction: "0.68"', "--max-model-len"), **NO_LOG)
def vllm_has_no_room_for_its_cache(w):
    log = "(8.0 GiB KV cache is needed, which is larger than the available KV cache memory (2.0 GiB)."
    crash(w, fraction(in_mode(w, HAMI)), log)


@scenario("gpu-card-full", details="team/neighbour", next_step="aliquot usage", **NO_LOG)
def driver_refuses_what_the_limit_allows(w):
    crash(w, fraction(in_mode(w, HAMI)), pytorch(2, 20, 12, 8))
    fraction(w, "neighbour")


@scenario("gpu-card-full", next_step=("10,240 MiB", 'gpu-fraction: "0.45"'), **NO_LOG)
def burst_finds_nothing_to_borrow(w):
    crash(w, fraction(in_mode(w, NV), share="0.25", limit="30Gi"), pytorch(2, 30, 14, 16))


@scenario("gpu-card-full", details=(137, "mpsd"), next_step='gpu-fraction: "0.75"')
def borrower_is_killed_for_a_neighbour(w):
    crash(w, fraction(in_mode(w, NV), share="0.25", limit="30Gi"), "", code=137)


@scenario("gpu-card-full", next_step="enforcer", **NO_LOG)
def nothing_caps_the_neighbours(w):
    crash(w, w.running(), pytorch(2, 39.5, 1, 8))


@scenario("gpu-card-full", next_step="enforcer", **NO_LOG)
def vllm_wants_most_of_a_card_that_it_shares(w):
    crash(w, w.running(), vllm(20.1, 39.5))


@scenario("gpu-card-full", next_step=("40,960 MiB", "larger GPU"), **NO_LOG)
def whole_card_is_too_small(w):
    crash(w, w.running({}, gpus=1), pytorch(8, 39.5, 1.5, 38))


@scenario("gpu-out-of-memory", message=("4,096 MiB", "PyTorch"), **NO_LOG)
def pytorch_keeps_to_a_budget_of_its_own(w):
    crash(w, fraction(in_mode(w, NV)), pytorch(2, 20, 16, 4, "4.00 GiB allowed; "))


@scenario("gpu-out-of-memory", next_step="gpu-fraction", **NO_LOG)
def cuda_gives_no_figures(w):
    crash(w, fraction(in_mode(w, NV)), "RuntimeError: CUDA error: out of memory")


@scenario("gpu-out-of-memory", **NO_LOG)
def another_process_or_a_neighbour_holds_the_rest(w):
    crash(w, fraction(in_mode(w, NV)), pytorch(2, 20, 1, 6))


@scenario("container-failing", next_step="resources.limits.memory")
def host_memory_runs_out_under_a_burst(w):
    crash(w, fraction(in_mode(w, NV), limit="30Gi"), "", code=137, reason="OOMKilled")


@scenario("container-failing")
def tensorflow_survives_a_refusal_and_fails_otherwise(w):
    log = "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.68GiB with freed_by_count=0."
    crash(w, fraction(in_mode(w, NV)), f"{log}\nKeyError: 'label'")
