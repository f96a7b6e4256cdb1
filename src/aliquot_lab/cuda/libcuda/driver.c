/* The entry points of the CUDA driver API. runtime.py describes the environment that configures them. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sim.h"

enum { MAX_DEVICES = 16, DRIVER_VERSION = 13040, MAX_BLOCK_SIZE = 1024 };
#define PAGE (2 * MIB)

/* A device and its primary context. */
struct CUctx_st {
    CUuuid uuid;
    struct card card;
    int retained;
    uint64_t stray_writes_seen;
    CUresult broken; /* a kernel's fault, which every later call returns */
};

static struct CUctx_st devices[MAX_DEVICES], *current;
static int device_count;
static uint64_t limit; /* bytes for this container on each device; 0 is no limit */
static bool is_hami;

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static bool fault_is(const char *name) { return strcmp(setting("SIM_GPU_FAULT"), name) == 0; }

static bool parse_uuid(const char *text, CUuuid *uuid) {
    if (strncmp(text, "GPU-", 4) != 0) return false;
    text += 4;
    for (size_t i = 0; i < sizeof uuid->bytes; i++, text += 2) {
        if (*text == '-') text++;
        if (strlen(text) < 2 || sscanf(text, "%2hhx", (unsigned char *)&uuid->bytes[i]) != 1) return false;
    }
    return true;
}

