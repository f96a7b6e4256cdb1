/* What the parts of the stand-in offer each other. It serves one thread per process. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "api.h"

#define EXPORT __attribute__((visibility("default")))
#define MIB ((uint64_t)1 << 20)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define TRY(call)                                \
    do {                                         \
        CUresult tried = (call);                 \
        if (tried != CUDA_SUCCESS) return tried; \
    } while (0)

/* accounts.c: who holds how much of a card. cards.py writes the same layout. */
enum { CARD_SLOTS = 256 };

struct slot {
    char container[248];
    uint64_t bytes;
};

struct card_file {
    char name[128];
    uint64_t total_bytes;
    uint64_t context_bytes;
    uint64_t stray_writes; /* raised by a process with the fault "corrupt" */
    struct slot slots[CARD_SLOTS];
};

struct card {
    int fd;
    struct card_file *file;
    struct slot *mine;
};

struct usage {
    uint64_t card, container;
};

bool card_open(struct card *card, const char *directory, const char *uuid);
bool card_join(struct card *card, const char *container);
void card_lock(struct card *card);
void card_unlock(struct card *card);
struct usage card_usage(struct card *card); /* call with the lock held */

/* memory.c: this process's device memory. */
struct allocation {
    uint64_t start, size;
    uint64_t charged; /* what the card's accounts hold for it */
    int device;
    struct extent *extents;
    struct allocation *next;
};

struct allocation *memory_new(uint64_t size, uint64_t charged, int device);
void memory_delete(struct allocation *allocation);
struct allocation *memory_find(uint64_t address, uint64_t size);
struct allocation *memory_newest(int device);
void memory_fill(struct allocation *allocation, uint64_t address, uint64_t size, uint32_t word);
void memory_write(struct allocation *allocation, uint64_t address, const void *from, uint64_t size);
void memory_read(struct allocation *allocation, uint64_t address, void *to, uint64_t size);
uint64_t memory_equal_words(struct allocation *allocation, uint64_t address);

/* ptx_parse.c and ptx_run.c: kernels. */
enum { MAX_PARAMS = 8, MAX_REGISTERS = 64, MAX_INSTRUCTIONS = 64, MAX_KERNELS = 8, MAX_NAME = 64 };
enum { REG_TID, REG_NTID, REG_CTAID, FIRST_DECLARED_REGISTER };

enum opcode {
    OP_LD_PARAM, OP_MOV, OP_CVT, OP_ADD, OP_SHL, OP_MAD, OP_SET_GE, OP_SET_NE,
    OP_LOAD, OP_STORE, OP_REDUCE, OP_RET, OP_TRAP,
};

struct operand {
    bool is_register;
    uint64_t value; /* a register's index, a parameter's index or a constant */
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
