/* The entry points of NVML that describe a container's cards and the processes on them.
 *
 * HAMi-core calls them from a thread of its own, so after nvmlInit they only read.
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>

#include "nvml.h"

enum { MAX_DEVICES = 16 };

/* NVML names processes by their PIDs on the host, which a container cannot know. A slot's number is as unique. */
enum { FIRST_HOST_PID = 100000 };

static struct nvmlDevice_st devices[MAX_DEVICES];
static unsigned int device_count;

static nvmlReturn_t copy_text(char *to, unsigned int size, const char *text) {
    return snprintf(to, size, "%s", text) < (int)size ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

static bool is_in_use(nvmlDevice_t device, const struct slot *slot) {
    return slot->bytes && card_owner_lives(&device->card, slot);
}

nvmlReturn_t nvmlInit_v2(void) {
    if (device_count) return NVML_SUCCESS;
    settings_read();
    char *list = strdupa(settings.visible);
    for (char *uuid; device_count < MAX_DEVICES && (uuid = strsep(&list, ","));) {
        nvmlDevice_t device = &devices[device_count];
        if (copy_text(device->uuid, sizeof device->uuid, uuid) == NVML_SUCCESS &&
            card_open(&device->card, settings.cards, uuid))
            device->index = device_count++;
    }
    return device_count ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED;
}

EXPORT nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }

EXPORT const char *nvmlErrorString(nvmlReturn_t result) {
    switch (result) {
    case NVML_SUCCESS: return "Success";
    case NVML_ERROR_UNINITIALIZED: return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT: return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
    case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
    case NVML_ERROR_NOT_FOUND: return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE: return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_ERROR_TIMEOUT: return "Timeout";
    case NVML_ERROR_OPERATING_SYSTEM: return "GPU access blocked by the operating system";
    }
    return "Unknown Error";
}

EXPORT nvmlReturn_t nvmlDeviceGetCount_v2(unsigned int *count) {
    *count = device_count;
    return device_count ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned int index, nvmlDevice_t *device) {
    if (index >= device_count) return NVML_ERROR_INVALID_ARGUMENT;
    *device = &devices[index];
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned int index, nvmlDevice_t *device) {
    return nvmlDeviceGetHandleByIndex_v2(index, device);
}

EXPORT nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned int *index) {
    *index = device->index;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned int size) {
    return copy_text(uuid, size, device->uuid);
}

EXPORT nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned int size) {
    return copy_text(name, size, device->card.file->name);
}

/* NVML's total is the card's label. What CUDA does not offer of that counts as used. */
EXPORT nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    const struct card_file *file = device->card.file;
    uint64_t held = file->foreign_bytes;
    EACH_SLOT(slot, &device->card)
        if (is_in_use(device, slot)) held += slot->bytes;
    uint64_t free_bytes = file->total_bytes - MIN(held, file->total_bytes);
    *memory = (nvmlMemory_t){.total = file->label_bytes, .free = free_bytes, .used = file->label_bytes - free_bytes};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned int *count,
                                                  nvmlProcessInfo_v1_t *processes) {
    unsigned int room = *count;
    *count = 0;
    EACH_SLOT(slot, &device->card) {
        if (!is_in_use(device, slot)) continue;
        unsigned int pid = FIRST_HOST_PID + (unsigned int)(slot - device->card.file->slots);
        if (*count < room) processes[*count] = (nvmlProcessInfo_v1_t){pid, slot->bytes};
        ++*count;
    }
    return *count <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

/* Simulated kernels take no time, so there is never a sample. */
EXPORT nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, void *samples, unsigned int *count,
                                                    unsigned long long since) {
    (void)device, (void)samples, (void)since;
    *count = 0;
    return NVML_ERROR_NOT_FOUND;
}
