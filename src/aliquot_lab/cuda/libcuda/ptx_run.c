/* Runs a kernel over billions of threads without visiting each.
 *
 * One thread is executed exactly. Beside each value we carry how it grows from block to block and from
 * thread to thread, which tells how many of the following threads take the same path and read the same
 * data: up to the thread at which a comparison flips, or an extent ends. That run of threads is then
 * done at once. Whenever this cannot be told, the run is one thread long, which is slow but right.
 */
#include <string.h>

#include "sim.h"

struct value {
    uint64_t now, per_block, per_thread;
};

struct run {
    uint64_t block_size;
    uint64_t length; /* threads that are known to behave like the first */
    struct value registers[MAX_REGISTERS];
};

static struct value constant(uint64_t now) { return (struct value){now, 0, 0}; }

static struct value sum(struct value a, struct value b) {
    return (struct value){a.now + b.now, a.per_block + b.per_block, a.per_thread + b.per_thread};
}

static struct value scaled(struct value a, uint64_t factor) {
    return (struct value){a.now * factor, a.per_block * factor, a.per_thread * factor};
}

static void shorten(struct run *run, uint64_t length) { run->length = MIN(run->length, length); }

/* The value, for as long as it stays the same. */
static uint64_t uniform(struct run *run, struct value value) {
    if (value.per_block || value.per_thread) shorten(run, 1);
    return value.now;
}

static bool grows_by(const struct run *run, struct value value, uint64_t step) {
    return value.per_thread == step && value.per_block == step * run->block_size;
}

static bool at_least(struct run *run, struct value a, uint64_t bound) {
    if (!grows_by(run, a, 1)) return uniform(run, a) >= bound;
    if (a.now < bound) shorten(run, bound - a.now);
    return a.now >= bound;
}

static CUresult locate(uint64_t address, uint64_t size, struct allocation **allocation) {
    if (!(*allocation = memory_find(address, size))) return CUDA_ERROR_ILLEGAL_ADDRESS;
    return address % size ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_SUCCESS;
}

static CUresult load(struct run *run, struct value address, struct value *into) {
    struct allocation *allocation;
    uint32_t word;
    TRY(locate(address.now, sizeof word, &allocation));
    if (grows_by(run, address, sizeof word)) shorten(run, memory_equal_words(allocation, address.now));
    else uniform(run, address);
    memory_read(allocation, address.now, &word, sizeof word);
    *into = constant(word);
    return CUDA_SUCCESS;
}

static CUresult store(uint64_t address, uint32_t word) {
    struct allocation *allocation;
    TRY(locate(address, sizeof word, &allocation));
    memory_fill(allocation, address, sizeof word, word);
    return CUDA_SUCCESS;
}

static CUresult reduce(uint64_t address, uint64_t addend) {
    struct allocation *allocation;
    uint64_t total;
    TRY(locate(address, sizeof total, &allocation));
    memory_read(allocation, address, &total, sizeof total);
    total += addend;
    memory_write(allocation, address, &total, sizeof total);
    return CUDA_SUCCESS;
}

static bool ends_thread(const struct CUfunc_st *kernel, int next) {
    return next == kernel->instruction_count ||
           (kernel->instructions[next].opcode == OP_RET && kernel->instructions[next].guard < 0);
}

static CUresult execute(const struct CUfunc_st *kernel, void **params, struct run *run) {
    for (int at = 0; at < kernel->instruction_count; at++) {
        const struct instruction *instruction = &kernel->instructions[at];
        if (instruction->guard >= 0 && !run->registers[instruction->guard].now) continue;
        struct value v[4];
        for (int i = 0; i < 4; i++) {
            struct operand operand = instruction->operands[i];
            v[i] = operand.is_register ? run->registers[operand.value] : constant(operand.value);
        }
        struct value *result = &run->registers[instruction->operands[0].value];
        switch (instruction->opcode) {
        case OP_LD_PARAM:
            *result = constant(0);
            memcpy(&result->now, params[v[1].now], (size_t)kernel->param_bytes[v[1].now]);
            break;
        case OP_MOV:
        case OP_CVT: *result = v[1]; break;
        case OP_ADD: *result = sum(v[1], v[2]); break;
        case OP_SHL: *result = scaled(v[1], uniform(run, v[2]) < 64 ? (uint64_t)1 << v[2].now : 0); break;
        case OP_MAD: *result = sum(scaled(v[1], uniform(run, v[2])), v[3]); break;
        case OP_ADD_32: *result = constant((uint32_t)(uniform(run, v[1]) + uniform(run, v[2]))); break;
        case OP_MAD_32:
            *result = constant((uint32_t)(uniform(run, v[1]) * uniform(run, v[2]) + uniform(run, v[3])));
            break;
        case OP_BRANCH: at = (int)v[0].now - 1; break;
        case OP_SET_GE: *result = constant(at_least(run, v[1], uniform(run, v[2]))); break;
        case OP_SET_NE: *result = constant(uniform(run, v[1]) != uniform(run, v[2])); break;
        case OP_LOAD: TRY(load(run, v[1], result)); break;
        case OP_STORE:
        case OP_REDUCE: {
            /* A write is made for the whole run, so no later instruction may shorten the run. */
            if (!ends_thread(kernel, at + 1)) shorten(run, 1);
            uint64_t address = uniform(run, v[0]), operand = uniform(run, v[1]);
            TRY(instruction->opcode == OP_STORE ? store(address, (uint32_t)operand)
                                                : reduce(address, operand * run->length));
            break;
        }
        case OP_RET: return CUDA_SUCCESS;
        case OP_TRAP: return CUDA_ERROR_LAUNCH_FAILED;
        }
    }
    return CUDA_SUCCESS;
}

CUresult ptx_run(const struct CUfunc_st *kernel, uint64_t blocks, uint64_t block_size, void **params) {
    for (uint64_t thread = 0, threads = blocks * block_size; thread < threads;) {
        struct run run = {.block_size = block_size, .length = threads - thread};
        run.registers[REG_TID] = (struct value){thread % block_size, 0, 1};
        run.registers[REG_NTID] = constant(block_size);
        run.registers[REG_CTAID] = (struct value){thread / block_size, 1, 0};
        TRY(execute(kernel, params, &run));
        thread += run.length;
    }
    return CUDA_SUCCESS;
}
