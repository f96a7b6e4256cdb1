/* What the parts of the stand-in offer each other. It serves one thread per process. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "api.h"

#define EXPORT __attribute__((visibility("default")))
#define MIB ((uint64_t)1 << 20)
#define PAGE (2 * MIB)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define TRY(call)                                \
    do {                                         \
        CUresult tried = (call);                 \
        if (tried != CUDA_SUCCESS) return tried; \
    } while (0)

/* settings.c: what the container runtime arranged. runtime.py describes it. */
struct settings {
    const char *cards, *visible, *container, *fault;
    uint64_t request, limit; /* bytes for this container on each device; 0 is none */
    bool sm_sharing, reclaims;
    bool environment_cleared;
};

extern struct settings settings;
void settings_read(void);
bool fault_is(const char *name);

/* Also settings.c: the rig's node, which shares this folder with every container. */
#define NODE_HOME "/var/lib/simulated-gpus"
enum { UUID_SIZE = 96, DRIVER_VERSION = 13040 };
bool node_minor(const char *uuid, unsigned int *minor);
bool node_limits_path(char *path, size_t size, const char *uuid, const char *cgroup);

/* accounts.c: who holds how much of a card. cards.py knows the same layout. */
enum { CARD_SLOTS = 256 };

struct slot {
    char container[224];
    uint64_t bytes, request;
    uint64_t uncounted; /* the part of `bytes` that the limit misses, with the fault "held-uncounted" */
    uint32_t sm_sharing, is_uncapped;
    _Atomic uint32_t evicted;
    _Atomic uint32_t broken; /* the CUresult of a fault, which every later call returns */
};

struct card_file {
    char name[128];
    uint64_t total_bytes; /* what CUDA offers */
    uint64_t context_bytes;
    uint64_t foreign_bytes; /* held from outside Kubernetes */
    uint64_t stray_writes;  /* raised by a process with the fault "corrupt" */
    uint64_t last_pattern;  /* what a process with the fault "dirty" finds in fresh memory */
    uint64_t label_bytes;   /* what NVML reports as the total */
    struct slot slots[CARD_SLOTS];
};

struct card {
    int fd;
    struct card_file *file;
    struct slot *mine;
};

bool card_open(struct card *card, const char *directory, const char *uuid);
bool card_join(struct card *card);
void card_lock(struct card *card);
void card_unlock(struct card *card);
bool card_owner_lives(struct card *card, const struct slot *slot);
/* Call these with the lock held. A null container stands for the whole card. */
void card_reap(struct card *card);
uint64_t card_usage(const struct card *card, const char *container);
void card_break(struct card *card, CUresult error, bool only_sm_sharing);

#define EACH_SLOT(each, card) \
    for (struct slot *each = (card)->file->slots; each < (card)->file->slots + CARD_SLOTS; each++)

/* driver.c: a device and its primary context. */
struct CUctx_st {
    int ordinal;
    CUuuid uuid;
    struct card card;
    int retained;
    uint64_t stray_writes_seen;
    uint64_t extra_context_bytes; /* what the contexts from cuCtxCreate cost */
    bool has_forked;
    struct {
        uint64_t reserved, most_reserved; /* what it is charged for, now and at its highest */
        uint64_t spare;                   /* the part that it keeps for later allocations */
        uint64_t release_threshold;       /* how much stays reserved after a synchronization */
    } pool;
};

extern struct CUctx_st *current;
CUresult check_context(void);

/* allocators.c */
void pool_trim(struct CUctx_st *context, uint64_t bytes_to_keep);

/* enforcer.c: grants or refuses memory, as a driver with a limit for the container's cgroup does. */
void enforcer_admit(struct CUctx_st *context);
uint64_t enforcer_limit(const struct CUctx_st *context);
CUresult enforcer_charge(struct CUctx_st *context, uint64_t bytes, bool is_capped);
void enforcer_refund(struct CUctx_st *context, uint64_t bytes);
void enforcer_recount(struct CUctx_st *context);

/* memory.c: this process's device memory. */
struct allocation {
    uint64_t start, size;
    uint64_t charged; /* what the card's accounts hold for it */
    struct CUctx_st *context;
    struct extent *extents;
    struct allocation *next;
};

uint64_t memory_reserve(uint64_t size);
struct allocation *memory_new(uint64_t start, uint64_t size, uint64_t charged, struct CUctx_st *context);
void memory_delete(struct allocation *allocation);
struct allocation *memory_find(uint64_t address, uint64_t size);
struct allocation *memory_newest(const struct CUctx_st *context);
void memory_fill(struct allocation *allocation, uint64_t address, uint64_t size, uint32_t word);
void memory_write(struct allocation *allocation, uint64_t address, const void *from, uint64_t size);
void memory_read(struct allocation *allocation, uint64_t address, void *to, uint64_t size);
uint64_t memory_equal_words(struct allocation *allocation, uint64_t address);

/* ptx_parse.c and ptx_run.c: kernels. */
enum { MAX_PARAMS = 8, MAX_REGISTERS = 64, MAX_INSTRUCTIONS = 64, MAX_KERNELS = 8, MAX_NAME = 64 };
enum { REG_TID, REG_NTID, REG_CTAID, FIRST_DECLARED_REGISTER };

enum opcode {
    OP_LD_PARAM, OP_MOV, OP_CVT, OP_ADD, OP_SHL, OP_MAD, OP_SET_GE, OP_SET_NE,
    OP_ADD_32, OP_MAD_32, OP_LOAD, OP_STORE, OP_REDUCE, OP_BRANCH, OP_RET, OP_TRAP,
};

struct operand {
    bool is_register;
    uint64_t value; /* a register's index, a parameter's or an instruction's index, or a constant */
};

struct instruction {
    enum opcode opcode;
    int guard; /* the predicate register that must be true, or -1 */
    struct operand operands[4];
};

struct CUfunc_st {
    char name[MAX_NAME];
    int param_count, instruction_count;
    int param_bytes[MAX_PARAMS];
    struct instruction instructions[MAX_INSTRUCTIONS];
};

struct CUmod_st {
    int kernel_count;
    struct CUfunc_st kernels[MAX_KERNELS];
};

bool ptx_parse(const char *text, struct CUmod_st *module);
CUresult ptx_run(const struct CUfunc_st *kernel, uint64_t blocks, uint64_t block_size, void **params);
