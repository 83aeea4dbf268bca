/* An edge at which the named events are read as well.
 *
 *     entering:  checkpoint, if one is due | events | clock |  the call
 *     leaving:   the call  | clock | events | checkpoint, if one is due
 *
 * So the call's duration leaves the reading out, and its counts have the same few instructions of
 * the recorder's every time.
 */
#ifndef PZ_RECORD_COUNTED_PROBE_H
#define PZ_RECORD_COUNTED_PROBE_H

#include "record/base/thread.h"

/* As pz_timed_entry_probe and pz_timed_exit_probe. */
int64_t pz_counted_entry_probe(struct pz_thread *thread);
int64_t pz_counted_exit_probe(struct pz_thread *thread);

/* With the events only if the call is `counted`. */
int64_t pz_entry_probe(struct pz_thread *thread, bool counted);
int64_t pz_exit_probe(struct pz_thread *thread, bool counted);

/* Reads all the events, and writes their counts. */
void pz_count_events(struct pz_thread *thread, int64_t now_ns, bool entering);

/* Writes a group's counts, or if it was not `read` its gaps. */
void pz_put_group(struct pz_thread *thread, struct pz_group *group, bool read);

#endif
