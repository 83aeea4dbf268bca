/* The life of a thread's state. It is made at first use, joined to each recording, and freed when
 * the thread exits. */
#ifndef PZ_RECORD_LIFETIME_H
#define PZ_RECORD_LIFETIME_H

#include "record/base/thread.h"

/* Returns the calling thread's own state, which it first makes, under the lock, if the thread still
 * has the placeholder. Returns NULL without memory. */
struct pz_thread *pz_thread_own(void);

/* ---- The rest need the lock. ---- */

/* Opens the calling thread's counters, and gives it a block in the recording of that number. */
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