static CUresult check_device(CUdevice device) {
    if (!device_count) return CUDA_ERROR_NOT_INITIALIZED;
    return device >= 0 && device < device_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

/* A neighbour's stray write lands in the middle of our newest allocation. */
static void suffer_stray_writes(void) {
    if (current->stray_writes_seen == current->card.file->stray_writes) return;
    current->stray_writes_seen = current->card.file->stray_writes;
    struct allocation *victim = memory_newest((int)(current - devices));
    if (!victim) return;
    unsigned char byte;
    memory_read(victim, victim->start + victim->size / 2, &byte, 1);
    byte++;
    memory_write(victim, victim->start + victim->size / 2, &byte, 1);
}

static CUresult check_context(void) {
    if (!device_count) return CUDA_ERROR_NOT_INITIALIZED;
    if (!current || !current->retained) return CUDA_ERROR_INVALID_CONTEXT;
    suffer_stray_writes();
    return current->broken;
}

static CUresult charge(struct CUctx_st *context, uint64_t bytes) {
    struct card *card = &context->card;
    card_lock(card);
    struct usage used = card_usage(card);
    bool over_limit = limit && !fault_is("unenforced") && used.container + bytes > limit;
    bool granted = !over_limit && used.card + bytes <= card->file->total_bytes;
    if (granted) card->mine->bytes += bytes;
    else if (fault_is("corrupt")) context->stray_writes_seen = ++card->file->stray_writes;
    card_unlock(card);
    if (over_limit && is_hami)
        fprintf(stderr, "[HAMI-core ERROR (simulated)]: Device %d OOM %llu / %llu\n", (int)(context - devices),
                (unsigned long long)(used.container + bytes), (unsigned long long)limit);
    return granted ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static void refund(struct CUctx_st *context, uint64_t bytes) {
    card_lock(&context->card);
    context->card.mine->bytes -= bytes;
    card_unlock(&context->card);
}

static void release(struct allocation *allocation) {
    refund(&devices[allocation->device], allocation->charged);
    memory_delete(allocation);
}

static CUresult allocate(CUdeviceptr *address, size_t size, bool is_charged) {
    TRY(check_context());
    if (!address || !size) return CUDA_ERROR_INVALID_VALUE;
    if (size > (uint64_t)1 << 46) return CUDA_ERROR_OUT_OF_MEMORY;
    if (size > PAGE && fault_is("crash")) __builtin_trap();
    while (size > PAGE && fault_is("hang")) pause();
    uint64_t charged = is_charged ? (size + PAGE - 1) / PAGE * PAGE : 0;
    TRY(charge(current, charged));
    *address = memory_new(size, charged, (int)(current - devices))->start;
    return CUDA_SUCCESS;
}

static CUresult find(CUdeviceptr address, size_t size, struct allocation **allocation) {
    TRY(check_context());
    return (*allocation = memory_find(address, size)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static uint64_t visible_total(const struct card *card) {
    return limit ? MIN(limit, card->file->total_bytes) : card->file->total_bytes;
}

EXPORT CUresult cuInit(unsigned int flags) {
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (device_count) return CUDA_SUCCESS;
    limit = strtoull(setting("SIM_GPU_LIMIT_MIB"), NULL, 10) * MIB;
    is_hami = strcmp(setting("SIM_GPU_ENFORCER"), "hami") == 0;
    if (is_hami) fputs("[HAMI-core Msg (simulated)]: Initialized\n", stderr);
    char *list = strdupa(setting("SIM_GPU_VISIBLE"));
    for (char *uuid; device_count < MAX_DEVICES && (uuid = strsep(&list, ","));) {
        struct CUctx_st *device = &devices[device_count];
        if (parse_uuid(uuid, &device->uuid) && card_open(&device->card, setting("SIM_GPU_CARDS"), uuid))
            device_count++;
    }
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

EXPORT CUresult cuDriverGetVersion(int *version) {
    *version = DRIVER_VERSION;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuGetErrorName(CUresult code, const char **name) {
#define NAME(constant) case constant: *name = #constant; return CUDA_SUCCESS
    switch (code) {
        NAME(CUDA_SUCCESS);
        NAME(CUDA_ERROR_INVALID_VALUE);
        NAME(CUDA_ERROR_OUT_OF_MEMORY);
        NAME(CUDA_ERROR_NOT_INITIALIZED);
        NAME(CUDA_ERROR_DEVICE_UNAVAILABLE);
        NAME(CUDA_ERROR_NO_DEVICE);
        NAME(CUDA_ERROR_INVALID_DEVICE);
        NAME(CUDA_ERROR_INVALID_CONTEXT);
        NAME(CUDA_ERROR_INVALID_PTX);
        NAME(CUDA_ERROR_INVALID_HANDLE);
        NAME(CUDA_ERROR_NOT_FOUND);
        NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
        NAME(CUDA_ERROR_MISALIGNED_ADDRESS);
        NAME(CUDA_ERROR_LAUNCH_FAILED);
    default: *name = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}

EXPORT CUresult cuDeviceGetCount(int *count) {
    TRY(check_device(0));
    *count = device_count;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    TRY(check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    TRY(check_device(device));
    if (length <= 0) return CUDA_ERROR_INVALID_VALUE;
    snprintf(name, (size_t)length, "%s", devices[device].card.file->name);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    TRY(check_device(device));
    *uuid = devices[device].uuid;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice ordinal) {
    TRY(check_device(ordinal));
    struct CUctx_st *device = &devices[ordinal];
    if (!card_join(&device->card, setting("SIM_GPU_CONTAINER"))) return CUDA_ERROR_DEVICE_UNAVAILABLE;
    if (!device->retained) {
        TRY(charge(device, device->card.file->context_bytes));
        device->stray_writes_seen = device->card.file->stray_writes;
    }
    device->retained++;
    *context = device;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDevicePrimaryCtxRelease_v2(CUdevice ordinal) {
    TRY(check_device(ordinal));
    struct CUctx_st *device = &devices[ordinal];
    if (!device->retained) return CUDA_ERROR_INVALID_CONTEXT;
    if (--device->retained) return CUDA_SUCCESS;
    for (struct allocation *allocation; (allocation = memory_newest(ordinal));) release(allocation);
    refund(device, device->card.file->context_bytes);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSetCurrent(CUcontext context) {
    TRY(check_device(0));
    if (context && (context < devices || context >= devices + device_count)) return CUDA_ERROR_INVALID_CONTEXT;
    current = context;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSynchronize(void) { return check_context(); }

EXPORT CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    TRY(check_context());
    struct card *card = &current->card;
    card_lock(card);
    struct usage used = card_usage(card);
    card_unlock(card);
    *total_bytes = visible_total(card);
    if (is_hami && used.container > *total_bytes) return CUDA_ERROR_INVALID_VALUE;
    *free_bytes = *total_bytes - MIN(used.container, *total_bytes);
    /* HAMi-core keeps its own accounts and knows nothing of the neighbours. */
    if (!is_hami) *free_bytes = MIN(*free_bytes, card->file->total_bytes - used.card);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) { return allocate(address, size, true); }

/* The driver's limit does not cover managed memory; HAMi-core's does. */
EXPORT CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned int flags) {
    return flags == 1 || flags == 2 ? allocate(address, size, is_hami) : CUDA_ERROR_INVALID_VALUE;
}

EXPORT CUresult cuMemFree_v2(CUdeviceptr address) {
    struct allocation *allocation;
    TRY(find(address, 1, &allocation));
    if (address != allocation->start) return CUDA_ERROR_INVALID_VALUE;
    release(allocation);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemsetD32_v2(CUdeviceptr address, unsigned int word, size_t count) {
    struct allocation *allocation;
    if (address % 4 || count > SIZE_MAX / 4) return CUDA_ERROR_INVALID_VALUE;
    TRY(find(address, count * 4, &allocation));
    memory_fill(allocation, address, count * 4, word);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemcpyHtoD_v2(CUdeviceptr address, const void *from, size_t size) {
    struct allocation *allocation;
    TRY(find(address, size, &allocation));
    memory_write(allocation, address, from, size);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr address, size_t size) {
    struct allocation *allocation;
    TRY(find(address, size, &allocation));
    memory_read(allocation, address, to, size);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    TRY(check_context());
    struct CUmod_st *parsed = calloc(1, sizeof *parsed);
    if (!parsed) return CUDA_ERROR_OUT_OF_MEMORY;
    if (!ptx_parse(image, parsed)) {
        free(parsed);
        return CUDA_ERROR_INVALID_PTX;
    }
    *module = parsed;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name) {
    TRY(check_context());
    if (!module) return CUDA_ERROR_INVALID_HANDLE;
    for (int i = 0; i < module->kernel_count; i++) {
        if (strcmp(module->kernels[i].name, name) != 0) continue;
        *kernel = &module->kernels[i];
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

/* One-dimensional launches on the default stream. As on a GPU, a fault shows only at the next call. */
EXPORT CUresult cuLaunchKernel(CUfunction kernel, unsigned int grid_x, unsigned int grid_y, unsigned int grid_z,
                               unsigned int block_x, unsigned int block_y, unsigned int block_z,
                               unsigned int shared_bytes, CUstream stream, void **params, void **extra) {
    TRY(check_context());
    if (!kernel || stream) return CUDA_ERROR_INVALID_HANDLE;
    bool is_flat = grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1;
    bool fits = grid_x && grid_x <= INT32_MAX && block_x && block_x <= MAX_BLOCK_SIZE;
    if (!is_flat || !fits || shared_bytes || extra || (kernel->param_count && !params))
        return CUDA_ERROR_INVALID_VALUE;
    current->broken = ptx_run(kernel, grid_x, block_x, params);
    return CUDA_SUCCESS;
}
