/* What getrusage and the CPU clocks can count in place of perf, for the calling thread or process.
 * Their page faults include those inside system calls. */
#ifndef PZ_USAGE_H
#define PZ_USAGE_H

#include "events/event.h"

/* The length of an array of counts, which is indexed by PERF_COUNT_SW_ numbers. */
enum { PZ_USAGE_COUNTS = 7 };

/* Whether getrusage gives real counts. Some sandboxes answer with zeros. */
bool pz_usage_works(void);

bool pz_usage_can_count(const struct pz_event *event);

/* Fills in the running totals. Returns false if the kernel refuses. */
bool pz_usage_read(uint64_t counts[PZ_USAGE_COUNTS], bool whole_process);

#endif
