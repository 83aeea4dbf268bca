/* Finds the calls of a running process whose samples are most worth keeping. */
#ifndef PZ_SAMPLER_SLOW_CALLS_H
#define PZ_SAMPLER_SLOW_CALLS_H

#include <sys/types.h>

#include "format/samples.h"
#include "support/vector.h"

/* Appends a pz_span_record for each, most wanted first: the slowest of every zone, then the calls
 * that are still open, then the second slowest of every zone, and so on. An open call's span has no
 * end. There are none if the process records no calls. The search ends early once another thread
 * sets `is_cancelled`. */
void pz_find_slow_calls(pid_t pid, pid_t own_pid, const bool *is_cancelled,
                        struct pz_vector *spans);

#endif
