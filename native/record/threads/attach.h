/* Attaches the calling thread to the running recording. Whatever records anything off the fast path
 * starts here. */
#ifndef PZ_RECORD_ATTACH_H
#define PZ_RECORD_ATTACH_H

#include "record/base/thread.h"

/* Returns the calling thread's state, brought up to the present generation, or NULL if nothing is
 * being recorded. It takes the lock if the thread has to catch up. */
struct pz_thread *pz_attach_thread(void);

/* Enables the thread's fast path for its generation, or disables it if anything stands in the
 * way. */
void pz_update_fast_path(struct pz_thread *thread);

/* Sets the function that measures the cost of a zone, which the first thread to attach then calls.
 * It has to be a callback, because measuring makes calls, and a call attaches its thread. */
void pz_attach_set_calibration(void (*calibrate)(struct pz_thread *thread));

#endif
