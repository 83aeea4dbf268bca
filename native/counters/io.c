/* Counts what a thread reads and writes. */

#include "counters/io.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

int pz_io_gauge_open(struct pz_io_gauge *gauge, const struct pz_target *target)
{
    gauge->target = *target;
    return ENOSYS;
}

int pz_io_gauge_read(struct pz_io_gauge *gauge, uint64_t totals[PZ_RESOURCES])
{
    (void)gauge;
    (void)totals;
    return ENOSYS;
}

void pz_io_gauge_close(struct pz_io_gauge *gauge) { (void)gauge; }

void pz_io_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES])
{
    snprintf(problem, PZ_PROBLEM_BYTES, "%s", strerror(error));
}
