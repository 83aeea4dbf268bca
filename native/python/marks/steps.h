/* Runs a generator or coroutine as one call, recording each step of it.
 *
 * A wrapper delegates to one of these with `yield from` or `await`. For an async generator, whose
 * steps each have their own awaitable, it awaits `steps.through(awaitable)` for each in turn.
 */
#ifndef PZ_STEPS_H
#define PZ_STEPS_H

#include "python/marks/interpreter.h"

extern PyTypeObject pz_steps_type;

/* The frame that is driving the innermost step on this thread, or NULL. */
const pz_py_frame *pz_stepping_frame(void);

PyObject *pz_steps_new(PyObject *zone, PyObject *body);

#endif
