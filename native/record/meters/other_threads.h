/* For --scope process: what the process's other threads count while one thread is in a zone.
 *
 * One shared meter covers all threads, and is inherited by those that they start. Each thread that
 * has zones reads it, and subtracts its own counts.
 */
#ifndef PZ_RECORD_OTHER_THREADS_H
#define PZ_RECORD_OTHER_THREADS_H

#include "counters/meter.h"

/* One thread's view of the shared meter. The arrays go by the plan's events. Start from {0}. */
struct pz_other_threads {
    struct pz_shared_meter *shared;          /* NULL unless the thread has joined one */
    uint64_t seen[PZ_MAX_NAMED_EVENTS];      /* the meter's totals at the thread's last reading */
    uint64_t gaps_seen[PZ_MAX_NAMED_EVENTS]; /* how many gaps each event had had by then */
    int64_t balance[PZ_MAX_NAMED_EVENTS];    /* the process's counts less its own, not yet given */
};

/* A reading takes these two steps, and the thread reads its own meter into `own` between them. The
 * first sets a bit in `gaps` for each event that has missed something. The second adds the other
 * threads' counts to `into`, in the slots that follow the plan's. */
void pz_other_threads_read(struct pz_other_threads *view, uint64_t *gaps);
void pz_other_threads_subtract_own(struct pz_other_threads *view,
                                   const struct pz_counts_so_far *own, uint64_t gaps,
                                   struct pz_counts_so_far *into);

/* ---- The rest need the lock. ---- */

/* Joins the shared meter, and first opens one if there is none for that event set. Returns the
 * meter, so that the caller can see its sources, or NULL without memory. */
const struct pz_meter *pz_other_threads_join(struct pz_other_threads *view,
                                             const struct pz_plan *plan, int event_set);

/* Records why events have failed on the shared meter. */
void pz_other_threads_explain(const struct pz_other_threads *view);

void pz_other_threads_leave(struct pz_other_threads *view);

/* Closes the shared meter. Threads that still read it get gaps. */
void pz_other_threads_close(bool forked);

#endif
