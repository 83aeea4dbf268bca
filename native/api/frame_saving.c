/* pz_save_frames. It writes a copy of the last frames' blocks as a finished file, beside a manifest
 * whose window is those frames. All the writing is done without the lock.
 *
 * The blocks keep their serials, and so the calls keep their ids. A snapshot with no totals tells a
 * reader which calls were already open where each thread's records start. */

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "allocations/own.h"
#include "api/api.h"
#include "format/checksum.h"
#include "record/base/text.h"
#include "record/buffer/recent.h"
#include "record/storage/definitions.h"
#include "record/storage/directory.h"
#include "replay/snapshot.h"
#include "support/system.h"
#include "support/text.h"

#define ROSTER_NAME "perfzone.saved" PZ_ROSTER_SUFFIX
#define DRAFT_NAME "saved.pz~"

enum { PART_WORDS = PZ_BLOCK_WORDS - PZ_HEADER_WORDS };

/* This is too large for a small stack. */
struct saving {
    struct pz_recent recent;
    struct pz_vector snapshot;
    struct pz_map homes; /* from a home block's old place in the file to its new one */
    int directory_fd, fd;
    int error;       /* the first errno, after which nothing more is written */
    uint32_t blocks; /* written so far */
    uint64_t block[PZ_BLOCK_WORDS];
    char text[NAME_MAX + 64];
    struct pz_error refusal;
};

static void write_all(struct saving *saving, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !saving->error;) {
        ssize_t written = pz_system_write(saving->fd, (const char *)bytes + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0)
            saving->error = ENOSPC;
        else if (errno != EINTR)
            saving->error = errno;
    }
}

static void open_file(struct saving *saving, const char *name, int flags)
{
    saving->fd = -1;
    if (saving->error)
        return;
    saving->fd = openat(saving->directory_fd, name, O_WRONLY | O_CLOEXEC | flags, 0666);
    if (saving->fd < 0)
        saving->error = errno;
}

static void close_file(struct saving *saving)
{
    if (saving->fd >= 0 && close(saving->fd) && !saving->error)
        saving->error = errno;
}

static void write_text(struct saving *saving, const char *name, int flags)
{
    open_file(saving, name, flags);
    write_all(saving, saving->text, strlen(saving->text));
    close_file(saving);
}

/* Writes the next block, with this header and these records. */
static void write_sealed(struct saving *saving, struct pz_block_header header,
                         const uint64_t *records, size_t words)
{
    memset(saving->block, 0, sizeof saving->block);
    memcpy(saving->block, &header, sizeof header);
    memcpy(saving->block + PZ_HEADER_WORDS, records, words * sizeof *records);
    pz_seal(saving->block, PZ_HEADER_WORDS + words, header.ordinal);
    write_all(saving, saving->block, PZ_BLOCK_BYTES);
    saving->blocks++;
}

static const struct pz_block_header *header_at(const struct pz_recent *recent, size_t at)
{
    return pz_vector_at(&recent->events, const struct pz_block_header *, at);
}

/* How many copies were made before the oldest that has been taken. */
static uint64_t copies_left_out(const struct pz_recent *recent)
{
    uint64_t left_out = recent->progress.copies;
    for (size_t at = 0; at < recent->events.count; at++)
        if (header_at(recent, at)->ordinal)
            left_out--;
    return left_out;
}

/* A reader knows a home block by its being where its header says, and finds its copies by that. */
static void write_events(struct saving *saving)
{
    const struct pz_recent *recent = &saving->recent;
    for (size_t at = 0; at < recent->events.count; at++) {
        const struct pz_block_header *header = header_at(recent, at);
        uintptr_t place = saving->blocks + at;
        if (!header->ordinal && !pz_map_put(&saving->homes, header->home, (void *)place))
            saving->error = ENOMEM;
    }
    uint64_t left_out = copies_left_out(recent);
    for (size_t at = 0; at < recent->events.count; at++) {
        struct pz_block_header header = *header_at(recent, at);
        header.home = (uint32_t)(uintptr_t)pz_map_get(&saving->homes, header.home);
        if (header.ordinal)
            header.ordinal -= left_out;
        write_sealed(saving, header, pz_recent_block(recent, at).words + PZ_HEADER_WORDS,
                     header.used - PZ_HEADER_WORDS);
    }
}

static size_t snapshot_parts(const struct saving *saving)
{
    return (saving->snapshot.count + PART_WORDS - 1) / PART_WORDS;
}

static void write_snapshot(struct saving *saving)
{
    for (size_t part = 0; part < snapshot_parts(saving); part++) {
        struct pz_block_header header = {.magic = PZ_BLOCK_MAGIC,
                                         .kind = PZ_BLOCK_SNAPSHOT,
                                         .serial = 1,
                                         .home = (uint32_t)part,
                                         .ordinal = snapshot_parts(saving)};
        size_t first = part * PART_WORDS;
        write_sealed(saving, header, (uint64_t *)saving->snapshot.items + first,
                     pz_min(saving->snapshot.count - first, PART_WORDS));
    }
}

/* The first of these blocks has the file's header, which is made that of a closed file. One more
 * follows them, which tells a reader that the process went on. */
static void write_definitions(struct saving *saving)
{
    struct pz_recent *recent = &saving->recent;
    struct pz_file_header *header = pz_vector_at(&recent->definitions, void *, 0);
    header->final = recent->progress;
    header->final.copies -= copies_left_out(recent);
    header->final.definitions++;
    header->final.blocks =
        (uint32_t)(recent->definitions.count + 1 + recent->events.count + snapshot_parts(saving));
    header->running = header->final;
    header->stop_ns = pz_system_monotonic_ns();
    header->final_checksum = pz_final_checksum(header);
    for (; saving->blocks < recent->definitions.count; saving->blocks++)
        write_all(saving, pz_vector_at(&recent->definitions, void *, saving->blocks),
                  PZ_BLOCK_BYTES);

    uint64_t property[8] = {0};
    pz_put_definition(property, PZ_DEFINE_PROPERTY, 0, NULL, pz_text_of("saved=1"));
    write_sealed(saving,
                 (struct pz_block_header){.magic = PZ_BLOCK_MAGIC, .kind = PZ_BLOCK_DEFINITIONS},
                 property, pz_words_of(*property));
}

