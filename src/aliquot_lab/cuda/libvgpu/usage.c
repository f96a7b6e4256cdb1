/* The container's accounting file: a limit, and a list of the processes with what each was charged.
 *
 * It has the faults of HAMi-core 8f3a89c that conformance checks can see:
 * - The first process writes the limit, from its own environment, and the limit stays for as long as the file.
 * - A process remembers the place of its entry. When an ended process is dropped, the last entry fills the gap,
 *   and the owner of that entry goes on writing to the old place, which is no longer added up.
 */
#define _GNU_SOURCE
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hami.h"

enum { MAX_DEVICES = 16, MAX_PROCESSES = 1024 };

struct entry {
    pid_t pid;
    uint64_t bytes[MAX_DEVICES];
};

static struct usage_file {
    bool has_limit_been_set;
    uint64_t limit;
    int count;
    struct entry entries[MAX_PROCESSES];
} *file;

static int fd;
static struct entry *mine;

/* A number of bytes, or of KiB, MiB or GiB with k, m or g after it. Anything else is 0, which means no limit. */
static uint64_t limit_in_environment(void) {
    const char *text = getenv("CUDA_DEVICE_MEMORY_LIMIT");
    if (!text || !*text) return 0;
    const char *units = "kmg", *unit = strchr(units, tolower(text[strlen(text) - 1]));
    return strtoull(text, NULL, 0) << (unit ? 10 * (unit - units + 1) : 0);
}

static bool has_ended(pid_t pid) {
    char path[32], state = 'X';
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    FILE *status = fopen(path, "re");
    if (status && fscanf(status, "%*d %*s %c", &state) != 1) state = '?';
    if (status) fclose(status);
    return state == 'X' || state == 'Z';
}

/* Call it with the lock held. Returns whether any entry was dropped. */
static bool drop_ended_processes(void) {
    int before = file->count;
    for (struct entry *entry = file->entries; entry < file->entries + file->count;) {
        if (!has_ended(entry->pid)) {
            entry++;
            continue;
        }
        struct entry *last = &file->entries[--file->count];
        *entry = *last;
        if (mine == last) mine = entry;
    }
    return file->count < before;
}

void usage_join(void) {
    const char *path = getenv("CUDA_DEVICE_MEMORY_SHARED_CACHE");
    fd = open(path ? path : "/tmp/cudevshr.cache", O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0 || ftruncate(fd, sizeof *file) < 0 ||
        (file = mmap(NULL, sizeof *file, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED) {
        perror("[HAMI-core ERROR (simulated)]: the accounting file");
        exit(EXIT_FAILURE);
    }
    flock(fd, LOCK_EX);
    if (!file->has_limit_been_set) file->limit = limit_in_environment();
    file->has_limit_been_set = true;
    /* An entry with our own PID is from before an exec, or from before the container restarted. */
    for (mine = file->entries; mine < file->entries + file->count && mine->pid != getpid();) mine++;
    if (mine == file->entries + MAX_PROCESSES) exit(EXIT_FAILURE);
    if (mine == file->entries + file->count) file->count++;
    *mine = (struct entry){.pid = getpid()};
    drop_ended_processes();
    flock(fd, LOCK_UN);
}

uint64_t usage_limit(int device) {
    bool is_lifted = (fault_is("first-device-only") && device > 0) ||
                     (fault_is("limit-in-environment") && settings.environment_cleared);
    return is_lifted ? 0 : file->limit;
}

uint64_t usage_total(int device) {
    if (fault_is("per-process")) return mine->bytes[device];
    uint64_t total = 0;
    for (int i = 0; i < file->count; i++) total += file->entries[i].bytes[device];
    return total;
}

/* Ended processes are looked for only when a request does not fit. */
bool usage_admits(int device, uint64_t bytes) {
    uint64_t limit = fault_is("unenforced") ? 0 : usage_limit(device), wanted = usage_total(device) + bytes;
    if (!limit || wanted <= limit) return true;
    fprintf(stderr, "[HAMI-core ERROR (simulated)]: Device %d OOM %llu / %llu\n", device,
            (unsigned long long)wanted, (unsigned long long)limit);
    flock(fd, LOCK_EX);
    bool has_dropped = drop_ended_processes();
    flock(fd, LOCK_UN);
    return has_dropped && usage_admits(device, bytes);
}

void usage_add(int device, int64_t bytes) { mine->bytes[device] += (uint64_t)bytes; }
