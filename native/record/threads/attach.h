/* Attaches the calling thread to the running recording. Whatever records anything off the fast path
 * starts here. */
#ifndef PZ_RECORD_ATTACH_H
#define PZ_RECORD_ATTACH_H

#include "record/base/thread.h"

/* Returns the calling thread's state, brought up to the present generation, or NULL if nothing is
 * being recorded. It takes the lock if the thread has to catch up. */
struct pz_thread *pz_attach_thread(void);

/* Looks at the control file if that is due, and attaches the thread again. This is for marks that
 * make no probe, whose slow path would do the looking. */
struct pz_thread *pz_attach_after_look(struct pz_thread *thread);

/* Whether a paused thread must do that before it leaves another call out. */
static inline bool pz_pause_may_be_over(const struct pz_thread *thread)
{
    return pz_system_ticks() - thread->status.paused_from_ticks >= thread->status.paused_ticks;
}

/* Enables the thread's fast path for its generation, or disables it if anything stands in the
 * way. */
void pz_update_fast_path(struct pz_thread *thread);

/* Sets the function that measures the cost of a zone, which the first thread to attach then calls.
 * It has to be a callback, because measuring makes calls, and a call attaches its thread. */
void pz_attach_set_calibration(void (*calibrate)(struct pz_thread *thread));

#endif
