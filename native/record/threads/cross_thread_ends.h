/* Ends that reach a thread which has no such call. The thread that has it closes it when it next
 * looks, with the true end time and without counters. */
#ifndef PZ_RECORD_CROSS_THREAD_ENDS_H
#define PZ_RECORD_CROSS_THREAD_ENDS_H

#include "record/base/thread.h"
#include "record/threads/stack.h"

/* These two take the lock. */
void pz_cross_thread_ends_post(struct pz_thread *thread, struct pz_ending ending);
void pz_cross_thread_ends_collect(struct pz_thread *thread);

#endif
