/* A card's accounts: one file, mapped by every process that uses the card.
 *
 * A process owns a slot for as long as it holds the lock on that slot's byte of the file. The kernel
 * drops the lock when the process dies, however it dies and in whichever PID namespace it lived, and
 * that releases its memory. The lock on byte 0 guards the accounts as a whole.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim.h"

static struct flock byte_lock(int byte, short type) {
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

bool card_open(struct card *card, const char *directory, const char *uuid) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, uuid);
    card->fd = open(path, O_RDWR | O_CLOEXEC);
    if (card->fd < 0) return false;
    if (lseek(card->fd, 0, SEEK_END) == sizeof *card->file) {
        card->file = mmap(NULL, sizeof *card->file, PROT_READ | PROT_WRITE, MAP_SHARED, card->fd, 0);
        if (card->file != MAP_FAILED) return true;
    }
    close(card->fd);
    return false;
}

void card_lock(struct card *card) {
    struct flock lock = byte_lock(0, F_WRLCK);
    while (fcntl(card->fd, F_OFD_SETLKW, &lock) < 0 && errno == EINTR) continue;
}

void card_unlock(struct card *card) {
    struct flock lock = byte_lock(0, F_UNLCK);
    fcntl(card->fd, F_OFD_SETLK, &lock);
}

bool card_join(struct card *card) {
    card_lock(card);
    card_reap(card);
    for (int i = 0; i < CARD_SLOTS && !card->mine; i++) {
        struct flock lock = byte_lock(1 + i, F_WRLCK);
        if (fcntl(card->fd, F_OFD_SETLK, &lock) < 0) continue;
        card->mine = &card->file->slots[i];
        *card->mine = (struct slot){.request = settings.request, .sm_sharing = settings.sm_sharing};
        snprintf(card->mine->container, sizeof card->mine->container, "%s", settings.container);
    }
    card_unlock(card);
    return card->mine != NULL;
}

bool card_owner_lives(struct card *card, const struct slot *slot) {
    struct flock lock = byte_lock(1 + (int)(slot - card->file->slots), F_WRLCK);
    return slot == card->mine || (fcntl(card->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK);
}

static void uncap_later_siblings(struct card *card, const struct slot *ended) {
    EACH_SLOT(slot, card)
        if (slot > ended && slot->bytes && strcmp(slot->container, ended->container) == 0) slot->is_uncapped = true;
}

void card_reap(struct card *card) {
    EACH_SLOT(slot, card) {
        if (!slot->bytes || card_owner_lives(card, slot)) continue;
        slot->bytes = slot->uncounted = 0;
        if (fault_is("survivor-uncapped")) uncap_later_siblings(card, slot);
        if (fault_is("kill-spreads")) card_break(card, CUDA_ERROR_LAUNCH_FAILED, false);
    }
}

uint64_t card_usage(const struct card *card, const char *container) {
    uint64_t bytes = container ? 0 : card->file->foreign_bytes;
    EACH_SLOT(slot, card)
        if (!container || strcmp(slot->container, container) == 0) bytes += slot->bytes;
    return bytes;
}

void card_break(struct card *card, CUresult error, bool only_sm_sharing) {
    EACH_SLOT(slot, card)
        if (slot->bytes && (slot->sm_sharing || !only_sm_sharing)) slot->broken = error;
}
