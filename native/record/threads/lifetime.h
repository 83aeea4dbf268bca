/* The life of a thread's state: made at first use, joined to each recording, freed at exit. */
#ifndef PZ_RECORD_LIFETIME_H
#define PZ_RECORD_LIFETIME_H

#include "record/base/thread.h"

/* The calling thread's own state, never the placeholder. NULL without memory. Takes the lock. */
struct pz_thread *pz_thread_own(void);

/* The rest need the lock. */

/* Opens the thread's counters and gives it a block. */
void pz_thread_join(struct pz_thread *thread, uint64_t recording);

/* Releases what the calling thread still holds of a recording that has stopped. */
void pz_thread_leave(void);

/* Finishes every thread's block and stops its counters, without waiting for any of them. */
void pz_threads_retire(void);

/* In a forked child, forgets the threads that did not come along, and the parent's recording. */
void pz_threads_forget_parent(void);

/* Writes out every thread's buffered records. */
void pz_threads_flush(void);

#endif
