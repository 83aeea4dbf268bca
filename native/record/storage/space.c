/* Allocates the file's blocks, and reuses the oldest once they are in a snapshot. See space.h. */
#include "record/storage/space.h"

#include "format/checksum.h"
#include "format/samples.h"
#include "record/storage/file.h"
#include "replay/snapshot.h"
#include "replay/strays.h"
#include "support/enrolment.h"

enum {
    PART_WORDS = PZ_BLOCK_WORDS - PZ_HEADER_WORDS, /* what one block holds of a snapshot */

    /* Aggregating one copy for each new block keeps pace, and keeps the thread's wait short. A
     * second makes up lost ground. */
    MAX_AGGREGATED_AT_ONCE = 2,

    /* Shares of the size limit, each as the number to divide it by. */
    SLOWEST_CALLS_DIVISOR = 32, /* for the slowest calls, which a snapshot keeps whole */
    FIRST_RESERVE_DIVISOR = 8,  /* kept free for the first snapshot, whose size is not known */
    LEAST_RESERVE_DIVISOR = 32, /* kept free for each later one, at least */
    BATCH_DIVISOR = 16,         /* freed by each snapshot, at least */

    /* A snapshot may have a route for each so many bytes of the limit. One takes up to a tenth. */
    BYTES_PER_ROUTE = 8192,
    BYTES_PER_STRAY = 1024, /* Likewise. One takes 32. */
};

/* Block numbers, oldest first. */
struct queue {
    struct pz_vector blocks;
    size_t taken; /* how many at the start have left the queue */
};

/* Guarded by the lock, and cleared with each file. A block goes from `copies` to `aggregated`, and
 * to `free` once a snapshot has been written that covers it. */
static struct {
    uint64_t max_bytes, max_blocks;
    struct queue copies, aggregated, free;
    struct queue snapshot; /* the blocks of the newest snapshot */
    uint64_t copies_made, copies_aggregated, snapshots_made;
    uint64_t reserved_blocks; /* for the next snapshot */
    bool broken;              /* Something failed, so no more blocks may be reused. */

    struct pz_catalog catalog;
    struct pz_service_names names;
    struct pz_slowest slowest;
    struct pz_replay replay;
    struct pz_vector snapshot_words;
    uint64_t *scratch_block; /* NULL until the first copy is aggregated */
} space;

static size_t length(const struct queue *queue) { return queue->blocks.count - queue->taken; }

static void enqueue(struct queue *queue, uint32_t block)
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
    else
        space.broken = true;
}

static uint32_t dequeue(struct queue *queue)
{
    return pz_vector_at(&queue->blocks, uint32_t, queue->taken++);
}

/* Returns a freed block if there is one, and otherwise the one past the end of the file. */
static uint32_t take_free_block(void)
{
    return length(&space.free) ? dequeue(&space.free) : pz_file_blocks();
}

/* How many more blocks can be written within the limit. */
static uint64_t available_blocks(void)
{
    return pz_sub_or_zero(space.max_blocks, pz_file_blocks()) + length(&space.free);
}

/* Sets up the replay, unless that has been done. Returns false without memory. */
static bool prepare_replay(void)
{
    if (space.scratch_block)
        return true;
    pz_slowest_init(&space.slowest, &space.catalog,
                    space.max_blocks * PZ_BLOCK_WORDS / SLOWEST_CALLS_DIVISOR);
    pz_slowest_keep_routes(&space.slowest, &space.names, space.max_bytes / BYTES_PER_ROUTE);
    pz_replay_init(&space.replay, &space.catalog, &space.slowest.summary.sink,
                   (struct pz_window){0, UINT64_MAX});
    space.replay.max_strays = pz_min(space.max_bytes / BYTES_PER_STRAY, PZ_MAX_STRAYS);
    space.scratch_block = malloc(PZ_BLOCK_BYTES);
    return space.scratch_block != NULL;
}

static void aggregate_oldest_copy(void)
{
    uint32_t block = dequeue(&space.copies);
    if (!prepare_replay() || !pz_file_read(space.scratch_block, block)) {
        space.broken = true;
        return;
    }
    const struct pz_block_header *header = (const void *)space.scratch_block;
    size_t used_words = pz_verified_words(space.scratch_block);
    if (used_words)
        pz_replay_block(&space.replay,
                        &(struct pz_block){header->serial, space.scratch_block, used_words});
    space.copies_aggregated++;
    enqueue(&space.aggregated, block);
    if (!used_words || used_words != header->used || space.replay.out_of_memory)
        space.broken = true;
}

static bool write_snapshot_part(size_t part, size_t parts)
{
    const uint64_t *from = (uint64_t *)space.snapshot_words.items + part * PART_WORDS;
    size_t words = pz_min(space.snapshot_words.count - part * PART_WORDS, PART_WORDS);
    memset(space.scratch_block, 0, PZ_BLOCK_BYTES);
    *(struct pz_block_header *)space.scratch_block = (struct pz_block_header){
        .magic = PZ_BLOCK_MAGIC,
        .kind = PZ_BLOCK_SNAPSHOT,
        .serial = space.snapshots_made,
        .home = (uint32_t)part,
    };
    memcpy(space.scratch_block + PZ_HEADER_WORDS, from, words * sizeof *from);
    pz_seal(space.scratch_block, PZ_HEADER_WORDS + words, parts);
    uint32_t block = take_free_block();
    enqueue(&space.snapshot, block);
    return pz_file_write(space.scratch_block, block);
}

