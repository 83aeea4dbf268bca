/* Counts what a thread allocates. */

#include "counters/allocations.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

int pz_allocation_gauge_open(struct pz_allocation_gauge *gauge, const struct pz_target *target)
{
    gauge->target = *target;
    return ENOSYS;
}

int pz_allocation_gauge_read(struct pz_allocation_gauge *gauge, uint64_t totals[PZ_RESOURCES])
{
    (void)gauge;
    (void)totals;
    return ENOSYS;
}

void pz_allocation_gauge_close(struct pz_allocation_gauge *gauge) { (void)gauge; }

void pz_allocation_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES])
{
    snprintf(problem, PZ_PROBLEM_BYTES, "%s", strerror(error));
}
