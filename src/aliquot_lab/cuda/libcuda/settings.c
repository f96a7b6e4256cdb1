/* What the container runtime arranged for this container.
 *
 * In the lab it comes in environment variables, yet stands for device nodes and a cgroup, which no process
 * can shed. So a process whose environment was cleared reads its parent's.
 *
 * On the rig a real runtime starts the container, and sets none of these variables. There the device nodes and
 * the cgroup themselves decide, together with the node's files under NODE_HOME.
 */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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

/* The node's file "uuids" has a line for each card, in the order of their device nodes. */
static bool node_uuid(unsigned int minor, char uuid[UUID_SIZE]) {
    FILE *file = fopen(NODE_HOME "/uuids", "re");
    if (!file) return false;
    bool found = true;
    for (unsigned int line = 0; found && line <= minor; line++) found = fscanf(file, "%95s", uuid) == 1;
    fclose(file);
    return found;
}

bool node_minor(const char *uuid, unsigned int *minor) {
    char candidate[UUID_SIZE];
    for (*minor = 0; node_uuid(*minor, candidate); ++*minor)
        if (strcmp(candidate, uuid) == 0) return true;
    return false;
}

/* A cgroup goes by its inode number, which is the same in every cgroup namespace and is never reused. */
bool node_limits_path(char *path, size_t size, const char *uuid, const char *cgroup) {
    struct stat status;
    if (stat(cgroup, &status) != 0) return false;
    snprintf(path, size, NODE_HOME "/limits-%s-%ju", uuid, (uintmax_t)status.st_ino);
    return true;
}

/* Take the limits that NVML has stored for this process's cgroup v2 on this card, if there are any. */
static void read_limits(const char *uuid) {
    char line[PATH_MAX], path[PATH_MAX], cgroup[PATH_MAX + 16] = "";
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) return;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, "0::", 3) == 0)
            snprintf(cgroup, sizeof cgroup, "/sys/fs/cgroup%.*s", (int)strcspn(line + 3, "\n"), line + 3);
    fclose(file);
    if (!node_limits_path(path, sizeof path, uuid, cgroup) || !(file = fopen(path, "re"))) return;
    uint64_t soft, hard;
    if (fscanf(file, "%" SCNu64 " %" SCNu64, &soft, &hard) == 2) {
        settings.request = soft < hard ? soft : 0;
        settings.limit = hard;
    }
    fclose(file);
}

/* A container has the cards whose device nodes it has, and is known by its mount namespace. */
static void read_node(void) {
    static char visible[16 * UUID_SIZE], container[64];
    char uuid[UUID_SIZE], device[32];
    size_t length = 0;
    settings = (struct settings){.cards = NODE_HOME "/cards", .visible = visible, .container = container, .fault = ""};
    for (unsigned int minor = 0; length + UUID_SIZE < sizeof visible && node_uuid(minor, uuid); minor++) {
        snprintf(device, sizeof device, "/dev/nvidia%u", minor);
        if (access(device, F_OK) != 0) continue;
        length += (size_t)sprintf(visible + length, "%s%s", length ? "," : "", uuid);
        if (!settings.limit) read_limits(uuid); /* The toolkit gives all of a container's cards the same. */
    }
    if (readlink("/proc/self/ns/mnt", container, sizeof container - 1) < 0) container[0] = '\0';
}

void settings_read(void) {
    bool environment_cleared = !getenv("SIM_GPU_CARDS");
    if (environment_cleared) inherit();
    if (!*setting("SIM_GPU_CARDS")) {
        read_node();
        return;
    }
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
