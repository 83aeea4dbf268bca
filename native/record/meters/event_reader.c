/* Reads a thread's named events into its pending counts. */
#include "record/meters/event_reader.h"

#include "record/meters/write_back.h"

/* Adds this thread's counts to `own`, and the other threads' to the pending counts. */
static void read_apart(struct pz_event_reader *reader, bool entering, struct pz_counts_so_far *own)
{
    struct pz_other_threads *other_threads = &reader->other_threads;
    uint64_t gaps = 0;
    if (other_threads->shared)
        pz_other_threads_read(other_threads, &gaps);
    pz_meter_add(&reader->meter, entering, own);
    if (other_threads->shared)
        pz_other_threads_subtract_own(other_threads, own, gaps, &reader->pending);
}

static void keep_own(struct pz_event_reader *reader, bool entering)
{
    if (!reader->other_threads.shared) {
        pz_meter_add(&reader->meter, entering, &reader->pending);
        return;
    }
    struct pz_counts_so_far own = {0};
    read_apart(reader, entering, &own);
    for (size_t slot = 0; slot < PZ_MAX_EVENTS; slot++)
        reader->pending.values[slot] += own.values[slot];
    reader->pending.gaps |= own.gaps;
}

static void drop_own(struct pz_event_reader *reader)
{
    struct pz_counts_so_far own = {0};
    read_apart(reader, true, &own);
}

static uint64_t disk_written_bytes(const struct pz_event_reader *reader)
{
    return reader->meter.resources.totals[PZ_DISK_WRITTEN_BYTES];
}

/* After a write-back, the kernel charges a thread for each page of its block that it stores to.
 * This returns how much of that is in the reading that has just been made, which began at `before`.
 *
 * It has the rest of the block charged too, and drops that. What is then lacking from a whole block
 * was in the reading, along with a page of metadata on a file system without a journal. A
 * write-back that is still under way may have the block charged twice, so a reading that has no
 * system call to write is taken to have had all of it. */
static uint64_t charged_for_block(struct pz_event_reader *reader, uint64_t before, bool has_written)
{
    uint64_t after = disk_written_bytes(reader);
    if (!pz_dirty_if_written_back(pz_this_thread, after != before))
        return 0;
    drop_own(reader);
    uint64_t rest = has_written ? disk_written_bytes(reader) - after : 0;
    if (rest >= PZ_BLOCK_BYTES)
        return 0;
    return pz_min(PZ_BLOCK_BYTES - rest + pz_page_bytes(), after - before);
}

void pz_read_events(struct pz_event_reader *reader, bool entering)
{
    reader->has_pending = true;
    uint64_t before = disk_written_bytes(reader);
    const uint64_t *writes = &reader->meter.resources.totals[PZ_WRITE_SYSCALLS];
    uint64_t writes_before = *writes;
    keep_own(reader, entering);
    uint64_t charged = charged_for_block(reader, before, *writes != writes_before);
    for (size_t at = 0; charged && at < reader->meter.resource_event_count; at++) {
        struct pz_resource_event event = reader->meter.resource_events[at];
        uint64_t *pending = &reader->pending.values[event.slot];
        if (event.resource == PZ_DISK_WRITTEN_BYTES)
            *pending -= pz_min(charged, *pending);
    }
}

void pz_discard_own_events(struct pz_event_reader *reader)
{
    reader->has_pending = true;
    uint64_t before = disk_written_bytes(reader);
    drop_own(reader);
    charged_for_block(reader, before, false);
}
