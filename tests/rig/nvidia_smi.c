/* A stand-in for nvidia-smi. It lists the cards that NVML shows, and fails when NVML does.
 * The GPU Operator's probe and validator run it with no argument, and the audit with the query below. */
#include <stdio.h>
#include <string.h>

typedef void *Device;
struct memory {
    unsigned long long total, free, used;
};

int nvmlInit_v2(void);
const char *nvmlErrorString(int result);
int nvmlSystemGetDriverVersion(char *version, unsigned size);
int nvmlDeviceGetCount_v2(unsigned *count);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *device);
int nvmlDeviceGetUUID(Device device, char *uuid, unsigned size);
int nvmlDeviceGetMemoryInfo(Device device, struct memory *memory);

#define TRY(call)                                                                    \
    do {                                                                             \
        int result = (call);                                                         \
        if (result) {                                                                \
            fprintf(stderr, "nvidia-smi: %s: %s\n", #call, nvmlErrorString(result)); \
            return result;                                                           \
        }                                                                            \
    } while (0)

int main(int argc, char **argv) {
    static const char query[] = "--query-gpu=uuid,memory.total", format[] = "--format=csv,noheader,nounits";
    if (argc > 1 && (argc != 3 || strcmp(argv[1], query) != 0 || strcmp(argv[2], format) != 0)) {
        fprintf(stderr, "the simulated nvidia-smi takes no arguments, or %s %s\n", query, format);
        return 2;
    }
    char text[96];
    unsigned count;
    TRY(nvmlInit_v2());
    TRY(nvmlSystemGetDriverVersion(text, sizeof text));
    if (argc == 1) printf("Driver Version: %s (simulated)\n", text);
    TRY(nvmlDeviceGetCount_v2(&count));
    for (unsigned index = 0; index < count; index++) {
        Device device;
        struct memory memory;
        TRY(nvmlDeviceGetHandleByIndex_v2(index, &device));
        TRY(nvmlDeviceGetUUID(device, text, sizeof text));
        TRY(nvmlDeviceGetMemoryInfo(device, &memory));
        printf("%s, %llu\n", text, memory.total >> 20);
    }
    return 0;
}
