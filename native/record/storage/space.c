#include "record/storage/space.h"

#include "format/checksum.h"
#include "record/storage/file.h"
#include "replay/snapshot.h"

enum { PART_WORDS = PZ_BLOCK_WORDS - PZ_HEADER_WORDS };

/* Block numbers, oldest first. */
struct queue {
    struct pz_vector blocks;
    size_t taken;
};

static struct {
    uint64_t max_blocks;
    struct queue copies, folded, free, snapshot;
    uint64_t copies_made, copies_folded, snapshots_made;
    uint64_t reserve; /* blocks for the next snapshot */
    bool broken;      /* folding failed, so nothing more may be reused */

    struct pz_catalog catalog;
    struct pz_slowest slowest;
    struct pz_replay replay;
    struct pz_vector words;
    uint64_t *buffer; /* NULL until the first fold */
} space;

static size_t length(const struct queue *queue) { return queue->blocks.count - queue->taken; }

static void put(struct queue *queue, uint32_t block)
{
    if (queue->taken > length(queue)) {
        uint32_t *blocks = queue->blocks.items;
        queue->blocks.count = length(queue);
        memcpy(blocks, blocks + queue->taken, queue->blocks.count * sizeof *blocks);
        queue->taken = 0;
    }
    uint32_t *place = pz_vector_push(&queue->blocks, uint32_t);
    if (place)
        *place = block;
    space.broken |= !place;
}

static uint32_t take(struct queue *queue)
{
    return pz_vector_at(&queue->blocks, uint32_t, queue->taken++);
}

static uint32_t take_free(void)
{
    return length(&space.free) ? take(&space.free) : pz_file_blocks();
}

static uint64_t available(void)
{
    return pz_less(space.max_blocks, pz_file_blocks()) + length(&space.free);
}

static bool begin_folding(void)
{
    pz_slowest_init(&space.slowest, &space.catalog, space.max_blocks * PZ_BLOCK_WORDS / 32);
    pz_replay_init(&space.replay, &space.catalog, &space.slowest.summary.sink,
                   (struct pz_window){0, UINT64_MAX});
    return (space.buffer = malloc(PZ_BLOCK_BYTES));
}

static void fold_oldest(void)
{
    uint32_t block = take(&space.copies);
    space.broken = (!space.buffer && !begin_folding()) || !pz_file_read(space.buffer, block);
    if (space.broken)
        return;
    const struct pz_block_header *header = (const void *)space.buffer;
    size_t used_words = pz_verified_words(space.buffer);
    if (used_words)
        pz_replay_block(&space.replay,
                        &(struct pz_block){header->serial, space.buffer, used_words});
    space.copies_folded++;
    put(&space.folded, block);
    space.broken |= used_words != header->used || !used_words || space.replay.out_of_memory;
}

static bool write_part(size_t part, size_t parts)
{
    size_t words = pz_min(space.words.count - part * PART_WORDS, PART_WORDS);
    memset(space.buffer, 0, PZ_BLOCK_BYTES);
    *(struct pz_block_header *)space.buffer = (struct pz_block_header){
        PZ_BLOCK_MAGIC, PZ_BLOCK_SNAPSHOT, space.snapshots_made, (uint32_t)part, .used = 0};
    memcpy(space.buffer + PZ_HEADER_WORDS, (uint64_t *)space.words.items + part * PART_WORDS,
           words * 8);
    pz_seal(space.buffer, PZ_HEADER_WORDS + words, parts);
    uint32_t block = take_free();
    put(&space.snapshot, block);
    return pz_file_write(space.buffer, block);
}

static void write_snapshot(void)
{
    space.broken =
        !pz_snapshot_save(&space.replay, &space.slowest, space.copies_folded, &space.words);
    size_t parts = (space.words.count + PART_WORDS - 1) / PART_WORDS;
    size_t old_parts = length(&space.snapshot);
    space.snapshots_made++;
    for (size_t part = 0; part < parts && !space.broken; part++)
        space.broken |= !write_part(part, parts);
    if (space.broken)
        return;
    while (old_parts--)
        put(&space.free, take(&space.snapshot));
    while (length(&space.folded))
        put(&space.free, take(&space.folded));
    space.reserve = pz_max(space.max_blocks / 32, parts) + parts / 2 + 1;
}

/* One fold for each new block keeps pace, and the stalls short; a second makes up lost ground. */
static void make_room(void)
{
    uint64_t batch = pz_max(space.max_blocks / 16, 2 * length(&space.snapshot));
    for (int folds = 0; folds < 2 && !space.broken && length(&space.copies) &&
                        available() + length(&space.folded) < space.reserve + batch + 1;
         folds++)
        fold_oldest();
    /* A snapshot that frees less than it takes would be written again and again. */
    if (!space.broken && available() <= space.reserve &&
        length(&space.folded) > length(&space.snapshot) / 2)
        write_snapshot();
}

void pz_space_open(uint64_t max_bytes)
{
    /* One block's worth is left for the manifest and the directory. */
    space.max_blocks = max_bytes / PZ_BLOCK_BYTES - 1;
    space.reserve = space.max_blocks / 8 + 1;
}

void pz_space_close(void)
{
    pz_vector_free(&space.copies.blocks);
    pz_vector_free(&space.folded.blocks);
    pz_vector_free(&space.free.blocks);
    pz_vector_free(&space.snapshot.blocks);
    pz_vector_free(&space.words);
    pz_replay_free(&space.replay);
    pz_slowest_free(&space.slowest);
    pz_catalog_free(&space.catalog);
    free(space.buffer);
    memset(&space, 0, sizeof space);
}

void pz_space_define(const uint64_t *record)
{
    unsigned kind = pz_kind_of(*record);
    if (kind == PZ_DEFINE_ZONE || kind == PZ_DEFINE_EVENT || kind == PZ_DEFINE_OMITTED)
        space.broken |= !pz_catalog_add(&space.catalog, record);
}

const struct pz_catalog *pz_space_catalog(void) { return &space.catalog; }

bool pz_space_add_block(struct pz_block_buffer *buffer)
{
    make_room();
    return pz_file_map(buffer, take_free());
}

bool pz_space_add_copy(uint64_t *words, size_t used_words)
{
    make_room();
    uint32_t block = take_free();
    pz_seal(words, used_words, space.copies_made + 1);
    if (!pz_file_write(words, block))
        return false;
    put(&space.copies, block);
    pz_file_set_copies(++space.copies_made);
    return true;
}

bool pz_space_has_aggregated(void) { return space.copies_folded; }
bool pz_space_overrun(void) { return pz_file_blocks() > space.max_blocks; }
