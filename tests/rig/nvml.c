/* A stand-in for the few NVML calls that KAI's reservation pod and the rig's operands make.
 * It describes the cards that the simulated runtime named in the container's environment. */
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9 };

typedef struct {
    unsigned long long total, free, used;
} Memory;

/* A device handle points at the card's UUID inside the comma-separated list of visible cards. */
typedef const char *Device;

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static Device device_at(unsigned index) {
    const char *uuid = setting("SIM_GPU_VISIBLE");
    for (; *uuid && index > 0; index--) {
        uuid += strcspn(uuid, ",");
        uuid += *uuid == ',';
    }
    return *uuid ? uuid : NULL;
}

static int copy_text(char *out, unsigned size, const char *text, size_t length) {
    if (length >= size)
        return INSUFFICIENT_SIZE;
    memcpy(out, text, length);
    out[length] = '\0';
    return SUCCESS;
}

static int copy_setting(char *out, unsigned size, const char *name) {
    return copy_text(out, size, setting(name), strlen(setting(name)));
}

int nvmlInit_v2(void) { return *setting("SIM_NVML_DRIVER") ? SUCCESS : DRIVER_NOT_LOADED; }

int nvmlShutdown(void) { return SUCCESS; }

const char *nvmlErrorString(int result) {
    switch (result) {
    case SUCCESS: return "Success";
    case INVALID_ARGUMENT: return "Invalid Argument";
    case INSUFFICIENT_SIZE: return "Insufficient Size";
    case DRIVER_NOT_LOADED: return "Driver Not Loaded";
    default: return "Unknown Error";
    }
}

int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    return copy_setting(version, size, "SIM_NVML_DRIVER");
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    for (*count = 0; device_at(*count); ++*count) {}
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *device) {
    *device = device_at(index);
    return *device ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetUUID(Device device, char *uuid, unsigned size) {
    return device ? copy_text(uuid, size, device, strcspn(device, ",")) : INVALID_ARGUMENT;
}

int nvmlDeviceGetName(Device device, char *name, unsigned size) {
    return device ? copy_setting(name, size, "SIM_NVML_NAME") : INVALID_ARGUMENT;
}

int nvmlDeviceGetMemoryInfo(Device device, Memory *memory) {
    if (!device)
        return INVALID_ARGUMENT;
    unsigned long long total = strtoull(setting("SIM_NVML_MEMORY_MIB"), NULL, 10) << 20;
    *memory = (Memory){.total = total, .free = total, .used = 0};
    return SUCCESS;
}
