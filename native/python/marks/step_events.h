/* What is done at the three events of sys.monitoring that belong to the steps of a generator or a
 * coroutine. `offset` and `value` are the event's arguments.
 *
 * pz_on_yield() and pz_on_resume() are for marked code. pz_on_throw() is for any code that raises
 * its event, and `marker` may be NULL. */
#ifndef PZ_STEP_EVENTS_H
#define PZ_STEP_EVENTS_H

#include "python/marks/delegate.h"

#if PZ_PUBLIC_API_ONLY

void pz_on_yield(const pz_py_frame *frame, PyObject *offset, PyObject *value);
void pz_on_resume(const pz_py_frame *frame, const pz_marker *marker, PyObject *offset);
void pz_on_throw(const pz_py_frame *frame, const pz_marker *marker);

/* set_async_yield_type(type) says that a value of this type comes from the `yield` of an async
 * generator, and any other from an `await`. With None, the two cannot be told apart. */
PyObject *pz_py_set_async_yield_type(PyObject *module, PyObject *type);

#elif PY_VERSION_HEX >= 0x030c0000

/* Says what kind of yield a RESUME comes after. It is `distance` instructions past `offset`. */
PZ_INLINE enum pz_yield_kind pz_yield_kind_at(const pz_py_frame *frame, PyObject *offset,
                                              size_t distance)
{
    const char *instructions = pz_frame_code(frame)->co_code_adaptive;
    size_t resume = PyLong_AsSize_t(offset) + distance * PZ_INSTRUCTION_BYTES;
    return (enum pz_yield_kind)(instructions[resume + 1] & PZ_YIELD_KIND_MASK);
}

PZ_INLINE void pz_on_yield(const pz_py_frame *frame, PyObject *offset, PyObject *Py_UNUSED(value))
{
    pz_before_yield(frame, pz_yield_kind_at(frame, offset, 1), pz_awaited_at_yield(frame));
}

PZ_INLINE void pz_on_resume(const pz_py_frame *frame, const pz_marker *marker, PyObject *offset)
{
    pz_after_yield(frame, marker, pz_yield_kind_at(frame, offset, 0), pz_awaited_at_resume(frame));
}

PZ_INLINE void pz_on_throw(const pz_py_frame *frame, const pz_marker *marker)
{
    if (marker)
        pz_step_resume(frame, marker);
}

#endif

#endif
