/* What the extension knows of the running frame and the thread's state. It comes from CPython's
 * internals if this is a version that we know, and otherwise through the public API. */
#ifndef PZ_INTERPRETER_H
#define PZ_INTERPRETER_H

#include "python/marks/versions.h"

#if PZ_PUBLIC_API_ONLY
#include "python/marks/public_api.h"
#else
#include "python/marks/internals.h"
#endif

PZ_INLINE PyThreadState *pz_thread_state(void)
{
#if PY_VERSION_HEX >= 0x030d0000
    return PyThreadState_GetUnchecked();
#else
    return _PyThreadState_UncheckedGet();
#endif
}

/* Subinterpreters that share the GIL, as mod_wsgi's do, each load the package. So a function of the
 * package that C calls is kept in the interpreter that it belongs to, and for as long. */

PZ_INLINE bool pz_keep_in_interpreter(const char *key, PyObject *function)
{
    PyObject *kept = PyInterpreterState_GetDict(PyInterpreterState_Get());
    return kept && PyDict_SetItemString(kept, key, function) == 0;
}

/* Returns a borrowed reference, or NULL with no exception set. */
PZ_INLINE PyObject *pz_kept_in_interpreter(const char *key)
{
    PyObject *kept = PyInterpreterState_GetDict(PyInterpreterState_Get());
    return kept ? PyDict_GetItemString(kept, key) : NULL;
}

/* Whether the frame can `await`: it is resumable, and is not a plain generator's. */
PZ_INLINE bool pz_frame_is_async(const pz_py_frame *frame)
{
    return pz_frame_is_resumable(frame) &&
           pz_code_flags(pz_frame_code(frame)) &
               (CO_COROUTINE | CO_ASYNC_GENERATOR | CO_ITERABLE_COROUTINE);
}

/* Finds the nearest coroutine at or above `frame`, and returns the address of the frame of the
 * outermost coroutine in the chain that awaits it, or 0 if there is none. The sampler follows the
 * same rule, in sampler/tasks.c. */
static inline uintptr_t pz_outermost_coroutine(const pz_py_frame *frame)
{
    enum { MAX_FRAMES_SEARCHED = 1024 };
    for (int searched = 0; frame && !pz_frame_is_async(frame); searched++) {
        if (searched == MAX_FRAMES_SEARCHED)
            return 0;
        frame = pz_caller(frame);
    }
    const pz_py_frame *outermost = frame;
    for (; frame && pz_frame_is_resumable(frame); frame = pz_caller(frame))
        if (pz_frame_is_async(frame))
            outermost = frame;
    return (uintptr_t)outermost;
}

/* The recorder pairs an end with its begin by their key (see enum pz_key_flag). This is the key of
 * a call whose begin and end have no frame in common. */
enum { PZ_NO_FRAME_KEY = 8 };

/* Returns the key for a `with` block. A block begins and ends in one frame, which no other running
 * code shares, so the frame's address will do. */
PZ_INLINE uint64_t pz_frame_key(const PyThreadState *state)
{
    const pz_py_frame *frame = pz_frame(state);
    if (pz_unlikely(!frame))
        return PZ_NO_FRAME_KEY;
    return (uintptr_t)frame | (pz_frame_is_resumable(frame) ? PZ_KEY_RESUMABLE : 0);
}

/* pz_context_version() never returns this, so giving it to the recorder makes the thread's next
 * probe sync (see execution_context.h). */
enum { PZ_NO_CONTEXT_VERSION = 0 };

#endif
