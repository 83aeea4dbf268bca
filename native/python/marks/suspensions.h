/* Finds out whether a `with` block in a generator or coroutine is unwatched: whether it can be
 * suspended, at a `yield` or an `await`, without the recorder's knowing. Nothing at run time shows
 * that it was, so this reads the block's bytecode. */
#ifndef PZ_SUSPENSIONS_H
#define PZ_SUSPENSIONS_H

#include "python/marks/interpreter.h"

/* The frame of the wrapper that is driving the innermost decorated generator or coroutine on this
 * thread, or NULL. steps.c sets it. A suspension that returns to this frame is seen. */
extern PZ_HIDDEN _Thread_local const pz_py_frame *pz_stepping_frame;

/* The running frame must be entering the block. */
bool pz_block_is_unwatched(const PyThreadState *state);

#endif
