/* What getrusage and the CPU clocks can count in place of perf, for the calling thread or process.
 * Their page faults include those inside system calls. */
#ifndef PZ_USAGE_H
#define PZ_USAGE_H

#include "events/event.h"

/* Indexed by the software events' configs. */
enum { PZ_USAGE_COUNTS = 7 };

/* Some sandboxes answer with zeros. */
bool pz_usage_works(void);

bool pz_usage_can_count(const struct pz_event *event);
bool pz_usage_read(uint64_t counts[PZ_USAGE_COUNTS], bool whole_process);

#endif
