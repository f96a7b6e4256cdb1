/* Device memory that costs next to no host memory.
 *
 * An allocation is a stack of extents, newest first. An extent is either one repeated 32-bit word or
 * bytes that were copied in, and it hides whatever lies under it. Fresh memory reads as zeros.
 */
#include <stdlib.h>
#include <string.h>

#include "sim.h"

struct extent {
    uint64_t start, end;
    bool is_fill;
    uint32_t word;
    struct extent *older;
    unsigned char bytes[];
};

static struct allocation *allocations;
static uint64_t next_address = 0x7f0000000000;

static void *must_allocate(size_t size) {
    void *memory = calloc(1, size);
    if (!memory) abort();
    return memory;
}

/* Lay a new extent on top, and forget those that it hides completely. */
static struct extent *cover(struct allocation *allocation, uint64_t start, uint64_t size, bool is_fill) {
    struct extent *top = must_allocate(sizeof *top + (is_fill ? 0 : size));
    top->start = start;
    top->end = start + size;
    top->is_fill = is_fill;
    top->older = allocation->extents;
    allocation->extents = top;
    for (struct extent **link = &top->older; *link;) {
        struct extent *old = *link;
        if (old->start >= top->start && old->end <= top->end) {
            *link = old->older;
            free(old);
        } else {
            link = &old->older;
        }
    }
    return top;
}

/* The extent that shows at an address, and the address at which it stops showing. */
static struct extent *visible(struct allocation *allocation, uint64_t address, uint64_t *until) {
    struct extent *extent = allocation->extents;
    *until = UINT64_MAX;
    for (; address < extent->start || address >= extent->end; extent = extent->older)
        if (extent->start > address) *until = MIN(*until, extent->start);
    *until = MIN(*until, extent->end);
    return extent;
}

uint64_t memory_reserve(uint64_t size) {
    uint64_t start = next_address;
    next_address += (size / PAGE + 2) * PAGE; /* the gap makes an overrun an illegal address */
    return start;
}

struct allocation *memory_new(uint64_t start, uint64_t size, uint64_t charged, struct CUctx_st *context) {
    struct allocation *allocation = must_allocate(sizeof *allocation);
    *allocation = (struct allocation){start, size, charged, context, NULL, allocations};
    allocations = allocation;
    memory_fill(allocation, start, size, fault_is("dirty") ? (uint32_t)context->card.file->last_pattern : 0);
    return allocation;
}

void memory_delete(struct allocation *allocation) {
    struct allocation **link = &allocations;
    while (*link != allocation) link = &(*link)->next;
    *link = allocation->next;
    for (struct extent *extent = allocation->extents, *older; extent; extent = older) {
        older = extent->older;
        free(extent);
    }
    free(allocation);
}

struct allocation *memory_find(uint64_t address, uint64_t size) {
    for (struct allocation *a = allocations; a; a = a->next)
        if (address >= a->start && size <= a->size && address - a->start <= a->size - size) return a;
    return NULL;
}

struct allocation *memory_newest(const struct CUctx_st *context) {
    struct allocation *allocation = allocations;
    while (allocation && allocation->context != context) allocation = allocation->next;
    return allocation;
}

void memory_fill(struct allocation *allocation, uint64_t address, uint64_t size, uint32_t word) {
    cover(allocation, address, size, true)->word = word;
}

void memory_write(struct allocation *allocation, uint64_t address, const void *from, uint64_t size) {
    memcpy(cover(allocation, address, size, false)->bytes, from, size);
}

void memory_read(struct allocation *allocation, uint64_t address, void *to, uint64_t size) {
    unsigned char *out = to;
    for (uint64_t end = address + size, until; address < end;) {
        struct extent *extent = visible(allocation, address, &until);
        for (until = MIN(until, end); address < until; address++)
            *out++ = extent->is_fill ? (unsigned char)(extent->word >> (address % 4 * 8))
                                     : extent->bytes[address - extent->start];
    }
}

/* How many words from this address on are known to equal the first. At least one. */
uint64_t memory_equal_words(struct allocation *allocation, uint64_t address) {
    uint64_t until;
    struct extent *extent = visible(allocation, address, &until);
    return extent->is_fill && until - address >= 4 ? (until - address) / 4 : 1;
}
