/* The CUDA calls that HAMi-core intercepts in order to count memory. A program gets them from dlsym.
 *
 * What is missing here, HAMi-core 8f3a89c does not count either: cuCtxCreate, cuMemAllocFromPoolAsync, and the
 * memory that a pool keeps after cuMemFreeAsync.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hami.h"

/* What HAMi-core returns where a pool is at the limit, and for a block that it has no record of. */
#define HAMI_FAILURE ((CUresult)-1)

#ifdef __aarch64__
#define DLSYM_VERSION "GLIBC_2.17"
#else
#define DLSYM_VERSION "GLIBC_2.2.5"
#endif

/* The driver's own entry points. */
CUresult cuInit(unsigned int);
CUresult cuCtxGetDevice(CUdevice *);
CUresult cuDevicePrimaryCtxRetain(CUcontext *, CUdevice);
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice);
CUresult cuMemGetInfo_v2(size_t *, size_t *);
CUresult cuMemAlloc_v2(CUdeviceptr *, size_t);
CUresult cuMemAllocManaged(CUdeviceptr *, size_t, unsigned int);
CUresult cuMemAllocAsync(CUdeviceptr *, size_t, CUstream);
CUresult cuMemCreate(CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, unsigned long long);
CUresult cuMemFree_v2(CUdeviceptr);
CUresult cuMemFreeAsync(CUdeviceptr, CUstream);
CUresult cuMemRelease(CUmemGenericAllocationHandle);

static bool is_initialized;
static uint64_t context_bytes;
static uint32_t devices_with_context;

/* The blocks that this process was charged for, by address or by handle. */
static struct block {
    uint64_t key, bytes;
    CUdevice device;
    struct block *next;
} *blocks;

static CUdevice current_device(void) {
    CUdevice device = 0;
    cuCtxGetDevice(&device);
    return device;
}

static bool admits(size_t bytes, const char *unless_fault) {
    if (!is_initialized) return true; /* the driver has an error for that */
    return (unless_fault && fault_is(unless_fault)) || usage_admits(current_device(), bytes);
}

static CUresult charge(uint64_t key, size_t bytes) {
    struct block *block = malloc(sizeof *block);
    if (!block) abort();
    *block = (struct block){key, bytes, current_device(), blocks};
    blocks = block;
    usage_add(block->device, (int64_t)bytes);
    return CUDA_SUCCESS;
}

static CUresult refund(uint64_t key) {
    struct block **link = &blocks, *block;
    while (*link && (*link)->key != key) link = &(*link)->next;
    if (!(block = *link)) return HAMI_FAILURE;
    if (!fault_is("leak")) usage_add(block->device, -(int64_t)block->bytes);
    *link = block->next;
    free(block);
    return CUDA_SUCCESS;
}

/* Opens a context on the first device for a moment, and sees which process NVML adds to its list. */
static uint64_t measure_context(void) {
    static nvmlProcessInfo_v1_t before[CARD_SLOTS], after[CARD_SLOTS];
    unsigned int count_before = CARD_SLOTS, count_after = CARD_SLOTS;
    nvmlDevice_t device;
    CUcontext context;
    if (nvmlInit_v2() || nvmlDeviceGetHandleByIndex_v2(0, &device) ||
        nvmlDeviceGetComputeRunningProcesses(device, &count_before, before) || cuDevicePrimaryCtxRetain(&context, 0))
        return 0;
    nvmlDeviceGetComputeRunningProcesses(device, &count_after, after);
    cuDevicePrimaryCtxRelease_v2(0);
    for (unsigned int i = 0; i < count_after; i++) {
        unsigned int j = 0;
        while (j < count_before && before[j].pid != after[i].pid) j++;
        if (j == count_before) return after[i].usedGpuMemory;
    }
    return 0;
}

static CUresult hooked_cuInit(unsigned int flags) {
    TRY(cuInit(flags));
    if (is_initialized) return CUDA_SUCCESS;
    is_initialized = true;
    settings_read();
    usage_join();
    context_bytes = measure_context();
    fputs("[HAMI-core Msg (simulated)]: Initialized\n", stderr);
    return CUDA_SUCCESS;
}

/* The primary context is charged, but never refused. */
static CUresult hooked_cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    TRY(cuDevicePrimaryCtxRetain(context, device));
    if (!(devices_with_context >> device & 1)) usage_add(device, (int64_t)context_bytes);
    devices_with_context |= 1u << device;
    return CUDA_SUCCESS;
}

/* The answer comes from the container's own accounts, which know nothing of the neighbours. */
static CUresult hooked_cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    TRY(cuMemGetInfo_v2(free_bytes, total_bytes));
    uint64_t limit = fault_is("limit-hidden") ? 0 : usage_limit(current_device());
    uint64_t used = usage_total(current_device());
    if (limit && used > limit) return CUDA_ERROR_INVALID_VALUE;
    if (limit) *total_bytes = MIN(limit, *total_bytes);
    *free_bytes = *total_bytes - MIN(used, *total_bytes);
    return CUDA_SUCCESS;
}

static CUresult hooked_cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    if (!admits(bytes, NULL)) return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(cuMemAlloc_v2(address, bytes));
    return charge(*address, bytes);
}

static CUresult hooked_cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned int flags) {
    if (!admits(bytes, "managed-uncapped")) return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(cuMemAllocManaged(address, bytes, flags));
    return charge(*address, bytes);
}

static CUresult hooked_cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
    if (!admits(bytes, "pool-uncapped")) return HAMI_FAILURE;
    TRY(cuMemAllocAsync(address, bytes, stream));
    return charge(*address, bytes);
}

static CUresult hooked_cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                                   const CUmemAllocationProp *kind, unsigned long long flags) {
    if (!admits(bytes, "vmm-uncapped")) return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(cuMemCreate(handle, bytes, kind, flags));
    return charge(*handle, bytes);
}

static CUresult hooked_cuMemFree_v2(CUdeviceptr address) {
    TRY(refund(address));
    return cuMemFree_v2(address);
}

static CUresult hooked_cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    TRY(refund(address));
    return cuMemFreeAsync(address, stream);
}

static CUresult hooked_cuMemRelease(CUmemGenericAllocationHandle handle) {
    TRY(cuMemRelease(handle));
    return refund(handle);
}

EXPORT void *dlsym(void *restrict library, const char *restrict name) {
#define HOOK(function) \
    if (strcmp(name, #function) == 0) return (void *)hooked_##function
    HOOK(cuInit);
    HOOK(cuDevicePrimaryCtxRetain);
    HOOK(cuMemGetInfo_v2);
    HOOK(cuMemAlloc_v2);
    HOOK(cuMemAllocManaged);
    HOOK(cuMemAllocAsync);
    HOOK(cuMemCreate);
    HOOK(cuMemFree_v2);
    HOOK(cuMemFreeAsync);
    HOOK(cuMemRelease);
    void *(*loaders_own)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);
    return loaders_own(library, name);
}
