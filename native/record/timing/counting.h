/* Opens, changes and closes a thread's reader of named events, and writes what that has pending.
 * Named events are those that a probe has to read, unlike the three default counters. */
#ifndef PZ_RECORD_COUNTING_H
#define PZ_RECORD_COUNTING_H

#include "record/base/thread.h"

/* Writes the reader's pending counts and gaps, in at most one word for each slot. */
void pz_counting_put_pending(struct pz_thread *thread);

/* These two take the lock, and count as recorder overhead. The first changes to the wanted event
 * set, and the second records the cause of a new gap. */
void pz_counting_switch_event_set(struct pz_thread *thread);
void pz_counting_explain(struct pz_thread *thread);

/* ---- The rest need the lock. ---- */

/* Fills in the sources of the thread's counts, and gives it a reader if it has anything to read. */
void pz_counting_open(struct pz_thread *thread);

/* Stops the events of any thread, unless it reads them from registers. Stopping those could make
 * the register that it is about to read an illegal one. */
void pz_counting_disarm(const struct pz_thread *thread);

/* Only its own thread may close a reader, as that could be in the middle of a reading. */
void pz_counting_close(struct pz_thread *thread, bool forked);

#endif
