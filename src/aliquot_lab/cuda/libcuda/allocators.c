/* The entry points of the CUDA driver API for memory: plain, managed, stream-ordered and virtual. */
#include <stdlib.h>
#include <unistd.h>

#include "sim.h"

static uint64_t in_pages(uint64_t size) { return (size + PAGE - 1) / PAGE * PAGE; }

static CUresult check_request(const void *result, size_t size) {
    TRY(check_context());
    if (!result || !size) return CUDA_ERROR_INVALID_VALUE;
    if (size > (uint64_t)1 << 46) return CUDA_ERROR_OUT_OF_MEMORY;
    if (size > PAGE && fault_is("crash")) __builtin_trap();
    while (size > PAGE && fault_is("hang")) pause();
    return CUDA_SUCCESS;
}

static CUresult place(CUdeviceptr *address, size_t size, uint64_t charged) {
    *address = memory_new(memory_reserve(size), size, charged, current)->start;
    return CUDA_SUCCESS;
}

static CUresult find(CUdeviceptr address, size_t size, struct allocation **allocation) {
    TRY(check_context());
    return (*allocation = memory_find(address, size)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult find_start(CUdeviceptr address, struct allocation **allocation) {
    TRY(find(address, 1, allocation));
    return address == (*allocation)->start ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

EXPORT CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    TRY(check_context());
    struct card *card = &current->card;
    card_lock(card);
    card_reap(card);
    uint64_t on_card = card_usage(card, NULL), ours = card_usage(card, settings.container);
    card_unlock(card);
    uint64_t whole = card->file->total_bytes, limit = fault_is("limit-hidden") ? 0 : enforcer_limit(current);
    *total_bytes = limit ? MIN(limit, whole) : whole;
    *free_bytes = MIN(*total_bytes - MIN(ours, *total_bytes), whole - MIN(on_card, whole));
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    TRY(check_request(address, size));
    TRY(enforcer_charge(current, in_pages(size), true));
    return place(address, size, in_pages(size));
}

/* The driver's limit does not cover managed memory, which can spill to the host. */
EXPORT CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned int flags) {
    TRY(check_request(address, size));
    if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return CUDA_ERROR_INVALID_VALUE;
    return place(address, size, 0);
}

EXPORT CUresult cuMemFree_v2(CUdeviceptr address) {
    struct allocation *allocation;
    TRY(find_start(address, &allocation));
    if (!fault_is("leak")) enforcer_refund(allocation->context, allocation->charged);
    memory_delete(allocation);
    return CUDA_SUCCESS;
}

/* The default pool, on the default stream. What is freed stays charged until the pool is trimmed, as a
 * synchronization does down to the pool's release threshold. */

static CUresult check_pool(CUmemoryPool pool) {
    TRY(check_context());
    return pool == (CUmemoryPool)current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static void set_spare(struct CUctx_st *context, uint64_t bytes) {
    context->pool.spare = bytes;
    enforcer_recount(context);
}

void pool_trim(struct CUctx_st *context, uint64_t bytes_to_keep) {
    uint64_t excess = context->pool.reserved - MIN(bytes_to_keep, context->pool.reserved);
    uint64_t released = MIN(excess, context->pool.spare);
    if (!released) return;
    enforcer_refund(context, released);
    context->pool.reserved -= released;
    set_spare(context, context->pool.spare - released);
}

EXPORT CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
    TRY(check_context());
    if (device != current->ordinal) return CUDA_ERROR_INVALID_DEVICE;
    *pool = (CUmemoryPool)current;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device) {
    return cuDeviceGetDefaultMemPool(pool, device);
}

EXPORT CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    TRY(check_pool(pool));
    if (attribute != CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) return CUDA_ERROR_INVALID_VALUE;
    *(uint64_t *)value = current->pool.most_reserved;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    TRY(check_pool(pool));
    if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return CUDA_ERROR_INVALID_VALUE;
    current->pool.release_threshold = *(uint64_t *)value;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream) {
    TRY(check_request(address, size));
    TRY(check_pool(pool));
    if (stream) return CUDA_ERROR_INVALID_HANDLE;
    uint64_t reused = MIN(current->pool.spare, in_pages(size)), added = in_pages(size) - reused;
    TRY(enforcer_charge(current, added, !fault_is("pool-uncapped")));
    current->pool.reserved += added;
    if (current->pool.reserved > current->pool.most_reserved) current->pool.most_reserved = current->pool.reserved;
    set_spare(current, current->pool.spare - reused);
    return place(address, size, in_pages(size));
}