/* The calls come last and by renaming, so that a reader never finds a part of them. */
static void write_files(struct saving *saving)
{
    const struct pz_recent *recent = &saving->recent;
    const struct pz_frame *frames = recent->frames.items;
    pz_set_text(saving->text, "window=%" PRIu64 " %" PRIu64 "\nover=1\n", frames->record.start_ns,
                frames[recent->frames.count - 1].end_ns);
    write_text(saving, PZ_MANIFEST_NAME, O_APPEND);
    const char *name = *recent->file_name ? recent->file_name : "memory" PZ_FILE_SUFFIX;
    pz_set_text(saving->text, "file=%s\n", name);
    write_text(saving, ROSTER_NAME, O_CREAT | O_EXCL);

    open_file(saving, DRAFT_NAME, O_CREAT | O_EXCL);
    write_definitions(saving);
    write_events(saving);
    write_snapshot(saving);
    close_file(saving);
    if (!saving->error && renameat(saving->directory_fd, DRAFT_NAME, saving->directory_fd, name))
        saving->error = errno;
}

/* A block passes from one thread to the next, so it may start with the chunks of threads that were
 * gone before that time. Padding takes their place, as the later records must keep theirs. */
static void blank_old_chunks(uint64_t *block, uint64_t from_ns)
{
    uint64_t *first = block + PZ_HEADER_WORDS;
    struct pz_records records = {first, block + ((struct pz_block_header *)block)->used, 0};
    size_t old_words = 0;
    const uint64_t *record;
    while (pz_records_next(&records, &record)) {
        const struct pz_chunk_record *chunk = pz_payload(record, sizeof *chunk);
        if (pz_kind_of(*record) == PZ_CHUNK && chunk && (uint64_t)chunk->time_ns < from_ns)
            old_words = (size_t)(record - first);
    }
    if (old_words) {
        memset(first, 0, old_words * sizeof *first);
        *first = pz_long(PZ_PADDING, old_words, 0);
    }
}

static bool make_snapshot(struct saving *saving)
{
    const struct pz_recent *recent = &saving->recent;
    struct pz_block *blocks = malloc(recent->events.count * sizeof *blocks);
    if (!blocks)
        return false;
    for (size_t at = 0; at < recent->events.count; at++)
        blocks[at] = pz_recent_block(recent, at);
    bool ok = pz_snapshot_before(&recent->catalog, blocks, recent->events.count, &saving->snapshot);
    free(blocks);
    return ok;
}

/* A failure leaves the directory empty, so that it can be tried again. */
static bool write_directory(struct saving *saving, const char *directory)
{
    pz_set_text(saving->text, "saved-%d-%" PRIx64, (int)getpid(), (uint64_t)pz_system_wall_ns());
    if (!pz_directory_claim_new(directory, saving->text, &saving->refusal))
        return false;
    saving->directory_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (saving->directory_fd < 0) {
        saving->error = errno;
    } else {
        write_files(saving);
        static const char *const names[] = {DRAFT_NAME, ROSTER_NAME, PZ_MANIFEST_NAME};
        for (size_t at = 0; saving->error && at < pz_length(names); at++)
            unlinkat(saving->directory_fd, names[at], 0);
        close(saving->directory_fd);
    }
    if (saving->error)
        return pz_refuse(&saving->refusal, saving->error, "cannot save the frames in %.300s: %s",
                         directory, strerror(saving->error));
    return true;
}

static bool save(struct saving *saving, const char *directory, size_t last)
{
    struct pz_error *refusal = &saving->refusal;
    if (!directory || !*directory)
        return pz_refuse(refusal, EINVAL, "saving frames needs the path of a directory");
    if (!pz_recent_take(&saving->recent, last ? last : SIZE_MAX))
        return pz_refuse(refusal, ENOMEM, "out of memory");
    if (!saving->recent.frames.count)
        return pz_refuse(refusal, ENODATA, "there are no frames to save: %s",
                         saving->recent.problem);
    const struct pz_frame *oldest = saving->recent.frames.items;
    for (size_t at = 0; at < saving->recent.events.count; at++)
        blank_old_chunks(pz_vector_at(&saving->recent.events, void *, at), oldest->record.start_ns);
    if (!make_snapshot(saving))
        return pz_refuse(refusal, ENOMEM, "out of memory");
    return write_directory(saving, directory);
}

pz_saved pz_save_frames(const char *directory, size_t last)
{
    PZ_OWN_ALLOCATIONS;
    struct saving *saving = calloc(1, sizeof *saving);
    if (!saving)
        return (pz_saved){.error = ENOMEM, .problem = "out of memory"};
    struct pz_overhead overhead = pz_private_overhead_begin();
    pz_saved saved = {0};
    if (save(saving, directory, last)) {
        saved.frames = saving->recent.frames.count;
        if (saving->recent.problem)
            pz_set_text(saved.problem, "%s", saving->recent.problem);
    } else {
        saved.error = saving->refusal.number;
        pz_set_text(saved.problem, "%s", saving->refusal.message);
    }
    pz_recent_free(&saving->recent);
    pz_vector_free(&saving->snapshot);
    pz_map_free(&saving->homes);
    free(saving);
    pz_private_overhead_end(overhead);
    return saved;
}
