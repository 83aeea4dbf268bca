/* One thread's named events: those that an edge has to read, unlike the default three. */
#ifndef PZ_RECORD_COUNTING_H
#define PZ_RECORD_COUNTING_H

#include "record/base/thread.h"

/* Writes at most a word for each slot. */
void pz_counting_put_pending(struct pz_thread *thread);

/* Changes to the wanted turn, as a stall. */
void pz_counting_switch_event_set(struct pz_thread *thread);

/* Records the cause of a new gap, as a stall. */
void pz_counting_explain(struct pz_thread *thread);

/* The rest need the lock. */

/* Fills in the thread's sources, and gives it a `counting` if it has anything to read. */
void pz_counting_open(struct pz_thread *thread);

/* Only its own thread can close a meter, as that may be in the middle of reading it. Another can
 * stop it, unless that would make the register being read an illegal one. */
void pz_counting_disarm(const struct pz_thread *thread);
void pz_counting_close(struct pz_thread *thread, bool forked);

#endif
