/* Reads a thread's named events into its pending counts. */
#include "record/meters/event_reader.h"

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

void pz_read_events(struct pz_event_reader *reader, bool entering)
{
    reader->has_pending = true;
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

void pz_discard_own_events(struct pz_event_reader *reader)
{
    reader->has_pending = true;
    struct pz_counts_so_far own = {0};
    read_apart(reader, true, &own);
}
