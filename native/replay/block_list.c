/* Scans a file's blocks: lists the event blocks in the order they were written, and loads the
 * newest whole snapshot and the definitions. */

#include "replay/block_list.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/checksum.h"
#include "format/packed.h"

enum { LIVE_COPY_TRIES = 100 };

/* The entries of the blocks that hold no events. */
struct other_blocks {
    struct pz_vector definitions, snapshots;
};

/* Which blocks one scan of the file lists. */
enum pass { HOMES = 1, THE_REST = 2 };

bool pz_reader_read(const struct pz_reader *reader, uint32_t block, void *into, size_t bytes)
{
    uint64_t offset = (uint64_t)block * PZ_BLOCK_BYTES;
    size_t stored = bytes;
    if (reader->packed) {
        offset = pz_packed_offset(&reader->index, block);
        stored = pz_min(bytes, pz_packed_offset(&reader->index, block + UINT64_C(1)) - offset);
    }
    size_t done = 0;
    while (done < stored) {
        ssize_t got = pread(reader->fd, (char *)into + done, stored - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (!got)
            break;
        else if (errno != EINTR)
            return false;
    }
    memset((char *)into + done, 0, bytes - done);
    return true;
}

/* The size that the file would have if it were not packed. */
static bool file_bytes(struct pz_reader *reader, uint64_t *bytes)
{
    struct stat status;
    if (fstat(reader->fd, &status))
        return false;
    *bytes = pz_min((uint64_t)status.st_size, (uint64_t)UINT32_MAX * PZ_BLOCK_BYTES);
    if (reader->packed) {
        if (*bytes != pz_packed_offset(&reader->index, reader->index.blocks))
            reader->damaged = true;
        *bytes = reader->index.blocks * PZ_BLOCK_BYTES;
    }
    return true;
}

/* Where the whole records of a block end, in words from its start. */
static size_t whole_records(const uint64_t *words, size_t limit)
{
    size_t at = PZ_HEADER_WORDS;
    while (at < limit && words[at] && pz_words_of(words[at]) &&
           pz_words_of(words[at]) <= limit - at)
        at += pz_words_of(words[at]);
    return at;
}

/* The time of a block's first chunk, or 0 if its records start otherwise. */
static uint64_t begin_ns_of(const uint64_t *records)
{
    const struct pz_chunk_record *chunk = (const void *)(records + 1);
    return pz_kind_of(*records) == PZ_CHUNK ? (uint64_t)chunk->time_ns : 0;
}

/* Copies a block that a thread is writing to, which cannot be done in one instant. The first read
 * says how far the records go, so the second has all of those whole. As in a seqlock, the serial
 * shows whether the block was started again meanwhile. If that happens on every try, the entry's
 * serial becomes 0. */
static bool copy_live_block(struct pz_reader *reader, struct pz_block_entry *entry)
{
    entry->live_copy = malloc(PZ_BLOCK_BYTES);
    if (!entry->live_copy)
        return false;
    struct pz_block_header before, after;
    for (int tries = 0; tries < LIVE_COPY_TRIES; tries++) {
        if (!pz_reader_read(reader, entry->block, &before, sizeof before) ||
            !pz_reader_read(reader, entry->block, reader->buffer, PZ_BLOCK_BYTES) ||
            !pz_reader_read(reader, entry->block, entry->live_copy, PZ_BLOCK_BYTES) ||
            !pz_reader_read(reader, entry->block, &after, sizeof after))
            return false;
        if (before.serial && before.serial == after.serial) {
            size_t used = whole_records(reader->buffer, PZ_BLOCK_WORDS);
            memset(entry->live_copy + used, 0, (PZ_BLOCK_WORDS - used) * 8);
            ((struct pz_block_header *)entry->live_copy)->used = 0;
            entry->serial = before.serial;
            entry->begin_ns = begin_ns_of(entry->live_copy + PZ_HEADER_WORDS);
            return true;
        }
    }
    entry->serial = 0;
    return true;
}

/* The list that a block belongs in, or NULL if its header is not that of any known block. */
static struct pz_vector *list_for(struct pz_reader *reader, struct other_blocks *other,
                                  const struct pz_block_header *header)
{
    if (header->magic != PZ_BLOCK_MAGIC)
        return NULL;
    switch (header->kind) {
    case PZ_BLOCK_EVENTS:
        return &reader->entries;
    case PZ_BLOCK_DEFINITIONS:
        return &other->definitions;
    case PZ_BLOCK_SNAPSHOT:
        return &other->snapshots;
    default:
        return NULL;
    }
}

static bool list_block(struct pz_reader *reader, uint32_t block, struct other_blocks *other,
                       enum pass pass)
{
    struct {
        struct pz_block_header header;
        uint64_t chunk;
        struct pz_chunk_record record;
    } start;
    if (!pz_reader_read(reader, block, &start, sizeof start))
        return false;
    struct pz_block_header header = start.header;
    struct pz_vector *list = list_for(reader, other, &header);
    if (!list) {
        /* A process can die between reserving a block and starting it. */
        bool unstarted = !header.magic && !reader->closed;
        if (!unstarted && !reader->live && block < reader->progress.blocks)
            reader->damaged = true;
        return true;
    }
    bool is_home = list == &reader->entries && header.home == block;
    if (!(pass & (is_home ? HOMES : THE_REST)))
        return true;
    struct pz_block_entry *entry = pz_vector_push(list, struct pz_block_entry);
    if (!entry)
        return false;
    *entry = (struct pz_block_entry){.serial = header.serial,
                                     .ordinal = is_home ? 0 : header.ordinal,
                                     .block = block,
                                     .home = header.home,
                                     .shared = pz_arg_of(start.chunk) == PZ_SHARED_THREAD};
    if (!reader->live || !is_home) {
        entry->begin_ns = begin_ns_of(&start.chunk);
        return true;
    }
    /* The block may have been starting again, and then its first chunk was not there to be seen. */
    entry->shared = true;
    return copy_live_block(reader, entry);
}

static int by_serial_and_home(const void *left, const void *right)
{
    const struct pz_block_entry *a = left, *b = right;
    if (a->serial != b->serial)
        return a->serial < b->serial ? -1 : 1;
    return pz_compare_numbers(a->home, b->home);
}

/* Reads the blocks of one snapshot. It leaves the reader's snapshot empty unless all the parts are
 * there, in order and intact. */
static bool read_snapshot(struct pz_reader *reader, const struct pz_block_entry *parts,
                          size_t count)
{
    const struct pz_block_header *header = (const void *)reader->buffer;
    for (size_t part = 0; part < count; part++) {
        if (!pz_reader_read(reader, parts[part].block, reader->buffer, PZ_BLOCK_BYTES))
            return false;
        size_t used = pz_verified_words(reader->buffer);
        if (!used || used != header->used || header->kind != PZ_BLOCK_SNAPSHOT ||
            header->serial != parts->serial || header->home != part || header->ordinal != count) {
            reader->snapshot.count = 0;
            break;
        }
        if (!pz_words_add(&reader->snapshot, reader->buffer + PZ_HEADER_WORDS,
                          used - PZ_HEADER_WORDS))
            return false;
    }
    return true;
}

/* Tries each snapshot, from the newest back, until one is whole. */
static bool read_newest_snapshot(struct pz_reader *reader, const struct pz_vector *list)
{
    struct pz_block_entry *parts = list->items;
    if (parts)
        qsort(parts, list->count, sizeof *parts, by_serial_and_home);
    size_t end = list->count;
    while (end && !reader->snapshot.count) {
        size_t first = end;
        while (first && parts[first - 1].serial == parts[end - 1].serial)
            first--;
        if (!read_snapshot(reader, parts + first, end - first))
            return false;
        end = first;
    }
    return true;
}

const struct pz_snapshot_record *pz_reader_snapshot_record(const struct pz_reader *reader)
{
    struct pz_records snapshot = pz_records_in(&reader->snapshot);
    const uint64_t *first;
    if (!pz_records_next(&snapshot, &first))
        return NULL;
    return pz_payload(first, sizeof(struct pz_snapshot_record));
}

/* Drops the copies that the snapshot stands for, and checks that the later ones are all there. */
static void drop_aggregated_copies(struct pz_reader *reader)
{
    const struct pz_snapshot_record *record = pz_reader_snapshot_record(reader);
    uint64_t aggregated = record ? record->copies : 0;
    uint64_t found = 0;
    struct pz_block_entry *entries = reader->entries.items;
    size_t kept = 0;
    for (size_t at = 0; at < reader->entries.count; at++) {
        uint64_t ordinal = entries[at].ordinal;
        if (ordinal > aggregated && ordinal <= reader->progress.copies)
            found++;
        if (!ordinal || ordinal > aggregated)
            entries[kept++] = entries[at];
    }
    reader->entries.count = kept;
    if (found != pz_sub_or_zero(reader->progress.copies, aggregated))
        reader->damaged = true;
}

/* While a file is live, each thread's history stops at the reader's own copy of its home block.
 * This marks the blocks that were written after that, for order_entries() to drop. */
static bool drop_newer_copies(struct pz_reader *reader)
{
    struct pz_block_entry *entries = reader->entries.items;
    struct pz_map homes = {0};
    bool ok = true;
    for (size_t at = 0; ok && at < reader->entries.count; at++)
        if (entries[at].live_copy)
            ok = pz_map_put(&homes, entries[at].block, &entries[at]);
    for (size_t at = 0; ok && at < reader->entries.count; at++) {
        const struct pz_block_entry *home = pz_map_get(&homes, entries[at].home);
        if (!home || (home->serial && entries[at].serial > home->serial))
            entries[at].serial = 0;
    }
    pz_map_free(&homes);
    return ok;
}

/* Of a block and its copy, the block comes first: the copy may have been cut short. */
static int in_written_order(const void *left, const void *right)
{
    const struct pz_block_entry *a = left, *b = right;
    if (a->serial != b->serial)
        return a->serial < b->serial ? -1 : 1;
    bool a_is_copy = a->block != a->home;
    bool b_is_copy = b->block != b->home;
    return pz_compare_numbers(a_is_copy, b_is_copy);
}

/* Sorts the entries, and keeps one for each serial other than 0. */
static void order_entries(struct pz_reader *reader)
{
    struct pz_block_entry *entries = reader->entries.items;
    if (entries)
        qsort(entries, reader->entries.count, sizeof *entries, in_written_order);
    size_t kept = 0;
    for (size_t at = 0; at < reader->entries.count; at++) {
        if (entries[at].serial && (!kept || entries[at].serial != entries[kept - 1].serial)) {
            entries[kept++] = entries[at];
        } else {
            /* A recording that was closed without a failure has no such blocks. */
            if (reader->closed && !reader->progress.failure)
                reader->damaged = true;
            free(entries[at].live_copy);
        }
    }
    reader->entries.count = kept;
}

static bool read_definitions_in(struct pz_reader *reader, uint32_t block)
{
    if (!pz_reader_read(reader, block, reader->buffer, PZ_BLOCK_BYTES))
        return false;
    return pz_catalog_add_words(&reader->catalog, reader->buffer + PZ_HEADER_WORDS,
                                PZ_BLOCK_WORDS - PZ_HEADER_WORDS);
}

/* The first definitions are in block 0, after the file's header. */
static bool read_definitions(struct pz_reader *reader, const struct pz_vector *blocks)
{
    if (!read_definitions_in(reader, 0))
        return false;
    for (size_t at = 0; at < blocks->count; at++)
        if (!read_definitions_in(reader, pz_vector_at(blocks, struct pz_block_entry, at).block))
            return false;
    if (reader->catalog.definitions.count < reader->progress.definitions)
        reader->damaged = true;
    return true;
}

static bool list_pass(struct pz_reader *reader, struct other_blocks *other, enum pass pass)
{
    uint64_t bytes;
    if (!file_bytes(reader, &bytes))
        return false;
    if (!reader->live && bytes < (uint64_t)pz_max(reader->progress.blocks, 1) * PZ_BLOCK_BYTES)
        reader->damaged = true;
    /* A partial block at the end is worth reading, unless it is still being written. */
    uint64_t min_bytes = reader->live ? PZ_BLOCK_BYTES : sizeof(struct pz_block_header);
    for (uint32_t block = 1; (uint64_t)block * PZ_BLOCK_BYTES + min_bytes <= bytes; block++)
        if (!list_block(reader, block, other, pass))
            return false;
    return true;
}

/* In a live file the home blocks are taken first, so that every copy that is older than those is
 * already there when the rest are listed. */
static bool list_passes(struct pz_reader *reader, struct other_blocks *other)
{
    if (!reader->live)
        return list_pass(reader, other, HOMES | THE_REST);
    if (!list_pass(reader, other, HOMES))
        return false;
    return list_pass(reader, other, THE_REST);
}

bool pz_reader_list_blocks(struct pz_reader *reader)
{
    struct other_blocks other = {0};
    bool ok = list_passes(reader, &other);
    if (ok)
        ok = read_newest_snapshot(reader, &other.snapshots);
    drop_aggregated_copies(reader);
    if (ok && reader->live)
        ok = drop_newer_copies(reader);
    order_entries(reader);
    /* Definitions are read last, so that they cover every record that was seen. */
    if (ok)
        ok = read_definitions(reader, &other.definitions);
    pz_vector_free(&other.definitions);
    pz_vector_free(&other.snapshots);
    return ok;
}
