/* Holds the tallies, and does the rare part of adding to one. It needs no other file. */

#include "allocations/tally.h"

_Thread_local struct pz_tally pz_thread_tally = {.threshold_bytes = UINT64_MAX};
struct pz_tally_of_process pz_shared_tally;

void pz_tally_pass_on(struct pz_tally *tally, size_t bytes, enum pz_allocator_kind kind)
{
    if (pz_load(&pz_shared_tally.reader_count)) {
        __atomic_fetch_add(&pz_shared_tally.totals.bytes, bytes, __ATOMIC_RELAXED);
        __atomic_fetch_add(&pz_shared_tally.totals.blocks, 1, __ATOMIC_RELAXED);
    }
    void (*on_threshold)(size_t, enum pz_allocator_kind) =
        pz_acquire(&pz_shared_tally.on_threshold);
    if (on_threshold && tally->totals.bytes > tally->threshold_bytes)
        on_threshold(bytes, kind);
}
