/* --scope process: what the process's other threads count while one of them is in a zone.
 *
 * One meter covers all threads, and is inherited by those they start. Each thread that has zones
 * reads it, and takes its own counts away.
 */
#ifndef PZ_OTHERS_H
#define PZ_OTHERS_H

#include "counters/meter.h"

/* One thread's view. Start from {0}. */
struct pz_others {
    struct pz_shared_meter *shared;
    uint64_t seen[PZ_MAX_NAMED_EVENTS];
    uint64_t gaps_seen[PZ_MAX_NAMED_EVENTS];
    int64_t balance[PZ_MAX_NAMED_EVENTS];
};

/* Two steps, with the thread's own meter read into `own` between them. The second adds to `into`,
 * in the slots that follow the plan's. */
void pz_others_read(struct pz_others *others, uint64_t *gaps);
void pz_others_settle(struct pz_others *others, const struct pz_counts_so_far *own, uint64_t gaps,
                      struct pz_counts_so_far *into);

/* The rest need the lock. */

/* Returns the process's meter, for its sources, or NULL without memory. */
const struct pz_meter *pz_others_join(struct pz_others *others, const struct pz_plan *plan,
                                      int turn);
void pz_others_explain(const struct pz_others *others);
void pz_others_leave(struct pz_others *others);

/* Closes the meter. Threads that still read it get gaps. */
void pz_others_close(bool forked);

#endif
