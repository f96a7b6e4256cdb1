/* What the container runtime arranged for this container.
 *
 * It comes in environment variables, yet stands for device nodes and a cgroup, which no process can shed.
 * So a process whose environment was cleared reads its parent's.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sim.h"

struct settings settings = {.fault = ""};
static char inherited[1 << 17]; /* NAME=value entries, each ended by a zero byte; an empty one ends them */

static void inherit(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/environ", (int)getppid());
    FILE *file = fopen(path, "re");
    if (!file) return;
    inherited[fread(inherited, 1, sizeof inherited - 2, file)] = '\0';
    fclose(file);
}

static const char *setting(const char *name) {
    size_t length = strlen(name);
    for (const char *entry = inherited; *entry; entry += strlen(entry) + 1)
        if (strncmp(entry, name, length) == 0 && entry[length] == '=') return entry + length + 1;
    return getenv(name) ? getenv(name) : "";
}

static uint64_t number(const char *name) { return strtoull(setting(name), NULL, 10); }

void settings_read(void) {
    bool environment_cleared = !getenv("SIM_GPU_CARDS");
    if (environment_cleared) inherit();
    settings = (struct settings){
        .cards = setting("SIM_GPU_CARDS"),
        .visible = setting("SIM_GPU_VISIBLE"),
        .container = setting("SIM_GPU_CONTAINER"),
        .fault = setting("SIM_GPU_FAULT"),
        .request = number("SIM_GPU_REQUEST_MIB") * MIB,
        .limit = number("SIM_GPU_LIMIT_MIB") * MIB,
        .sm_sharing = number("SIM_GPU_SM_SHARING"),
        .reclaims = number("SIM_GPU_RECLAIMS"),
        .environment_cleared = environment_cleared,
    };
}

bool fault_is(const char *name) { return strcmp(settings.fault, name) == 0; }
