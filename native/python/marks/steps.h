/* Runs a decorated generator or coroutine as one call of its zone. The call is resumed for each
 * step (each send(), throw() or close()), and is suspended between them.
 *
 * A wrapper delegates to a Steps object with `yield from` or `await`. For an async generator, whose
 * steps each have their own awaitable, it awaits `steps.through(awaitable)` for each in turn.
 */
#ifndef PZ_STEPS_H
#define PZ_STEPS_H

#include <Python.h>

extern PyTypeObject pz_steps_type;

/* `body` is the generator, coroutine or async generator. The call begins at its first step. */
PyObject *pz_steps_new(PyObject *zone, PyObject *body);

#endif
