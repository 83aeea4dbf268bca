/* --scope process: what the process's other threads count while one of them is in a zone.
 *
 * One meter covers all threads, and is inherited by those they start. Each thread that has zones
 * reads it, and takes its own counts away.
 */
#ifndef PZ_RECORD_OTHER_THREADS_H
#define PZ_RECORD_OTHER_THREADS_H

#include "counters/meter.h"

/* One thread's view. Start from {0}. */
struct pz_other_threads {
    struct pz_shared_meter *shared;
    uint64_t seen[PZ_MAX_NAMED_EVENTS];
    uint64_t gaps_seen[PZ_MAX_NAMED_EVENTS];
    int64_t balance[PZ_MAX_NAMED_EVENTS];
};

/* Two steps, with the thread's own meter read into `own` between them. The second adds to `into`,
 * in the slots that follow the plan's. */
void pz_other_threads_read(struct pz_other_threads *other_threads, uint64_t *gaps);
void pz_other_threads_subtract_own(struct pz_other_threads *other_threads,
                                   const struct pz_counts_so_far *own, uint64_t gaps,
                                   struct pz_counts_so_far *into);

/* The rest need the lock. */

/* Returns the process's meter, for its sources, or NULL without memory. */
const struct pz_meter *pz_other_threads_join(struct pz_other_threads *other_threads,
                                             const struct pz_plan *plan, int event_set);
void pz_other_threads_explain(const struct pz_other_threads *other_threads);
void pz_other_threads_leave(struct pz_other_threads *other_threads);

/* Closes the meter. Threads that still read it get gaps. */
void pz_other_threads_close(bool forked);

#endif
