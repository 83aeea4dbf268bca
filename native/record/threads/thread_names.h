/* The names of the recording's first threads, by number, for the history of frames. They are kept
 * even after their threads have exited. Both functions need the lock; private.h has the one that
 * reads a name. */
#ifndef PZ_RECORD_THREAD_NAMES_H
#define PZ_RECORD_THREAD_NAMES_H

#include "record/base/thread.h"

/* Copies the thread's present name, unless its number is past those that the history tells
 * apart. */
void pz_thread_names_remember(const struct pz_thread *thread);

void pz_thread_names_clear(void);

#endif
