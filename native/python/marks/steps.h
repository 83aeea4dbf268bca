/* Takes the call of a marked generator or coroutine off its thread between steps, together with all
 * the calls inside it. It is kept under the address of the generator's frame. */
#ifndef PZ_STEPS_H
#define PZ_STEPS_H

#include "python/marks/marker.h"

/* Call this as the frame yields. Returns whether it had any call on the thread. */
bool pz_step_suspend(const pz_py_frame *frame, enum pz_suspension how);

/* Call this as the frame goes on. It does nothing if the frame was not suspended. */
void pz_step_resume(const pz_py_frame *frame, const pz_marker *marker);

/* Whether the frame has yielded, and has not been seen to go on. */
bool pz_step_is_suspended(const pz_py_frame *frame);

/* Call this if the frame is destroyed without going on. */
void pz_step_abandon(const pz_py_frame *frame);

#endif
