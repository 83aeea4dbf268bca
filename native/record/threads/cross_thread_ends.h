/* A cross-thread end is one that reaches a thread which has no such call open. It is posted for all
 * threads to see. The one that has the call closes it when it next looks, with the true end time
 * and without counters. Both functions take the lock. */
#ifndef PZ_RECORD_CROSS_THREAD_ENDS_H
#define PZ_RECORD_CROSS_THREAD_ENDS_H

#include "record/base/thread.h"
#include "record/threads/stack.h"

/* Also warns, if the end looks like a mistake of the program's. */
void pz_cross_thread_ends_post(struct pz_thread *thread, struct pz_ending ending);

/* Closes those of the thread's calls whose ends have been posted since it last looked. */
void pz_cross_thread_ends_collect(struct pz_thread *thread);

#endif
