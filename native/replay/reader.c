/* Opens a file, checks its header, and hands out its blocks once they pass their checksums. */

#include "replay/reader.h"

#include <fcntl.h>
#include <unistd.h>

#include "format/checksum.h"
#include "format/packed.h"
#include "replay/block_list.h"

/* The recorder holds a lock on the first byte for as long as its process lives. */
static bool is_being_written(int fd)
{
    struct flock lock = {.l_type = F_RDLCK, .l_len = 1};
    return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

enum pz_read_status pz_reader_check_header(const struct pz_file_header *header)
{
    if (memcmp(header->magic, PZ_FILE_MAGIC, sizeof header->magic))
        return PZ_READ_FOREIGN;
    if (header->version > PZ_FORMAT_VERSION)
        return PZ_READ_NEWER;
    return header->checksum == pz_header_checksum(header) ? PZ_READ_OK : PZ_READ_BAD_HEADER;
}

enum pz_read_status pz_reader_open(struct pz_reader *reader, const char *path)
{
    *reader = (struct pz_reader){.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct pz_file_header *header = &reader->header;
    if (reader->fd < 0)
        return PZ_READ_FAILED;
    reader->buffer = malloc(PZ_BLOCK_BYTES);
    if (!reader->buffer)
        return PZ_READ_FAILED;
    bool locked = is_being_written(reader->fd);
    if (!pz_reader_read(reader, 0, header, sizeof *header))
        return PZ_READ_FAILED;
    enum pz_read_status status = pz_reader_check_header(header);
    if (status != PZ_READ_OK)
        return status;

    if (header->flags & PZ_FILE_PACKED) {
        struct pz_packed_prefix prefix;
        if (!pz_reader_read(reader, 0, &prefix, sizeof prefix))
            return PZ_READ_FAILED;
        if (!pz_packed_index_is_valid(&prefix.index))
            return PZ_READ_BAD_HEADER;
        reader->index = prefix.index;
        reader->packed = true;
    }

    reader->closed = header->stop_ns && header->final_checksum == pz_final_checksum(header);
    reader->live = locked && !reader->closed && !reader->packed;
    reader->damaged = header->stop_ns && !reader->closed && !reader->live;
    reader->progress = reader->closed ? header->final : header->running;
    return pz_reader_list_blocks(reader) ? PZ_READ_OK : PZ_READ_FAILED;
}

void pz_reader_close(struct pz_reader *reader)
{
    for (size_t at = 0; at < reader->entries.count; at++)
        free(pz_vector_at(&reader->entries, struct pz_block_entry, at).live_copy);
    pz_vector_free(&reader->entries);
    pz_vector_free(&reader->snapshot);
    pz_catalog_free(&reader->catalog);
    free(reader->buffer);
    if (reader->fd >= 0)
        close(reader->fd);
}

static bool fetch_block(const struct pz_reader *reader, const struct pz_block_entry *entry,
                        uint64_t *buffer, struct pz_block *block, bool *is_damaged)
{
    struct pz_fetched fetched = {.records = buffer + PZ_HEADER_WORDS};
    if (!reader->fetcher.fetch(reader->fetcher.context, entry->block, &fetched))
        return false;
    *block = (struct pz_block){entry->serial, buffer, PZ_HEADER_WORDS + fetched.words};
    if (!fetched.is_intact)
        *is_damaged = true;
    return true;
}

bool pz_reader_load(const struct pz_reader *reader, size_t index, uint64_t *buffer,
                    struct pz_block *block, bool *is_damaged)
{
    const struct pz_block_entry *entry = pz_reader_entry(reader, index);
    if (reader->fetcher.fetch)
        return fetch_block(reader, entry, buffer, block, is_damaged);
    if (!entry->live_copy && !pz_reader_read(reader, entry->block, buffer, PZ_BLOCK_BYTES))
        return false;
    const uint64_t *words = entry->live_copy ? entry->live_copy : buffer;
    const struct pz_block_header *header = (const void *)words;
    *block = (struct pz_block){entry->serial, words, PZ_BLOCK_WORDS};
    /* Only a block that its thread never finished has no checksums. */
    if (header->used || reader->closed || entry->home != entry->block) {
        /* At the size limit, the writer of a live file may have reused the block by now. */
        bool same = header->serial == entry->serial && header->kind == PZ_BLOCK_EVENTS;
        size_t verified = same ? pz_verified_words(words) : 0;
        block->used = pz_max(verified, PZ_HEADER_WORDS);
        bool is_intact = verified && verified == header->used;
        /* A process that died may have left a partial block, which its header does not count. */
        if (!is_intact && (entry->block < reader->progress.blocks || reader->live))
            *is_damaged = true;
    }
    return true;
}

bool pz_reader_block(struct pz_reader *reader, size_t index, struct pz_block *block)
{
    return pz_reader_load(reader, index, reader->buffer, block, &reader->damaged);
}

/* Appends the frames in one block, skipping any that does not come after the one before, or whose
 * index no program could reach. */
static bool add_frames(struct pz_vector *frames, const struct pz_block *block)
{
    const struct pz_frame_record *last = NULL;
    if (frames->count)
        last = &pz_vector_at(frames, struct pz_frame_record, frames->count - 1);
    struct pz_records records = pz_block_records(block);
    const uint64_t *record;
    while (pz_records_next(&records, &record)) {
        if (pz_kind_of(*record) != PZ_FRAME)
            continue;
        const struct pz_frame_record *found = pz_payload(record, sizeof *found);
        if (!found || found->index > INT64_MAX)
            continue;
        if (last && (found->index <= last->index || found->start_ns <= last->start_ns))
            continue;
        struct pz_frame_record *frame = pz_vector_push(frames, struct pz_frame_record);
        if (!frame)
            return false;
        *frame = *found;
        last = frame;
    }
    return true;
}

bool pz_reader_frames_in(struct pz_reader *reader, size_t index, struct pz_vector *frames)
{
    if (!pz_reader_entry(reader, index)->shared)
        return true;
    struct pz_block block;
    return pz_reader_block(reader, index, &block) && add_frames(frames, &block);
}

bool pz_reader_frames(struct pz_reader *reader, struct pz_vector *frames)
{
    for (size_t index = 0; index < reader->entries.count; index++)
        if (!pz_reader_frames_in(reader, index, frames))
            return false;
    return true;
}

uint64_t pz_reader_whole_from_ns(const struct pz_reader *reader)
{
    const struct pz_snapshot_record *snapshot = pz_reader_snapshot_record(reader);
    return snapshot ? snapshot->until_ns + 1 : 0;
}
