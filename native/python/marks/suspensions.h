/* Finds out whether a `with` block in a generator or coroutine is unwatched: whether it can be
 * suspended, at a `yield` or an `await`, without the recorder's knowing. Nothing at run time shows
 * that it was, so this reads the block's bytecode. */
#ifndef PZ_SUSPENSIONS_H
#define PZ_SUSPENSIONS_H

#include "python/marks/interpreter.h"

/* The running frame must be entering the block. */
bool pz_block_is_unwatched(const PyThreadState *state);

#endif
