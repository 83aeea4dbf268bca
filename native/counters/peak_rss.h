/* The gauge of how far a thread, or a whole process, raises the process's peak resident size.
 * resources.h says what its functions return. */
#ifndef PZ_COUNTER_PEAK_RSS_H
#define PZ_COUNTER_PEAK_RSS_H

#include <pthread.h>

#include "counters/kernel.h"

struct pz_peak_rss_gauge {
    struct pz_target target;
    pthread_t opener;
    int error;               /* of the latest reading, or 0 */
    uint64_t process_faults; /* at that reading, if the target is this whole process */
    uint64_t latest;         /* the process's peak, or all the growth that has been the thread's */
    /* The totals of the gauge of allocations at the latest reading, or 0 if that is not open. */
    uint64_t allocated_bytes, allocations;
};

int pz_peak_rss_gauge_open(struct pz_peak_rss_gauge *gauge, const struct pz_target *target);

/* Brings this gauge's entry of `totals` up to date. Those of allocations must be so already. */
int pz_peak_rss_gauge_read(struct pz_peak_rss_gauge *gauge, uint64_t totals[PZ_RESOURCES]);

void pz_peak_rss_gauge_close(struct pz_peak_rss_gauge *gauge);
void pz_peak_rss_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES]);

#endif