/* Only when the whole snapshot is in the file does this free the blocks that it replaces. */
static void write_snapshot(void)
{
    if (!pz_snapshot_save(&space.replay, &space.slowest, space.copies_aggregated,
                          &space.snapshot_words))
        space.broken = true;
    size_t parts = (space.snapshot_words.count + PART_WORDS - 1) / PART_WORDS;
    size_t old_parts = length(&space.snapshot);
    space.snapshots_made++;
    for (size_t part = 0; part < parts && !space.broken; part++)
        if (!write_snapshot_part(part, parts))
            space.broken = true;
    if (space.broken)
        return;

    for (size_t part = 0; part < old_parts; part++)
        enqueue(&space.free, dequeue(&space.snapshot));
    while (length(&space.aggregated))
        enqueue(&space.free, dequeue(&space.aggregated));
    /* The next snapshot may be half as large again. */
    space.reserved_blocks = pz_max(space.max_blocks / LEAST_RESERVE_DIVISOR, parts) + parts / 2 + 1;
}

/* Whether a snapshot written now would leave less than the reserve and a batch of blocks free. */
static bool should_aggregate(void)
{
    uint64_t batch = pz_max(space.max_blocks / BATCH_DIVISOR, 2 * length(&space.snapshot));
    return !space.broken && length(&space.copies) &&
           available_blocks() + length(&space.aggregated) < space.reserved_blocks + batch + 1;
}

static bool should_write_snapshot(void)
{
    /* A snapshot that frees less than it takes would be written again and again. */
    bool frees_enough = length(&space.aggregated) > length(&space.snapshot) / 2;
    return !space.broken && available_blocks() <= space.reserved_blocks && frees_enough;
}

/* Does the share of the work that falls to one new block. */
static void make_room(void)
{
    for (int done = 0; done < MAX_AGGREGATED_AT_ONCE && should_aggregate(); done++)
        aggregate_oldest_copy();
    if (should_write_snapshot())
        write_snapshot();
}

/* One block's worth is left for the manifest and the directory. */
static uint64_t blocks_within(uint64_t bytes) { return bytes / PZ_BLOCK_BYTES - 1; }

void pz_space_open(uint64_t max_bytes)
{
    pz_service_names_init(&space.names);
    space.max_bytes = max_bytes;
    space.max_blocks = blocks_within(max_bytes);
    space.reserved_blocks = space.max_blocks / FIRST_RESERVE_DIVISOR + 1;
    const char *sampler = secure_getenv(PZ_SAMPLER_VARIABLE);
    if (sampler && *sampler)
        pz_space_leave_room_for_samples();
}

void pz_space_leave_room_for_samples(void)
{
    if (!pz_file_is_open())
        return;
    uint64_t wanted = blocks_within(space.max_bytes - pz_samples_share(space.max_bytes));
    uint64_t needed = pz_file_blocks() + space.reserved_blocks;
    space.max_blocks = pz_min(space.max_blocks, pz_max(wanted, needed));
}

void pz_space_close(void)
{
    pz_vector_free(&space.copies.blocks);
    pz_vector_free(&space.aggregated.blocks);
    pz_vector_free(&space.free.blocks);
    pz_vector_free(&space.snapshot.blocks);
    pz_vector_free(&space.snapshot_words);
    pz_replay_free(&space.replay);
    pz_slowest_free(&space.slowest);
    pz_catalog_free(&space.catalog);
    free(space.scratch_block);
    memset(&space, 0, sizeof space);
}

void pz_space_define(const uint64_t *record)
{
    unsigned kind = pz_kind_of(*record);
    const struct pz_definition_record *fields = (const void *)(record + 1);
    if (kind == PZ_DEFINE_STRING)
        pz_service_names_add(&space.names, pz_id_in(record), (const char *)(fields + 1),
                             fields->text_bytes);
    if (kind != PZ_DEFINE_ZONE && kind != PZ_DEFINE_EVENT && kind != PZ_DEFINE_OMITTED)
        return;
    if (!pz_catalog_add(&space.catalog, record))
        space.broken = true;
}

const struct pz_catalog *pz_space_catalog(void) { return &space.catalog; }

bool pz_space_add_block(struct pz_block_buffer *buffer)
{
    make_room();
    return pz_file_map(buffer, take_free_block());
}

bool pz_space_add_copy(uint64_t *words, size_t used_words)
{
    make_room();
    uint32_t block = take_free_block();
    pz_seal(words, used_words, space.copies_made + 1);
    if (!pz_file_write(words, block))
        return false;
    enqueue(&space.copies, block);
    space.copies_made++;
    pz_file_set_copies(space.copies_made);
    return true;
}

bool pz_space_read_copy(uint64_t *words, uint64_t ordinal)
{
    uint64_t newer_copies = space.copies_made - ordinal;
    if (newer_copies >= length(&space.copies))
        return false;
    size_t at = space.copies.blocks.count - 1 - newer_copies;
    if (!pz_file_read(words, pz_vector_at(&space.copies.blocks, uint32_t, at)))
        return false;
    const struct pz_block_header *header = (const void *)words;
    return header->ordinal == ordinal && header->used && pz_verified_words(words) == header->used;
}

bool pz_space_has_aggregated(void) { return space.copies_aggregated > 0; }
uint64_t pz_space_max_bytes(void) { return space.max_bytes; }
bool pz_space_overrun(void) { return pz_file_blocks() > space.max_blocks; }
