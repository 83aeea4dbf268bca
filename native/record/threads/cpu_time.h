/* Adds up the CPU time of the threads that have joined the recording. A report can then say how
 * much of the process's work was on threads that have no zones. Every function needs the lock. */
#ifndef PZ_RECORD_CPU_TIME_H
#define PZ_RECORD_CPU_TIME_H

#include "record/base/thread.h"

/* Call this on the thread itself, as it joins. The recording's first thread starts the totals. */
void pz_cpu_time_watch(struct pz_thread *thread);

/* Adds the thread's time to the total, as it exits or the recording stops. */
void pz_cpu_time_add(const struct pz_thread *thread);

/* Writes the `cpu=` property: the nanoseconds of the joined threads, and of all the others. */
void pz_cpu_time_define(void);

#endif
