#include "replay/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/checksum.h"

enum { SNAPSHOT_TRIES = 100 };

struct entry {
    uint64_t serial;
    uint32_t block;
    uint32_t home;
    uint64_t *snapshot; /* of a block that a thread is writing to */
};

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
static bool take_snapshot(struct pz_reader *reader, struct entry *entry)
{
    if (!(entry->snapshot = malloc(PZ_BLOCK_BYTES)))
        return false;
    struct pz_block_header before, after;
    for (int tries = 0; tries < SNAPSHOT_TRIES; tries++) {
        if (!read_at(reader, entry->block, &before, sizeof before) ||
            !read_at(reader, entry->block, reader->buffer, PZ_BLOCK_BYTES) ||
            !read_at(reader, entry->block, entry->snapshot, PZ_BLOCK_BYTES) ||
            !read_at(reader, entry->block, &after, sizeof after))
            return false;
        if (before.serial && before.serial == after.serial) {
            size_t used = whole_records(reader->buffer, PZ_BLOCK_WORDS);
            memset(entry->snapshot + used, 0, (PZ_BLOCK_WORDS - used) * 8);
            ((struct pz_block_header *)entry->snapshot)->used = 0;
            entry->serial = before.serial;
            return true;
        }
    }
    entry->serial = 0;
    return true;
}

static bool list_block(struct pz_reader *reader, uint32_t block, struct pz_vector *definitions,
                       bool with_homes)
{
    struct pz_block_header header;
    if (!read_at(reader, block, &header, sizeof header))
        return false;
    if (header.magic != PZ_BLOCK_MAGIC) {
        /* A process can die between reserving a block and starting it. */
        bool unstarted = !header.magic && !reader->closed;
        reader->damaged |= !unstarted && !reader->live && block < reader->progress.blocks;
    } else if (header.kind == PZ_BLOCK_DEFINITIONS) {
        uint32_t *place = pz_vector_push(definitions, uint32_t);
        if (!place)
            return false;
        *place = block;
    } else if (header.kind == PZ_BLOCK_EVENTS && (with_homes || header.home != block)) {
        struct entry *entry = pz_vector_push(&reader->entries, struct entry);
        if (!entry)
            return false;
        *entry = (struct entry){header.serial, block, header.home, NULL};
        return !reader->live || header.home != block || take_snapshot(reader, entry);
    } else {
        reader->damaged |= !reader->live && block < reader->progress.blocks;
    }
    return true;
}

/* While a file is live, each thread's history stops at the snapshot of its block. */
static bool forget_newer_copies(struct pz_reader *reader)
{
    struct entry *entries = reader->entries.items;
    struct pz_map homes = {0};
    bool ok = true;
    for (size_t at = 0; ok && at < reader->entries.count; at++)
        ok = !entries[at].snapshot || pz_map_put(&homes, entries[at].block, &entries[at]);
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
    return (a->block > b->block) - (a->block < b->block);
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
            free(entries[at].snapshot);
        }
    }
    reader->entries.count = kept;
}

/* Definitions are read last, so that they cover every record that was seen. */
static bool read_definitions(struct pz_reader *reader, const struct pz_vector *blocks)
{
    for (size_t at = 0; at <= blocks->count; at++) {
        uint32_t block = at ? pz_vector_at(blocks, uint32_t, at - 1) : 0;
        if (!read_at(reader, block, reader->buffer, PZ_BLOCK_BYTES) ||
            !pz_catalog_add_block(&reader->catalog, reader->buffer))
            return false;
    }
    reader->damaged |= reader->catalog.damaged && !reader->live;
    return true;
}

static bool list_blocks(struct pz_reader *reader)
{
    struct pz_vector definitions = {0};
    uint64_t bytes;
    uint32_t block = 1;
    bool ok = file_bytes(reader, &bytes);
    if (ok && !reader->live)
        reader->damaged |= bytes < (uint64_t)reader->progress.blocks * PZ_BLOCK_BYTES;
    uint64_t least = reader->live ? PZ_BLOCK_BYTES : sizeof(struct pz_block_header);
    for (; ok && (uint64_t)block * PZ_BLOCK_BYTES + least <= bytes; block++)
        ok = list_block(reader, block, &definitions, true);
    if (ok && reader->live) {
        ok = file_bytes(reader, &bytes);
        for (; ok && block < bytes / PZ_BLOCK_BYTES; block++)
            ok = list_block(reader, block, &definitions, false);
        ok = ok && forget_newer_copies(reader);
    }
    order_entries(reader);
    ok = ok && read_definitions(reader, &definitions);
    pz_vector_free(&definitions);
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
        free(pz_vector_at(&reader->entries, struct entry, at).snapshot);
    pz_vector_free(&reader->entries);
    pz_catalog_free(&reader->catalog);
    free(reader->buffer);
    if (reader->fd >= 0)
        close(reader->fd);
}

static size_t verified_words(const uint64_t *words)
{
    const struct pz_block_header *header = (const void *)words;
    if (header->used < PZ_HEADER_WORDS || header->used > PZ_BLOCK_WORDS)
        return PZ_HEADER_WORDS;
    size_t section = 0;
    while (section * PZ_SECTION_WORDS < header->used &&
           header->checksums[section] == pz_section_checksum(header, words, section))
        section++;
    return pz_max(PZ_HEADER_WORDS, pz_min(section * PZ_SECTION_WORDS, header->used));
}

bool pz_reader_block(struct pz_reader *reader, size_t index, struct pz_block *block)
{
    const struct entry *entry = &pz_vector_at(&reader->entries, struct entry, index);
    if (!entry->snapshot && !read_at(reader, entry->block, reader->buffer, PZ_BLOCK_BYTES))
        return false;
    const uint64_t *words = entry->snapshot ? entry->snapshot : reader->buffer;
    const struct pz_block_header *header = (const void *)words;
    *block = (struct pz_block){entry->serial, words, PZ_BLOCK_WORDS};
    /* Only a block that its thread never finished has no checksums. */
    if (header->used || reader->closed || entry->home != entry->block) {
        block->used = verified_words(words);
        reader->damaged |=
            block->used != header->used && (entry->block < reader->progress.blocks || reader->live);
    }
    return true;
}
