/* Whether a `with` block in a generator or coroutine can be suspended without the recorder's
 * knowing. Nothing at run time shows that it was, so this reads the block's bytecode. */
#ifndef PZ_SPANS_H
#define PZ_SPANS_H

#include "python/marks/interpreter.h"

/* The running frame is entering the block. */
bool pz_block_is_unwatched(const PyThreadState *state);

#endif
