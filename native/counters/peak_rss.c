/* Counts how far a thread raises the process's peak resident size. */

#include "counters/peak_rss.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

int pz_peak_rss_gauge_open(struct pz_peak_rss_gauge *gauge, const struct pz_target *target)
{
    gauge->target = *target;
    return ENOSYS;
}

int pz_peak_rss_gauge_read(struct pz_peak_rss_gauge *gauge, uint64_t totals[PZ_RESOURCES])
{
    (void)gauge;
    (void)totals;
    return ENOSYS;
}

void pz_peak_rss_gauge_close(struct pz_peak_rss_gauge *gauge) { (void)gauge; }

void pz_peak_rss_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES])
{
    snprintf(problem, PZ_PROBLEM_BYTES, "%s", strerror(error));
}
