/* The gauge of what a thread allocates. resources.h says what its functions return. */
#ifndef PZ_COUNTER_ALLOCATIONS_H
#define PZ_COUNTER_ALLOCATIONS_H

#include "counters/kernel.h"

struct pz_allocation_gauge {
    struct pz_target target;
};

int pz_allocation_gauge_open(struct pz_allocation_gauge *gauge, const struct pz_target *target);

/* Brings this gauge's entries of `totals` up to date. */
int pz_allocation_gauge_read(struct pz_allocation_gauge *gauge, uint64_t totals[PZ_RESOURCES]);

void pz_allocation_gauge_close(struct pz_allocation_gauge *gauge);
void pz_allocation_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES]);

#endif
