/* The entry points of NVML that NVIDIA's device plugin, GFD and container toolkit call on the rig's node.
 *
 * They describe A100s that are always healthy and have neither MIG nor NVLink. The callers look up the calls
 * for those two features and for fabrics before they use them, so most of them are simply absent.
 */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "nvml.h"

enum { TOPOLOGY_HOST_BRIDGE = 30, EVENT_XID_CRITICAL_ERROR = 8, ARCHITECTURE_AMPERE = 7 };

typedef struct {
    char short_bus_id[16];
    unsigned int domain, bus, device, device_and_vendor, subsystem_and_vendor;
    char bus_id[32];
} nvmlPciInfo_t;

typedef struct {
    const char *cgroup;
    unsigned long long soft_bytes, hard_bytes;
} nvmlSetMemoryLimits_v1_t;

EXPORT nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned int size) {
    FILE *file = fopen(NODE_HOME "/driver-version", "re");
    if (!file) return NVML_ERROR_DRIVER_NOT_LOADED;
    bool fits = fgets(version, (int)size, file) && fgetc(file) == EOF;
    fclose(file);
    return fits ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

EXPORT nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) {
    *version = DRIVER_VERSION;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    for (unsigned int index = 0; nvmlDeviceGetHandleByIndex_v2(index, device) == NVML_SUCCESS; index++)
        if (strcmp((*device)->uuid, uuid) == 0) return NVML_SUCCESS;
    return NVML_ERROR_NOT_FOUND;
}

EXPORT nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned int *minor) {
    return node_minor(device->uuid, minor) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

/* Each card has a bus of its own, numbered from 1. The rig lists the same addresses in /sys. */
EXPORT nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    unsigned int minor;
    if (!node_minor(device->uuid, &minor)) return NVML_ERROR_NOT_SUPPORTED;
    unsigned char bus = (unsigned char)(minor + 1);
    *pci = (nvmlPciInfo_t){.bus = bus, .device_and_vendor = 0x20b010de, .subsystem_and_vendor = 0x134f10de};
    snprintf(pci->short_bus_id, sizeof pci->short_bus_id, "0000:%02X:00.0", bus);
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.0", bus);
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) {
    (void)device;
    *major = 8;
    *minor = 0;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetArchitecture(nvmlDevice_t device, unsigned int *architecture) {
    (void)device;
    *architecture = ARCHITECTURE_AMPERE;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t one, nvmlDevice_t other, int *level) {
    (void)one, (void)other;
    *level = TOPOLOGY_HOST_BRIDGE;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned int link, int *is_active) {
    (void)device, (void)link, (void)is_active;
    return NVML_ERROR_NOT_SUPPORTED;
}

/* The device plugin waits on an event set for a card to fail. None does, so the set needs no state. */
EXPORT nvmlReturn_t nvmlEventSetCreate(void **set) {
    *set = NULL;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlEventSetFree(void *set) {
    (void)set;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceGetSupportedEventTypes(nvmlDevice_t device, unsigned long long *types) {
    (void)device;
    *types = EVENT_XID_CRITICAL_ERROR;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, void *set) {
    (void)device, (void)types, (void)set;
    return NVML_SUCCESS;
}

EXPORT nvmlReturn_t nvmlEventSetWait_v2(void *set, void *event, unsigned int milliseconds) {
    (void)set, (void)event;
    usleep(milliseconds * 1000);
    return NVML_ERROR_TIMEOUT;
}

/* The toolkit's memory hook calls this. The stand-in driver finds the limits again by its own cgroup. */
EXPORT nvmlReturn_t nvmlDeviceSetMemoryLimits_v1(nvmlDevice_t device, const nvmlSetMemoryLimits_v1_t *limits) {
    if (geteuid() != 0) return NVML_ERROR_NO_PERMISSION;
    if (limits->soft_bytes > limits->hard_bytes || limits->hard_bytes > device->card.file->label_bytes)
        return NVML_ERROR_INVALID_ARGUMENT;
    char path[PATH_MAX];
    FILE *file = node_limits_path(path, sizeof path, device->uuid, limits->cgroup) ? fopen(path, "we") : NULL;
    if (!file) return NVML_ERROR_OPERATING_SYSTEM;
    fprintf(file, "%llu %llu\n", limits->soft_bytes, limits->hard_bytes);
    return fclose(file) == 0 ? NVML_SUCCESS : NVML_ERROR_OPERATING_SYSTEM;
}
