/* The entry points of the CUDA driver API for devices, contexts and kernels. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sim.h"

enum { MAX_DEVICES = 16, MAX_BLOCK_SIZE = 1024 };
enum { A100_MULTIPROCESSORS = 108, A100_THREADS_PER_MULTIPROCESSOR = 2048 };

static struct CUctx_st devices[MAX_DEVICES];
static int device_count;
struct CUctx_st *current;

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
    struct allocation *victim = memory_newest(current);
    if (!victim) return;
    unsigned char byte;
    memory_read(victim, victim->start + victim->size / 2, &byte, 1);
    byte++;
    memory_write(victim, victim->start + victim->size / 2, &byte, 1);
}

CUresult check_context(void) {
    if (!device_count) return CUDA_ERROR_NOT_INITIALIZED;
    if (!current || !current->retained) return CUDA_ERROR_INVALID_CONTEXT;
    suffer_stray_writes();
    if (fault_is("kill-spreads")) {
        card_lock(&current->card);
        card_reap(&current->card);
        card_unlock(&current->card);
    }
    return (CUresult)current->card.mine->broken;
}

/* A kernel's fault ends its own context. MPS clients on one card share a context, so it ends theirs too. */
static void suffer_fault(CUresult error) {
    struct card *card = &current->card;
    card_lock(card);
    card->mine->broken = error;
    if (settings.sm_sharing || fault_is("fault-spreads")) card_break(card, error, !fault_is("fault-spreads"));
    card_unlock(card);
}

/* A forked child inherits the card's file, as it does a device node's, and so keeps its parent's memory held. */
static void note_fork(void) {
    for (struct CUctx_st *device = devices; device < devices + device_count; device++) {
        if (!device->retained) continue;
        device->has_forked = true;
        enforcer_recount(device);
    }
}

EXPORT CUresult cuInit(unsigned int flags) {
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (device_count) return CUDA_SUCCESS;
    settings_read();
    if (fault_is("mute")) dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    pthread_atfork(NULL, note_fork, NULL);
    char *list = strdupa(settings.visible);
    for (char *uuid; device_count < MAX_DEVICES && (uuid = strsep(&list, ","));) {
        struct CUctx_st *device = &devices[device_count];
        if (parse_uuid(uuid, &device->uuid) && card_open(&device->card, settings.cards, uuid))
            device->ordinal = device_count++;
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

EXPORT CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    TRY(check_device(device));
    if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *value = A100_MULTIPROCESSORS;
    else if (attribute == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) *value = A100_THREADS_PER_MULTIPROCESSOR;
    else return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice ordinal) {
    TRY(check_device(ordinal));
    struct CUctx_st *device = &devices[ordinal];
    if (!card_join(&device->card)) return CUDA_ERROR_DEVICE_UNAVAILABLE;
    if (!device->retained) {
        enforcer_admit(device);
        TRY(enforcer_charge(device, device->card.file->context_bytes, true));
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
    for (struct allocation *allocation; (allocation = memory_newest(device));) memory_delete(allocation);
    enforcer_refund(device, device->card.mine->bytes);
    device->extra_context_bytes = 0;
    memset(&device->pool, 0, sizeof device->pool);
    return CUDA_SUCCESS;
}

/* A further context costs as much as the primary one, which must exist. In all else the two are the same. */
EXPORT CUresult cuCtxCreate_v2(CUcontext *context, unsigned int flags, CUdevice ordinal) {
    TRY(check_device(ordinal));
    struct CUctx_st *device = &devices[ordinal];
    if (flags || !device->retained) return CUDA_ERROR_INVALID_VALUE;
    TRY(enforcer_charge(device, device->card.file->context_bytes, true));
    device->extra_context_bytes += device->card.file->context_bytes;
    enforcer_recount(device);
    *context = current = device;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSetCurrent(CUcontext context) {
    TRY(check_device(0));
    if (context && (context < devices || context >= devices + device_count)) return CUDA_ERROR_INVALID_CONTEXT;
    current = context;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxGetCurrent(CUcontext *context) {
    TRY(check_device(0));
    *context = current;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxGetDevice(CUdevice *device) {
    TRY(check_device(0));
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    *device = current->ordinal;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSynchronize(void) {
    TRY(check_context());
    pool_trim(current, current->pool.release_threshold);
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
    CUresult error = ptx_run(kernel, grid_x, block_x, params);
    if (error) suffer_fault(error);
    return CUDA_SUCCESS;
}
