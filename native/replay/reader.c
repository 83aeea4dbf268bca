#include "replay/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/checksum.h"

enum { LIVE_COPY_TRIES = 100 };

struct entry {
    uint64_t serial;
    uint64_t ordinal;
    uint32_t block;
    uint32_t home;
    bool shared;
    uint64_t *live_copy; /* of a block that a thread is writing to */
};

/* The blocks that hold no events. */
struct others {
    struct pz_vector definitions, snapshots; /* entries */
};

enum pass { HOMES = 1, THE_REST = 2 };

/* What lies past the end of the file reads as zeros. */
static bool read_at(const struct pz_reader *reader, uint32_t block, void *into, size_t bytes)
{
    size_t done = 0;
    while (done < bytes) {
        ssize_t got = pread(reader->fd, (char *)into + done, bytes - done,
                            (off_t)block * PZ_BLOCK_BYTES + (off_t)done);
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

static bool file_bytes(const struct pz_reader *reader, uint64_t *bytes)
{
    struct stat status;
    if (fstat(reader->fd, &status))
        return false;
    *bytes = pz_min((uint64_t)status.st_size, (uint64_t)UINT32_MAX * PZ_BLOCK_BYTES);
    return true;
}

static size_t whole_records(const uint64_t *words, size_t limit)
{
    size_t at = PZ_HEADER_WORDS;
    while (at < limit && words[at] && pz_words_of(words[at]) &&
           pz_words_of(words[at]) <= limit - at)
        at += pz_words_of(words[at]);
    return at;
}

/* A copy is not made in one instant. The first read says how far the records go, so the second
 * has all of those whole, provided that the block was not started again meanwhile. */
static bool copy_live_block(struct pz_reader *reader, struct entry *entry)
{
    if (!(entry->live_copy = malloc(PZ_BLOCK_BYTES)))
        return false;
    struct pz_block_header before, after;
    for (int tries = 0; tries < LIVE_COPY_TRIES; tries++) {
        if (!read_at(reader, entry->block, &before, sizeof before) ||
            !read_at(reader, entry->block, reader->buffer, PZ_BLOCK_BYTES) ||
            !read_at(reader, entry->block, entry->live_copy, PZ_BLOCK_BYTES) ||
            !read_at(reader, entry->block, &after, sizeof after))
            return false;
        if (before.serial && before.serial == after.serial) {
            size_t used = whole_records(reader->buffer, PZ_BLOCK_WORDS);
            memset(entry->live_copy + used, 0, (PZ_BLOCK_WORDS - used) * 8);
            ((struct pz_block_header *)entry->live_copy)->used = 0;
            entry->serial = before.serial;
            return true;
        }
    }
    entry->serial = 0;
    return true;
}

static bool list_block(struct pz_reader *reader, uint32_t block, struct others *others,
                       enum pass pass)
{
    struct {
        struct pz_block_header header;
        uint64_t chunk;
    } start;
    if (!read_at(reader, block, &start, sizeof start))
        return false;
    struct pz_block_header header = start.header;
    struct pz_vector *list = header.magic != PZ_BLOCK_MAGIC        ? NULL
                             : header.kind == PZ_BLOCK_EVENTS      ? &reader->entries
                             : header.kind == PZ_BLOCK_DEFINITIONS ? &others->definitions
                             : header.kind == PZ_BLOCK_SNAPSHOT    ? &others->snapshots
                                                                   : NULL;
    if (!list) {
        /* A process can die between reserving a block and starting it. */
        bool unstarted = !header.magic && !reader->closed;
        reader->damaged |= !unstarted && !reader->live && block < reader->progress.blocks;
        return true;
    }
    bool is_home = list == &reader->entries && header.home == block;
    if (!(pass & (is_home ? HOMES : THE_REST)))
        return true;
    struct entry *entry = pz_vector_push(list, struct entry);
    if (!entry)
        return false;
    *entry = (struct entry){header.serial,
                            is_home ? 0 : header.ordinal,
                            block,
                            header.home,
                            pz_arg_of(start.chunk) == PZ_SHARED_THREAD,
                            NULL};
    entry->shared |= reader->live && is_home; /* it may have been starting again */
    return !reader->live || !is_home || copy_live_block(reader, entry);
}

static int by_serial_and_home(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->serial != b->serial)
        return a->serial < b->serial ? -1 : 1;
    return (a->home > b->home) - (a->home < b->home);
}

/* Leaves no words unless all the parts are there, in order and sound. */
static bool read_snapshot(struct pz_reader *reader, const struct entry *parts, size_t count)
{
    const struct pz_block_header *header = (const void *)reader->buffer;
    for (size_t part = 0; part < count; part++) {
        if (!read_at(reader, parts[part].block, reader->buffer, PZ_BLOCK_BYTES))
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

static bool read_newest_snapshot(struct pz_reader *reader, const struct pz_vector *list)
{
    struct entry *parts = list->items;
    if (parts)
        qsort(parts, list->count, sizeof *parts, by_serial_and_home);
    for (size_t end = list->count, first = end; end && !reader->snapshot.count; end = first) {
        while (first && parts[first - 1].serial == parts[end - 1].serial)
            first--;
        if (!read_snapshot(reader, parts + first, end - first))
            return false;
    }
    return true;
}

static const struct pz_snapshot_record *snapshot_of(const struct pz_reader *reader)
{
    struct pz_records snapshot = pz_records_in(&reader->snapshot);
    const uint64_t *first = pz_records_next(&snapshot);
    return first ? pz_payload(first, sizeof(struct pz_snapshot_record)) : NULL;
}

/* Drops the copies that the snapshot stands for, and checks that the others are all there. */
static void drop_aggregated_copies(struct pz_reader *reader)
{
    const struct pz_snapshot_record *record = snapshot_of(reader);
    uint64_t folded = record ? record->copies : 0, found = 0;
    struct entry *entries = reader->entries.items;
    size_t kept = 0;
    for (size_t at = 0; at < reader->entries.count; at++) {
        found += entries[at].ordinal > folded && entries[at].ordinal <= reader->progress.copies;
        if (!entries[at].ordinal || entries[at].ordinal > folded)
            entries[kept++] = entries[at];
    }
    reader->entries.count = kept;
    reader->damaged |= found != pz_less(reader->progress.copies, folded);
}

/* While a file is live, each thread's history stops at the copy taken of its block. */
static bool drop_newer_copies(struct pz_reader *reader)
{
    struct entry *entries = reader->entries.items;
    struct pz_map homes = {0};
    bool ok = true;
    for (size_t at = 0; ok && at < reader->entries.count; at++)
        ok = !entries[at].live_copy || pz_map_put(&homes, entries[at].block, &entries[at]);
    for (size_t at = 0; ok && at < reader->entries.count; at++) {
        const struct entry *home = pz_map_get(&homes, entries[at].home);
        if (!home || (home->serial && entries[at].serial > home->serial))
            entries[at].serial = 0;
    }
    pz_map_free(&homes);
    return ok;
}

/* Of a block and its copy, the block comes first: the copy may have been cut short. */
static int in_written_order(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->serial != b->serial)
        return a->serial < b->serial ? -1 : 1;
    return (a->block != a->home) - (b->block != b->home);
}

static void order_entries(struct pz_reader *reader)
{
    struct entry *entries = reader->entries.items;
    if (entries)
        qsort(entries, reader->entries.count, sizeof *entries, in_written_order);
    size_t kept = 0;
    for (size_t at = 0; at < reader->entries.count; at++) {
        if (entries[at].serial && (!kept || entries[at].serial != entries[kept - 1].serial)) {
            entries[kept++] = entries[at];
        } else {
            reader->damaged |= reader->closed && !reader->progress.failure;
            free(entries[at].live_copy);
        }
    }
    reader->entries.count = kept;
}

/* Definitions are read last, so that they cover every record that was seen. */
static bool read_definitions(struct pz_reader *reader, const struct pz_vector *blocks)
{
    for (size_t at = 0; at <= blocks->count; at++) {
        uint32_t block = at ? pz_vector_at(blocks, struct entry, at - 1).block : 0;
        if (!read_at(reader, block, reader->buffer, PZ_BLOCK_BYTES) ||
            !pz_catalog_add_block(&reader->catalog, reader->buffer))
            return false;
    }
    reader->damaged |= reader->catalog.definitions.count < reader->progress.definitions;
    return true;
}

static bool list_pass(struct pz_reader *reader, struct others *others, enum pass pass)
{
    uint64_t bytes, least = reader->live ? PZ_BLOCK_BYTES : sizeof(struct pz_block_header);
    bool ok = file_bytes(reader, &bytes);
    if (ok && !reader->live)
        reader->damaged |= bytes < (uint64_t)pz_max(reader->progress.blocks, 1) * PZ_BLOCK_BYTES;
    for (uint32_t block = 1; ok && (uint64_t)block * PZ_BLOCK_BYTES + least <= bytes; block++)
        ok = list_block(reader, block, others, pass);
    return ok;
}

static bool list_blocks(struct pz_reader *reader)
{
    struct others others = {0};
    bool ok = reader->live
                  ? list_pass(reader, &others, HOMES) && list_pass(reader, &others, THE_REST)
                  : list_pass(reader, &others, HOMES | THE_REST);
    ok = ok && read_newest_snapshot(reader, &others.snapshots);
    drop_aggregated_copies(reader);
    ok = ok && (!reader->live || drop_newer_copies(reader));
    order_entries(reader);
    ok = ok && read_definitions(reader, &others.definitions);
    pz_vector_free(&others.definitions);
    pz_vector_free(&others.snapshots);
    return ok;
}

static bool is_being_written(int fd)
{
    struct flock lock = {.l_type = F_RDLCK, .l_len = 1};
    return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

enum pz_read_status pz_reader_open(struct pz_reader *reader, const char *path)
{
    *reader = (struct pz_reader){.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct pz_file_header *header = &reader->header;
    if (reader->fd < 0 || !(reader->buffer = malloc(PZ_BLOCK_BYTES)))
        return PZ_READ_FAILED;
    bool locked = is_being_written(reader->fd);
    if (!read_at(reader, 0, header, sizeof *header))
        return PZ_READ_FAILED;
    if (memcmp(header->magic, PZ_FILE_MAGIC, sizeof header->magic))
        return PZ_READ_FOREIGN;
    if (header->version > PZ_FORMAT_VERSION)
        return PZ_READ_NEWER;
    if (header->checksum != pz_header_checksum(header))
        return PZ_READ_BAD_HEADER;

    reader->closed = header->stop_ns && header->final_checksum == pz_final_checksum(header);
    reader->live = locked && !reader->closed;
    reader->damaged = header->stop_ns && !reader->closed && !reader->live;
    reader->progress = reader->closed ? header->final : header->running;
    return list_blocks(reader) ? PZ_READ_OK : PZ_READ_FAILED;
}

void pz_reader_close(struct pz_reader *reader)
{
    for (size_t at = 0; at < reader->entries.count; at++)
        free(pz_vector_at(&reader->entries, struct entry, at).live_copy);
    pz_vector_free(&reader->entries);
    pz_vector_free(&reader->snapshot);
    pz_catalog_free(&reader->catalog);
    free(reader->buffer);
    if (reader->fd >= 0)
        close(reader->fd);
}

bool pz_reader_block(struct pz_reader *reader, size_t index, struct pz_block *block)
{
    const struct entry *entry = &pz_vector_at(&reader->entries, struct entry, index);
    if (!entry->live_copy && !read_at(reader, entry->block, reader->buffer, PZ_BLOCK_BYTES))
        return false;
    const uint64_t *words = entry->live_copy ? entry->live_copy : reader->buffer;
    const struct pz_block_header *header = (const void *)words;
    *block = (struct pz_block){entry->serial, words, PZ_BLOCK_WORDS};
    /* Only a block that its thread never finished has no checksums. */
    if (header->used || reader->closed || entry->home != entry->block) {
        /* At the size limit, the writer of a live file may have reused the block by now. */
        bool same = header->serial == entry->serial && header->kind == PZ_BLOCK_EVENTS;
        size_t verified = same ? pz_verified_words(words) : 0;
        block->used = pz_max(verified, PZ_HEADER_WORDS);
        reader->damaged |= (!verified || verified != header->used) &&
                           (entry->block < reader->progress.blocks || reader->live);
    }
    return true;
}

bool pz_reader_frames(struct pz_reader *reader, struct pz_vector *frames)
{
    const struct pz_frame_record *found, *last = NULL;
    for (size_t index = 0; index < reader->entries.count; index++) {
        struct pz_block block;
        if (!pz_vector_at(&reader->entries, struct entry, index).shared)
            continue;
        if (!pz_reader_block(reader, index, &block))
            return false;
        struct pz_records records = pz_block_records(&block);
        for (const uint64_t *at; (at = pz_records_next(&records));) {
            if (pz_kind_of(*at) != PZ_FRAME || !(found = pz_payload(at, sizeof *found)) ||
                (last && (found->index <= last->index || found->start_ns <= last->start_ns)))
                continue;
            struct pz_frame_record *frame = pz_vector_push(frames, struct pz_frame_record);
            if (!(last = frame))
                return false;
            *frame = *found;
        }
    }
    return true;
}

uint64_t pz_reader_whole_from_ns(const struct pz_reader *reader)
{
    const struct pz_snapshot_record *snapshot = snapshot_of(reader);
    return snapshot ? snapshot->until_ns + 1 : 0;
}
