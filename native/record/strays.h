/* Ends that reach a thread which has no such call. The thread that has it closes it when it next
 * looks, with the true end time and without counters. */
#ifndef PZ_STRAYS_H
#define PZ_STRAYS_H

#include "record/stack.h"

/* These two take the lock. */
void pz_strays_post(struct pz_thread *thread, struct pz_ending ending);
void pz_strays_collect(struct pz_thread *thread);

#endif
