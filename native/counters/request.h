/* What a user asks to have counted with no recording, from Python or from C. */
#ifndef PZ_REQUEST_H
#define PZ_REQUEST_H

#include <perfzone.h>

#include "counters/plan.h"

/* What is counted when no events are named. These are the six of ThreadPerf, in its spelling. */
#define PZ_DEFAULT_COUNTERS "cpuCycle,instructions,cacheRefs,cacheMiss,cpuClock,taskClock"

/* Gives a zeroed plan its events, and the options for counting the calling thread. It fails as
 * pz_events_parse does. */
bool pz_request_events(struct pz_plan *plan, const char *list, struct pz_error *error);

/* Checks a pid, a CPU and a scope as perfzone/counters.h describes them, and makes their target.
 * The error is ESRCH or EINVAL. */
bool pz_request_target(struct pz_target *target, int64_t pid, int64_t cpu, pz_counter_scope scope,
                       struct pz_error *error);

#endif
