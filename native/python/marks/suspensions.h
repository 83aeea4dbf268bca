/* Finds out whether a `with` block in a generator or coroutine is unwatched: whether it can be
 * suspended, at a `yield` or an `await`, without the recorder's knowing. Nothing at run time shows
 * that it was, so this reads the block's bytecode. */
#ifndef PZ_SUSPENSIONS_H
#define PZ_SUSPENSIONS_H

#include "python/marks/interpreter.h"

enum pz_watching { PZ_WATCHED, PZ_MAY_AWAIT_UNSEEN, PZ_MAY_YIELD_UNSEEN };

/* The frame must be entering the block. */
enum pz_watching pz_watching_of_block(const pz_py_frame *frame);

#endif
