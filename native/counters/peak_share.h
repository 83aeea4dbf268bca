/* Divides the growth of the peak resident size between one thread and the others.
 *
 * The kernel keeps one peak for the process, but it counts each thread's page faults, and only a
 * fault makes a page resident. Most faults bring in one page, but one may bring in a huge page, or
 * many pages of a file. */
#ifndef PZ_COUNTER_PEAK_SHARE_H
#define PZ_COUNTER_PEAK_SHARE_H

#include <stdint.h>

/* The kernel adds up resident pages in batches of at least this many. */
enum { PZ_RSS_BATCH_PAGES = 32 };

/* What happened between two of a thread's readings. */
struct pz_peak_interval {
    uint64_t growth_bytes;
    uint64_t own_faults, other_faults;
    uint64_t allocated_bytes, allocations; /* by the thread, or 0 if they are not counted */
};

/* Returns the thread's part of the growth, in bytes. */
uint64_t pz_peak_share(const struct pz_peak_interval *interval, uint64_t page_bytes);

#endif
