/* The gauge of what a thread or its process allocates. resources.h says what its functions return.
 * native/allocations does the counting. */
#ifndef PZ_COUNTER_ALLOCATIONS_H
#define PZ_COUNTER_ALLOCATIONS_H

#include <pthread.h>

#include "allocations/hooks.h"
#include "allocations/tally.h"
#include "counters/kernel.h"

struct pz_allocation_gauge {
    const struct pz_allocated *totals; /* the opener's, or the process's */
    pthread_t opener;
    uint64_t loss_count; /* what pz_private_hooks_check gave at the latest reading */
};

int pz_allocation_gauge_open(struct pz_allocation_gauge *gauge, const struct pz_target *target);

/* Brings this gauge's entries of `totals` up to date. */
int pz_allocation_gauge_read(struct pz_allocation_gauge *gauge, uint64_t totals[PZ_RESOURCES]);

/* Whether a reading would now succeed, on the thread that opened the gauge. */
static inline bool pz_allocation_gauge_is_intact(const struct pz_allocation_gauge *gauge)
{
    return pz_private_hooks_check() == gauge->loss_count;
}

void pz_allocation_gauge_close(struct pz_allocation_gauge *gauge);
void pz_allocation_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES]);

/* The allocators that a gauge counts in this process: some of "python", "malloc" and "new", with
 * commas between. */
const char *pz_counted_allocators(void);

#endif
