/* Grants or refuses memory: the card's size, the container's limit, and reclaim from borrowers. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sim.h"

enum { POLL_MICROSECONDS = 10000, EVICTION_POLLS = 500 };

/* A neighbour may live in another PID namespace, so an evicted process has to end itself. */
static void *await_eviction(void *slot) {
    while (!((struct slot *)slot)->evicted) usleep(POLL_MICROSECONDS);
    kill(getpid(), SIGKILL);
    _exit(128 + SIGKILL); /* PID 1 outlives a signal from itself */
}

/* Whether an earlier program in this same process used CUDA. It leaves its PID in the environment. */
static bool follows_exec(void) {
    char pid[16];
    snprintf(pid, sizeof pid, "%d", (int)getpid());
    const char *earlier = getenv("SIM_GPU_LAST_PID");
    bool is_same = earlier && strcmp(earlier, pid) == 0;
    setenv("SIM_GPU_LAST_PID", pid, true);
    return is_same;
}

void enforcer_admit(struct CUctx_st *context) {
    struct card *card = &context->card;
    card_lock(card);
    card->mine->is_uncapped = (fault_is("exec-uncapped") && follows_exec()) ||
                              (fault_is("limit-in-environment") && settings.environment_cleared) ||
                              (fault_is("first-device-only") && context->ordinal > 0);
    card_unlock(card);
    pthread_t thread;
    if (settings.request && pthread_create(&thread, NULL, await_eviction, card->mine) == 0)
        pthread_detach(thread);
}

uint64_t enforcer_limit(const struct CUctx_st *context) {
    return context->card.mine->is_uncapped ? 0 : settings.limit;
}

/* The largest process of any container that holds more than its request. */
static struct slot *find_borrower(struct card *card) {
    struct slot *largest = NULL;
    EACH_SLOT(slot, card) {
        bool borrows = slot->bytes && slot->request && card_usage(card, slot->container) > slot->request;
        if (borrows && (!largest || slot->bytes > largest->bytes)) largest = slot;
    }
    return largest;
}

/* The allocation blocks meanwhile. Call it with the lock held. */
static bool evict_borrower(struct card *card) {
    struct slot *borrower = find_borrower(card);
    if (!borrower) return false;
    borrower->evicted = true;
    for (int i = 0; i < EVICTION_POLLS && card_owner_lives(card, borrower); i++) usleep(POLL_MICROSECONDS);
    card_reap(card);
    return borrower->bytes == 0;
}

static bool has_room(struct card *card, uint64_t bytes, bool may_reclaim) {
    while (card_usage(card, NULL) + bytes > card->file->total_bytes)
        if (!may_reclaim || !evict_borrower(card)) return false;
    return true;
}

/* What counts against the limit. Call it with the lock held. */
static uint64_t counted(const struct card *card) {
    if (fault_is("per-process")) return card->mine->bytes;
    uint64_t bytes = 0;
    EACH_SLOT(slot, card)
        if (strcmp(slot->container, settings.container) == 0) bytes += slot->bytes - MIN(slot->uncounted, slot->bytes);
    return bytes;
}

/* With the fault "held-uncounted", the limit misses memory that a process holds without a live allocation. */
void enforcer_recount(struct CUctx_st *context) {
    struct slot *mine = context->card.mine;
    if (fault_is("held-uncounted"))
        mine->uncounted = context->has_forked ? mine->bytes : context->extra_context_bytes + context->pool.spare;
}

CUresult enforcer_charge(struct CUctx_st *context, uint64_t bytes, bool is_capped) {
    struct card *card = &context->card;
    card_lock(card);
    card_reap(card);
    uint64_t limit = is_capped && !fault_is("unenforced") ? enforcer_limit(context) : 0;
    uint64_t wanted = bytes + counted(card);
    bool over_limit = limit && wanted > limit;
    bool is_guaranteed = wanted <= (settings.request ? settings.request : settings.limit);
    bool granted = !over_limit && has_room(card, bytes, settings.reclaims && is_guaranteed);
    if (granted) card->mine->bytes += bytes;
    else if (fault_is("corrupt")) context->stray_writes_seen = ++card->file->stray_writes;
    card_unlock(card);
    return granted ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

void enforcer_refund(struct CUctx_st *context, uint64_t bytes) {
    card_lock(&context->card);
    context->card.mine->bytes -= bytes;
    card_unlock(&context->card);
}
