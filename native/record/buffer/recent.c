/* Copies the last frames' blocks out of the running recording. See recent.h.
 *
 * A frame's records are in the threads' own blocks, or in copies that were made after it began. The
 * copies are read newest first, since the size limit may be reusing the oldest meanwhile. */
#include "record/buffer/recent.h"

#include <stdio.h>

#include "record/base/lock.h"
#include "record/buffer/chunk.h"
#include "record/storage/definitions.h"
#include "record/storage/file.h"
#include "record/storage/space.h"

/* Appends a block of so many words, for the caller to fill in. Returns NULL without memory. */
static uint64_t *add_block(struct pz_vector *blocks, size_t words)
{
    uint64_t *block = malloc(words * sizeof *block);
    if (block && pz_vector_push_pointer(blocks, block))
        return block;
    free(block);
    return NULL;
}

static bool copy_home(void *context, const uint64_t *words, size_t used_words)
{
    struct pz_recent *recent = context;
    uint64_t *block = add_block(&recent->events, used_words);
    if (!block)
        return false;
    memcpy(block, words, used_words * sizeof *block);
    struct pz_block_header *header = (void *)block;
    header->used = (uint32_t)used_words;
    header->ordinal = 0;
    return true;
}

/* Takes all that must be of one moment. Needs the lock. */
static bool take_present(struct pz_recent *recent, size_t last)
{
    if (!pz_history_list(last, &recent->frames))
        return false;
    if (!recent->frames.count) {
        recent->problem = pz_history_why_empty();
        return true;
    }
    recent->cleared = pz_history_clearing();
    recent->progress = pz_file_progress();
    if (!pz_file_is_in_memory())
        snprintf(recent->file_name, sizeof recent->file_name, "%s", pz_file_name());
    return pz_chunk_visit_blocks(copy_home, recent);
}

/* Calls `read` under the lock, unless the file with that serial number has gone. */
static bool read_locked(struct pz_recent *recent, uint64_t file, bool (*read)(uint64_t *, uint64_t),
                        uint64_t *words, uint64_t number)
{
    pz_lock();
    bool is_read = false;
    if (!pz_file_is_open() || pz_file_serial() != file)
        recent->problem = "the recording stopped meanwhile";
    else if (pz_file_is_removed())
        recent->problem = "the recording's file has been removed";
    else
        is_read = read(words, number);
    pz_unlock();
    return is_read;
}

/* Drops the frames that began before that copy was made. */
static void drop_frames_in(struct pz_recent *recent, uint64_t ordinal)
{
    struct pz_frame *frames = recent->frames.items;
    size_t lost = 0;
    while (lost < recent->frames.count && frames[lost].copies_before < ordinal)
        lost++;
    recent->frames.count -= lost;
    memmove(frames, frames + lost, recent->frames.count * sizeof *frames);
    if (!recent->problem)
        recent->problem = "the size limit has left only the totals of the history's older frames; "
                          "raise max_size or PERFZONE_MAX_SIZE";
}

static bool take_copies(struct pz_recent *recent, uint64_t file)
{
    uint64_t before = pz_vector_at(&recent->frames, struct pz_frame, 0).copies_before;
    for (uint64_t ordinal = recent->progress.copies; ordinal > before; ordinal--) {
        uint64_t *block = add_block(&recent->events, PZ_BLOCK_WORDS);
        if (!block)
            return false;
        if (!read_locked(recent, file, pz_space_read_copy, block, ordinal)) {
            free(block);
            recent->events.count--;
            drop_frames_in(recent, ordinal);
            break;
        }
    }
    return true;
}

static bool take_definitions(struct pz_recent *recent, uint64_t file)
{
    while (recent->catalog.definitions.count < recent->progress.definitions) {
        uint64_t *block = add_block(&recent->definitions, PZ_BLOCK_WORDS);
        if (!block)
            return false;
        if (!read_locked(recent, file, pz_definitions_read, block, recent->definitions.count - 1)) {
            recent->frames.count = 0;
            if (!recent->problem)
                recent->problem = "the recording's file cannot be read";
            return true;
        }
        if (!pz_catalog_add_words(&recent->catalog, block + PZ_HEADER_WORDS,
                                  PZ_BLOCK_WORDS - PZ_HEADER_WORDS))
            return false;
    }
    return true;
}

static int by_serial(const void *left, const void *right)
{
    const struct pz_block_header *const *a = left, *const *b = right;
    return pz_compare_numbers((*a)->serial, (*b)->serial);
}

bool pz_recent_take(struct pz_recent *recent, size_t last)
{
    *recent = (struct pz_recent){0};
    pz_lock();
    uint64_t file = pz_file_is_open() ? pz_file_serial() : 0;
    bool ok = take_present(recent, last);
    pz_unlock();
    if (ok && recent->frames.count)
        ok = take_copies(recent, file);
    if (ok && recent->frames.count)
        ok = take_definitions(recent, file);
    if (ok && recent->frames.count)
        qsort(recent->events.items, recent->events.count, sizeof(void *), by_serial);
    return ok;
}

static void free_blocks(struct pz_vector *blocks)
{
    for (size_t at = 0; at < blocks->count; at++)
        free(pz_vector_at(blocks, void *, at));
    pz_vector_free(blocks);
}

void pz_recent_free(struct pz_recent *recent)
{
    free_blocks(&recent->events);
    free_blocks(&recent->definitions);
    pz_vector_free(&recent->frames);
    pz_catalog_free(&recent->catalog);
}
