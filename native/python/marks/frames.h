/* The running Python frame. This is the only file that looks inside the interpreter: the public
 * way would allocate a frame object for every function that opens a zone. */
#ifndef PZ_FRAMES_H
#define PZ_FRAMES_H

#include <Python.h>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#define Py_BUILD_CORE 1
#if PY_VERSION_HEX >= 0x030e0000
#include <internal/pycore_interpframe_structs.h>
#else
#undef _PyGC_FINALIZED
#include <internal/pycore_frame.h>
#endif
#undef Py_BUILD_CORE
#pragma GCC diagnostic pop

#include "record/private.h"

PZ_INLINE PyThreadState *pz_thread_state(void)
{
#if PY_VERSION_HEX >= 0x030d0000
    return PyThreadState_GetUnchecked();
#else
    return _PyThreadState_UncheckedGet();
#endif
}

/* NULL if no Python code is running on the thread. */
PZ_INLINE const struct _PyInterpreterFrame *pz_frame(const PyThreadState *state)
{
#if PY_VERSION_HEX >= 0x030d0000
    return state->current_frame;
#else
    return state->cframe->current_frame;
#endif
}

/* Tells one place in the program from every other, for as long as its code object lives. */
PZ_INLINE const void *pz_instruction(const PyThreadState *state)
{
    const struct _PyInterpreterFrame *frame = pz_frame(state);
#if PY_VERSION_HEX >= 0x030d0000
    return frame ? frame->instr_ptr : NULL;
#else
    return frame ? frame->prev_instr : NULL;
#endif
}

/* The key of a call whose begin and end have no frame in common. */
enum { PZ_NO_FRAME_KEY = 8 };

/* A `with` block begins and ends in one frame, which no other running code shares. */
PZ_INLINE uint64_t pz_frame_key(const PyThreadState *state)
{
    const struct _PyInterpreterFrame *frame = pz_frame(state);
    if (pz_unlikely(!frame))
        return PZ_NO_FRAME_KEY;
    return (uintptr_t)frame | (frame->owner == FRAME_OWNED_BY_GENERATOR ? PZ_KEY_RESUMABLE : 0);
}

PZ_INLINE uint64_t pz_context(const PyThreadState *state) { return state->id + 1; }

#endif