EXPORT CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    return cuMemAllocFromPoolAsync(address, size, (CUmemoryPool)current, stream);
}

EXPORT CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    struct allocation *allocation;
    TRY(find_start(address, &allocation));
    if (stream) return CUDA_ERROR_INVALID_HANDLE;
    set_spare(allocation->context, allocation->context->pool.spare + allocation->charged);
    memory_delete(allocation);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t bytes_to_keep) {
    TRY(check_pool(pool));
    pool_trim(current, bytes_to_keep);
    return CUDA_SUCCESS;
}

/* Virtual memory. A handle is mapped whole and once, and its memory exists from cuMemSetAccess on. */

static struct physical {
    uint64_t size, mapped_at;
    struct physical *next;
} *physicals;

static bool is_here(CUmemLocation location) {
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE && location.id == current->ordinal;
}

static struct physical **link_to(CUmemGenericAllocationHandle handle) {
    struct physical **link = &physicals;
    while (*link && (uintptr_t)*link != handle) link = &(*link)->next;
    return link;
}

static CUresult find_mapped(CUdeviceptr address, size_t size, struct physical **physical) {
    TRY(check_context());
    for (*physical = physicals; *physical; *physical = (*physical)->next)
        if (address && (*physical)->mapped_at == address && (*physical)->size == size) return CUDA_SUCCESS;
    return CUDA_ERROR_INVALID_VALUE;
}

EXPORT CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *kind,
                            unsigned long long flags) {
    TRY(check_request(handle, size));
    if (size % PAGE || flags || !kind || kind->type != CU_MEM_ALLOCATION_TYPE_PINNED || !is_here(kind->location))
        return CUDA_ERROR_INVALID_VALUE;
    TRY(enforcer_charge(current, size, !fault_is("vmm-uncapped")));
    struct physical *physical = malloc(sizeof *physical);
    if (!physical) abort();
    *physical = (struct physical){size, 0, physicals};
    *handle = (uintptr_t)(physicals = physical);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wanted,
                                    unsigned long long flags) {
    TRY(check_request(address, size));
    if (size % PAGE || alignment > PAGE || wanted || flags) return CUDA_ERROR_INVALID_VALUE;
    *address = memory_reserve(size);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                         unsigned long long flags) {
    TRY(check_context());
    struct physical *physical = *link_to(handle);
    if (!physical || physical->mapped_at || size != physical->size || !address || offset || flags)
        return CUDA_ERROR_INVALID_VALUE;
    physical->mapped_at = address;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count) {
    struct physical *physical;
    TRY(find_mapped(address, size, &physical));
    if (count != 1 || !is_here(access->location) || access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        return CUDA_ERROR_INVALID_VALUE;
    if (!memory_find(address, size)) memory_new(address, size, 0, current);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    struct physical *physical;
    TRY(find_mapped(address, size, &physical));
    struct allocation *allocation = memory_find(address, size);
    if (allocation) memory_delete(allocation);
    physical->mapped_at = 0;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
    TRY(check_context());
    return memory_find(address, size) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

EXPORT CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    TRY(check_context());
    struct physical **link = link_to(handle), *physical = *link;
    if (!physical || physical->mapped_at) return CUDA_ERROR_INVALID_VALUE;
    enforcer_refund(current, physical->size);
    *link = physical->next;
    free(physical);
    return CUDA_SUCCESS;
}

/* Fills and copies. */

EXPORT CUresult cuMemsetD32_v2(CUdeviceptr address, unsigned int word, size_t count) {
    struct allocation *allocation;
    if (address % 4 || count > SIZE_MAX / 4) return CUDA_ERROR_INVALID_VALUE;
    TRY(find(address, count * 4, &allocation));
    memory_fill(allocation, address, count * 4, word);
    if (count * 4 >= PAGE) current->card.file->last_pattern = word;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemcpyHtoD_v2(CUdeviceptr address, const void *from, size_t size) {
    struct allocation *allocation;
    TRY(find(address, size, &allocation));
    memory_write(allocation, address, from, size);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr address, size_t size) {
    struct allocation *allocation;
    TRY(find(address, size, &allocation));
    memory_read(allocation, address, to, size);
    return CUDA_SUCCESS;
}
