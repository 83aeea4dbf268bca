/* A counted probe: one that reads the named events as well as the time. Its steps are:
 *
 *     entry:  slow path, if needed | events | clock |  the call
 *     exit:   the call  | clock | events | slow path, if needed
 *
 * So the call's duration leaves the reading out, and its counts include the same few instructions
 * of the recorder's every time.
 */
#ifndef PZ_RECORD_COUNTED_PROBE_H
#define PZ_RECORD_COUNTED_PROBE_H

#include "counters/group.h"
#include "record/base/thread.h"

/* These write the counts, and return the time of the probe, or 0 if there is no room to write
 * it. */
int64_t pz_counted_entry_probe(struct pz_thread *thread);
int64_t pz_counted_exit_probe(struct pz_thread *thread);

/* These are counted probes if the call is `counted` and the thread has a reader, and else timed. */
int64_t pz_entry_probe(struct pz_thread *thread, bool counted);
int64_t pz_exit_probe(struct pz_thread *thread, bool counted);

/* Reads all the named events, and writes their counts. */
void pz_count_events(struct pz_thread *thread, int64_t now_ns, bool entering);

/* Writes a group's counts if it `was_read`, and otherwise a gap for each of its slots. */
void pz_put_group(struct pz_thread *thread, struct pz_group *group, bool was_read);

#endif
