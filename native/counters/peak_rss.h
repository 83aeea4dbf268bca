/* The gauge of how far a thread raises the process's peak resident size. resources.h says what its
 * functions return. */
#ifndef PZ_COUNTER_PEAK_RSS_H
#define PZ_COUNTER_PEAK_RSS_H

#include "counters/kernel.h"

struct pz_peak_rss_gauge {
    struct pz_target target;
};

int pz_peak_rss_gauge_open(struct pz_peak_rss_gauge *gauge, const struct pz_target *target);

/* Brings this gauge's entries of `totals` up to date. */
int pz_peak_rss_gauge_read(struct pz_peak_rss_gauge *gauge, uint64_t totals[PZ_RESOURCES]);

void pz_peak_rss_gauge_close(struct pz_peak_rss_gauge *gauge);
void pz_peak_rss_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES]);

#endif
